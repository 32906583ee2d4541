//! Says whether `HSA_OVERRIDE_GFX_VERSION` can make one processor's code run on another. The
//! verdicts are those of the contract's section O.

use std::fmt;

use hsa_loader::{Mismatch, Processor, TargetId};

use super::chips::Chip;
use super::config::Config;
use super::topology::Node;

pub const VARIABLE: &str = "HSA_OVERRIDE_GFX_VERSION";

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Safety {
    Safe,
    /// The compiler treats the two alike, but their errata have not been compared.
    LikelySafe,
    Unproven,
    Unsafe(&'static str),
}

impl fmt::Display for Safety {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Safe => f.write_str("safe"),
            Self::LikelySafe => f.write_str("likely to be safe"),
            Self::Unproven => f.write_str("not known to be safe"),
            Self::Unsafe(reason) => write!(f, "unsafe: {reason}"),
        }
    }
}

/// What happens when code for `code` runs on `gpu`.
pub fn judge(code: Processor, gpu: Processor) -> Safety {
    use Safety::*;
    match (code.version(), gpu.version()) {
        _ if code == gpu => Safe,
        ((10, 3, _), (10, 3, _)) | ((12, 0, _), (12, 0, _)) => Safe,
        ((11, 0, 0 | 1), (11, 0, 0 | 1))
        | ((11, 0, 2 | 3), (11, 0, 2 | 3))
        | ((11, 5, 0 | 2..=4), (11, 5, 0 | 2..=4))
        | ((11, 7, _), (11, 7, _))
        | ((9, 0, 0 | 2 | 9 | 12), (9, 0, 0 | 2 | 9 | 12))
        | ((10, 1, 0), (10, 1, _)) => LikelySafe,
        ((one, ..), (other, ..)) if one != other => Unsafe("they are of different generations"),
        ((10, one, _), (10, other, _)) if one != other => {
            Unsafe("RDNA 1 and RDNA 2 have different instruction sets")
        }
        ((11, 7, _), _) | (_, (11, 7, _)) => {
            Unsafe("gfx117x has other matrix, median and dot-product instructions")
        }
        ((11, 5, _), (11, 0, _)) => Unsafe("the GPU lacks scalar floating-point instructions"),
        _ if Chip::has_large_register_file(code) && !Chip::has_large_register_file(gpu) => {
            Unsafe("the GPU has a third fewer vector registers, so some kernels do not fit")
        }
        ((9, 0, 6), (9, 0, 0 | 2 | 4 | 9 | 12)) => Unsafe("the GPU lacks dot-product instructions"),
        ((9, 0, 8 | 10) | (9, 4.., _), _) | (_, (9, 0, 10) | (9, 4.., _)) => {
            Unsafe("they differ in instructions or in how a kernel starts")
        }
        _ => Unproven,
    }
}

/// A GPU in its machine, which decides the variable that is to blame, and the one to suggest.
#[derive(Clone, Copy, Debug)]
pub struct Situation {
    pub chip: Processor,
    node_number: u32,
    has_own_variable: bool,
    has_general_variable: bool,
    /// The general variable would disguise those too.
    is_beside_other_chips: bool,
}

impl Situation {
    /// The only GPU of a machine without overrides.
    pub fn alone(chip: Processor) -> Self {
        Self::new(chip, 0, &Config::default(), [])
    }

    /// `nodes` are all that the process can reach.
    pub fn new<'a>(
        chip: Processor,
        node_number: u32,
        config: &Config,
        nodes: impl IntoIterator<Item = &'a Node>,
    ) -> Self {
        let mut chips = nodes.into_iter().filter_map(Node::chip);
        Self {
            chip,
            node_number,
            has_own_variable: config.overrides.contains_key(&Some(node_number)),
            has_general_variable: config.overrides.contains_key(&None),
            is_beside_other_chips: chips.any(|other| other.name != chip.name()),
        }
    }

    fn variable(self, is_own: bool) -> String {
        if is_own { format!("{VARIABLE}_{}", self.node_number) } else { VARIABLE.to_owned() }
    }

    /// The variable that decides what the GPU is shown as.
    pub fn variable_in_force(self) -> String {
        self.variable(self.has_own_variable)
    }

    /// What shows this GPU as `code`, and leaves other chips as they are.
    pub fn assignment(self, code: Processor) -> String {
        let variable = self.variable(self.has_own_variable || self.is_beside_other_chips);
        format!("{variable}={}", value(code))
    }

    /// How to have the GPU shown as itself again.
    pub fn undoing(self) -> String {
        let (unset, own) = (self.variable_in_force(), self.assignment(self.chip));
        match (self.has_own_variable, self.has_general_variable) {
            (true, true) => format!("`export {own}`"),
            (false, true) if self.is_beside_other_chips => {
                format!("`unset {unset}`, or exempt this GPU with `export {own}`")
            }
            _ => format!("`unset {unset}`"),
        }
    }

    /// What the runtime says at start-up if `gpu` is shown as a processor whose code does not fit it.
    pub fn warning(self, gpu: impl fmt::Display, shown: Processor) -> Option<String> {
        let verdict = judge(shown, self.chip);
        matches!(verdict, Safety::Unsafe(_)).then(|| {
            format!("{} shows {gpu} as {shown}, which is {verdict}", self.variable_in_force())
        })
    }
}

