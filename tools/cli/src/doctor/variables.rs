//! Checks the variables that hide GPUs or disguise them.

use hsa_core::machine::config::{BadEntry, Visibility};
use hsa_core::machine::{Safety, overrides};
use hsa_core::report::Diagnosis;

use super::gpus::describe;
use super::{Level, Machine, Report};
use crate::survey::{State, Survey};

pub(super) fn check(machine: &Machine, survey: &Survey, report: &mut Report) {
    for complaint in &survey.config.complaints {
        // The check below says more about overrides.
        if !overrides::is_warning(complaint) {
            let name = complaint.split(['=', ' ']).next().unwrap_or_default();
            report.warn(
                "bad-variable",
                complaint.clone(),
                format!("correct it, or run `unset {name}`"),
            );
        }
    }
    filters(machine, survey, report);
    disguises(survey, report);
}

fn filters(machine: &Machine, survey: &Survey, report: &mut Report) {
    let hides_all = |name: &str, from: &str| {
        let problem = format!("{name}={:?} hides every GPU from {from}", machine.variables[name]);
        let fix =
            format!("run `unset {name}`, or list indices from 0 or UUIDs as `hsa info` shows them");
        Diagnosis::new("all-hidden", problem, fix)
    };
    let usable = survey.usable();
    if usable.is_empty() {
        if survey.gpus.iter().any(|gpu| matches!(gpu.state, State::Filtered)) {
            report.add(Level::Error, hides_all("ROCR_VISIBLE_DEVICES", "programs"));
        }
        return;
    }
    // These filter what the runtime shows once more. Of each list the first that is set counts.
    let uuids: Vec<_> = usable.iter().map(|gpu| gpu.node.as_ref()?.uuid()).collect();
    for (names, client) in [
        (&["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"][..], "HIP"),
        (&["GPU_DEVICE_ORDINAL"], "OpenCL"),
    ] {
        let Some((name, list)) = names.iter().find_map(|&it| machine.variables.get_key_value(it))
        else {
            continue;
        };
        let visibility = Visibility::parse(list);
        let (chosen, bad) = visibility.choose(&uuids);
        if let Some(bad) = bad.filter(BadEntry::is_ambiguous) {
            let problem = format!("{name} has {}", bad.problem());
            report.warn("bad-variable", problem, "list indices as `hsa info` shows them");
        } else if chosen.is_empty() {
            report.add(Level::Warning, hides_all(name, client));
        }
    }
}

fn disguises(survey: &Survey, report: &mut Report) {
    for (name, complaint) in overrides::unmatched(&survey.config, survey.numbered_nodes()) {
        let fix = format!("use one of those numbers, or run `unset {name}`");
        report.warn("override-unmatched", complaint, fix);
    }
    for gpu in survey.gpus.iter().filter(|gpu| !matches!(gpu.state, State::Filtered)) {
        let Some((number, situation)) = survey.situation(gpu) else { continue };
        let Some(shown) = survey.config.override_for(number) else { continue };
        let (variable, chip) = (situation.variable_in_force(), situation.chip);
        let verdict = overrides::judge(shown, chip);
        let effect = format!("{variable} shows {} as {shown}, which is {verdict}", describe(gpu));
        let id = match verdict {
            Safety::Safe | Safety::LikelySafe => {
                report.ok("override", effect);
                continue;
            }
            Safety::Unproven => "override-unproven",
            Safety::Unsafe(_) => "override-unsafe",
        };
        let mut fix = format!("run {}", situation.undoing());
        if let Some(&(safety, code)) = overrides::stand_ins(chip).first() {
            let assignment = situation.assignment(code);
            fix += &format!("; if a program lacks {chip} code, {assignment} is {safety}");
        }
        report.warn(id, effect, fix);
    }
}
