//! Decides whether a file's code would load on each GPU, by the loader's own checks.

use std::collections::HashSet;
use std::sync::Arc;

use hsa::Driver;
use hsa_core::machine::config::Config;
use hsa_core::machine::overrides::{self, Situation};
use hsa_loader::{Bundle, CodeObject, Error, Feature, TargetId};
use serde::Serialize;

use crate::survey::{State, Survey};

#[derive(Serialize)]
pub struct Verdict {
    /// Its index on this machine. `None` for `--target`, and for a GPU that cannot be used.
    pub gpu: Option<usize>,
    pub target: String,
    pub loads: bool,
    pub reason: Option<String>,
}

pub struct Judge {
    trials: Vec<Trial>,
    no_gpu: Option<String>,
}

/// The file so far, on one GPU.
struct Trial {
    gpu: Option<usize>,
    situation: Situation,
    shown: TargetId,
    failure: Option<String>,
    /// The known targets of the code objects outside bundles, if there are such. One must suit.
    alternatives: Option<Vec<TargetId>>,
}

impl Judge {
    pub fn for_target(target: TargetId) -> Self {
        Self { trials: Trial::each_setting(target), no_gpu: None }
    }

    /// A GPU that this runtime or user cannot drive still gets a verdict, for another that can.
    pub fn for_machine(driver: &Arc<dyn Driver>) -> Self {
        let survey = match Survey::of_driver(driver, Config::from_env()) {
            Ok(survey) => survey,
            Err(error) => return Self { trials: Vec::new(), no_gpu: Some(error.to_string()) },
        };
        let (mut trials, mut unusable) = (Vec::new(), Vec::new());
        for (gpu, chip) in survey.gpus.iter().filter_map(|gpu| Some((gpu, gpu.processor()?))) {
            match gpu.state {
                State::Usable(index, shown) => {
                    let situation = survey.situation(gpu).map(|(_, situation)| situation);
                    trials.extend(situation.map(|it| Trial::new(Some(index), it, shown)));
                }
                State::Unusable(_) if !unusable.contains(&chip) => unusable.push(chip),
                _ => {}
            }
        }
        trials.sort_by_key(|trial| trial.gpu);
        trials.extend(unusable.into_iter().map(TargetId::new).flat_map(Trial::each_setting));
        Self { no_gpu: trials.is_empty().then(|| "no GPU is visible".into()), trials }
    }

    pub fn could_run(&self, code: TargetId) -> bool {
        self.trials.iter().any(|trial| code.runs_on(trial.shown).is_ok())
    }

    pub fn bundle(&mut self, bundle: &Bundle) {
        let mut built: Vec<TargetId> = bundle.entries().filter_map(|entry| entry.target).collect();
        let mut seen = HashSet::new();
        built.retain(|&target| seen.insert(target));
        // Many GPUs take the same entry, and checking it once is enough.
        let mut checked: Vec<(&str, hsa_loader::Result<CodeObject>)> = Vec::new();
        for trial in self.trials.iter_mut().filter(|trial| trial.failure.is_none()) {
            let Ok(entry) = bundle.best_entry(trial.shown) else {
                trial.lacks_code(&built);
                if bundle.entries().any(|entry| entry.id.contains("spirv")) {
                    let note = "; but a HIP that can compile the file's SPIR-V does not need that";
                    trial.failure.iter_mut().for_each(|reason| *reason += note);
                }
                continue;
            };
            let place = checked.iter().position(|(id, _)| *id == entry.id).unwrap_or_else(|| {
                checked.push((entry.id, CodeObject::parse(entry.bytes)));
                checked.len() - 1
            });
            trial.load(checked[place].1.as_ref());
        }
    }

    /// `None` is a code object for an unknown chip.
    pub fn alternative(&mut self, object: Option<&CodeObject>) {
        for trial in &mut self.trials {
            let known = trial.alternatives.get_or_insert_default();
            let Some(object) = object else { continue };
            if !known.contains(&object.target()) {
                known.push(object.target());
            }
            if object.target().runs_on(trial.shown).is_ok() {
                trial.load(Ok(object));
            }
        }
    }

    pub fn unreadable(&mut self, error: &Error) {
        self.trials.iter_mut().for_each(|trial| trial.load(Err(error)));
    }

    /// The verdicts, or why there are none.
    pub fn finish(mut self) -> (Vec<Verdict>, Option<String>) {
        for trial in &mut self.trials {
            if let Some(built) = trial.alternatives.take()
                && built.iter().all(|code| code.runs_on(trial.shown).is_err())
            {
                trial.lacks_code(&built);
            }
        }
        let one_gpu = |one: &Trial, next: &Trial| {
            (one.gpu, one.situation.chip) == (next.gpu, next.situation.chip)
        };
        (self.trials.chunk_by(one_gpu).flat_map(verdicts).collect(), self.no_gpu)
    }
}

/// The verdicts for the settings of one GPU, without naming a feature that makes no difference.
fn verdicts(trials: &[Trial]) -> Vec<Verdict> {
    let mut verdicts: Vec<Verdict> = Vec::new();
    for trial in trials {
        let mut target = trial.shown;
        for open in [
            |it: TargetId| it.with_xnack(Feature::Any),
            |it: TargetId| it.with_sramecc(Feature::Any),
        ] {
            let alike = || trials.iter().filter(|other| open(target).runs_on(other.shown).is_ok());
            let covers_more = alike().any(|other| target.runs_on(other.shown).is_err());
            if covers_more && alike().all(|other| other.failure == trial.failure) {
                target = open(target);
            }
        }
        let target = target.to_string();
        if verdicts.iter().all(|verdict| verdict.target != target) {
            let (gpu, reason) = (trial.gpu, trial.failure.clone());
            verdicts.push(Verdict { gpu, target, loads: reason.is_none(), reason });
        }
    }
    verdicts
}

impl Trial {
    fn new(gpu: Option<usize>, situation: Situation, shown: TargetId) -> Self {
        Self { gpu, situation, shown, failure: None, alternatives: None }
    }

    /// A real GPU has each feature on or off, so an open one stands for two GPUs.
    fn each_setting(target: TargetId) -> Vec<Self> {
        let settings = |feature| match feature {
            Feature::Any => vec![Feature::Off, Feature::On],
            feature => vec![feature],
        };
        let with_xnack = settings(target.xnack()).into_iter().map(|it| target.with_xnack(it));
        with_xnack
            .flat_map(|gpu| settings(gpu.sramecc()).into_iter().map(move |it| gpu.with_sramecc(it)))
            .map(|shown| Self::new(None, Situation::alone(target.processor()), shown))
            .collect()
    }

    fn lacks_code(&mut self, built: &[TargetId]) {
        let reason = || overrides::explain_mismatch(built, self.situation, self.shown);
        self.failure.get_or_insert_with(reason);
    }

    fn load(&mut self, object: Result<&CodeObject, &Error>) {
        let outcome = object.map_err(Error::clone).and_then(|object| {
            object.check_compatible(self.shown)?;
            let missing = object.imports().find(|symbol| !symbol.weak);
            missing.map_or(Ok(()), |symbol| Err(Error::UndefinedSymbol(symbol.name.into())))
        });
        if let Err(error) = outcome {
            self.failure.get_or_insert_with(|| error.to_string());
        }
    }
}