/// The name of each override for one node that is no GPU, and a complaint about it. `nodes` are all
/// that the process can reach.
pub fn unmatched<'a>(
    config: &Config,
    nodes: impl IntoIterator<Item = &'a Node>,
) -> Vec<(String, String)> {
    let gpus = (0..).zip(nodes).filter(|(_, node)| node.is_gpu());
    let numbers: Vec<u32> = gpus.map(|(number, _)| number).collect();
    let complain = |number| {
        let name = format!("{VARIABLE}_{number}");
        let numbers = numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(", ");
        let complaint = format!(
            "{name} matches no GPU: its number counts CPU nodes too, so the GPUs' numbers are {numbers}"
        );
        (name, complaint)
    };
    config.overrides.keys().flatten().filter(|it| !numbers.contains(it)).map(complain).collect()
}

/// Whether a complaint of the runtime's is a [`Situation::warning`], or one of the [`unmatched`].
pub fn is_warning(complaint: &str) -> bool {
    complaint
        .split(' ')
        .next()
        .is_some_and(|name| name.starts_with(VARIABLE) && !name.contains('='))
}

/// The variable's value that names a processor.
fn value(processor: Processor) -> String {
    let (major, minor, stepping) = processor.version();
    format!("{major}.{minor}.{stepping}")
}

/// The other processors whose code can be trusted on `gpu`, the safest first.
pub fn stand_ins(gpu: Processor) -> Vec<(Safety, Processor)> {
    let others = Processor::all().filter(|&code| code != gpu && !code.is_generic());
    let mut found: Vec<_> = others.map(|code| (judge(code, gpu), code)).collect();
    found.retain(|&(safety, _)| safety <= Safety::LikelySafe);
    found.sort_by_key(|&(safety, _)| safety);
    found
}

/// Names both sides, and says what to do, when a file has code only for `built` and none of it
/// suits what the GPU is shown as.
pub fn explain_mismatch(built: &[TargetId], situation: Situation, shown: TargetId) -> String {
    let mut names: Vec<String> = built.iter().map(TargetId::to_string).collect();
    names.dedup();
    let code = match names.as_slice() {
        [] => "it has no code for a known AMD GPU".to_owned(),
        names => format!("its code is for {}", names.join(", ")),
    };
    let bare = TargetId::new(shown.processor());
    let features_matter =
        built.iter().any(|it| TargetId::new(it.processor()).runs_on(bare).is_ok());
    let gpu = if features_matter { shown } else { bare };
    format!("{code} and the GPU is {gpu}; {}", advise(built, situation, shown))
}

/// The loader's reason for refusing a file, with what to do if the target is the reason.
pub fn explain_refusal(error: &hsa_loader::Error, situation: Situation) -> String {
    use hsa_loader::Error::{Incompatible, NoBundleEntry};
    match error {
        Incompatible { mismatch: Mismatch::GenericVersion { .. }, .. } => error.to_string(),
        Incompatible { object, gpu, .. } => {
            format!("{error}; {}", advise(&[*object], situation, *gpu))
        }
        NoBundleEntry { gpu, entries, .. } => {
            let built = entries.iter().filter_map(|id| id[id.find("gfx")?..].parse().ok());
            format!("{error}; {}", advise(&built.collect::<Vec<_>>(), situation, *gpu))
        }
        _ => error.to_string(),
    }
}

fn advise(built: &[TargetId], situation: Situation, shown: TargetId) -> String {
    let chip = situation.chip;
    let loads_as = |processor| {
        let gpu = TargetId::new(processor).with_xnack(shown.xnack()).with_sramecc(shown.sramecc());
        // An override to a processor with features that the shown one lacks leaves them open.
        let open = |code: TargetId| TargetId::new(code.processor());
        let lacks_features = !shown.processor().supports_xnack();
        built
            .iter()
            .any(|&code| if lacks_features { open(code) } else { code }.runs_on(gpu).is_ok())
    };
    let rebuild = format!("build it for {chip}");
    if shown.processor() != chip && loads_as(chip) {
        return format!("the GPU is really {chip}, so run {}", situation.undoing());
    }
    if let Some((safety, code)) = stand_ins(chip).into_iter().find(|&(_, code)| loads_as(code)) {
        let assignment = situation.assignment(code);
        return format!("{rebuild}, or set {assignment}, which is {safety} on {chip}");
    }
    let same_processor = built.iter().filter(|code| code.processor() == chip);
    let other_xnack = shown.with_xnack(shown.xnack() != true.into());
    match same_processor.map(|code| code.runs_on(other_xnack).is_ok()).max() {
        Some(true) => {
            let wanted = u8::from(other_xnack.xnack() == true.into());
            format!("{rebuild} without an xnack setting, or set HSA_XNACK={wanted}")
        }
        Some(false) => format!("{rebuild} without feature settings"),
        None => format!("{rebuild}: no value of {VARIABLE} is known to be safe for this code"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(code: &str, gpu: &str) -> Safety {
        judge(format!("gfx{code}").parse().unwrap(), format!("gfx{gpu}").parse().unwrap())
    }

    #[test]
    fn each_pair_in_the_contract_gets_its_verdict() {
        for (code, gpu) in [("1030", "1036"), ("1034", "1030"), ("1200", "1201")] {
            assert_eq!(verdict(code, gpu), Safety::Safe, "O1: {code} on {gpu}");
        }
        for (code, gpu) in
            [("1100", "1101"), ("1102", "1103"), ("1150", "1153"), ("900", "90c"), ("1010", "1012")]
        {
            assert_eq!(verdict(code, gpu), Safety::LikelySafe, "O2: {code} on {gpu}");
        }
        for (code, gpu) in [("1100", "1151"), ("1012", "1010"), ("900", "906")] {
            assert_eq!(verdict(code, gpu), Safety::Unproven, "O4: {code} on {gpu}");
        }
        for (code, gpus) in [
            ("1100", &["1102", "1103", "1150", "1152", "1153", "1201", "1030"][..]),
            ("1151", &["1100"]),
            ("1030", &["1010", "90a"]),
            ("906", &["900", "90c"]),
            ("908", &["90a", "942"]),
            ("90a", &["908", "942"]),
            ("942", &["950"]),
            ("950", &["942"]),
        ] {
            for gpu in gpus {
                assert!(matches!(verdict(code, gpu), Safety::Unsafe(_)), "{code} on {gpu}");
            }
        }
    }

    #[test]
    fn advice_offers_only_what_would_load_and_be_safe() {
        for (built, chip, shown, expected) in [
            ("gfx906 gfx1030", "gfx1032", "gfx1032", "VERSION=10.3.0, which is safe on gfx1032"),
            ("gfx1100 gfx1102", "gfx1103", "gfx1103", "=11.0.2, which is likely to be safe"),
            ("gfx1100", "gfx1103", "gfx1103", "no value of"),
            ("gfx900:xnack-", "gfx90c", "gfx90c:xnack+", "no value of"),
            ("gfx11-generic", "gfx1100", "gfx1030", "really gfx1100, so run `unset"),
            ("gfx906:xnack-", "gfx906", "gfx1030", "really gfx906, so run `unset"),
            ("gfx906:xnack+", "gfx906", "gfx906:sramecc+:xnack-", "HSA_XNACK=1"),
            ("gfx906:sramecc-", "gfx906", "gfx906:sramecc+:xnack-", "without feature settings"),
        ] {
            let built: Vec<TargetId> = built.split(' ').map(|it| it.parse().unwrap()).collect();
            let advice =
                advise(&built, Situation::alone(chip.parse().unwrap()), shown.parse().unwrap());
            assert!(advice.contains(expected), "{built:?} on {shown}: {advice}");
        }
    }
}
