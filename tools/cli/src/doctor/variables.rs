//! Checks the variables that hide GPUs or disguise them.

use hsa_core::machine::config::Visibility;
use hsa_core::machine::{Safety, VARIABLE, overrides};
use hsa_core::report::Diagnosis;
use hsa_loader::Processor;

use super::gpus::describe;
use super::{Level, Machine, Report};
use crate::survey::{State, Survey, SurveyedGpu};

pub(super) fn check(machine: &Machine, survey: &Survey, report: &mut Report) {
    for complaint in &survey.config.complaints {
        // The check below says more about an unsafe override.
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
        if let Some((name, list)) = names.iter().find_map(|&it| machine.variables.get_key_value(it))
            && Visibility::parse(list).choose(&uuids).0.is_empty()
        {
            report.add(Level::Warning, hides_all(name, client));
        }
    }
}

fn disguises(survey: &Survey, report: &mut Report) {
    let number = |gpu: &SurveyedGpu| match (survey.open_connection(), &gpu.node) {
        (Some(process), Some(node)) => process.node_number(node),
        _ => gpu.node_id,
    };
    let gpus: Vec<(u32, &SurveyedGpu, Processor)> =
        survey.gpus.iter().filter_map(|gpu| Some((number(gpu), gpu, gpu.processor()?))).collect();
    for node in survey.config.overrides.keys().flatten() {
        if gpus.iter().all(|(number, ..)| number != node) {
            let numbers: Vec<String> = gpus.iter().map(|(number, ..)| number.to_string()).collect();
            report.warn(
                "override-unmatched",
                format!("{VARIABLE}_{node} matches no GPU: its number counts CPU nodes too"),
                format!(
                    "run `unset {VARIABLE}_{node}`; the GPUs' numbers are {}",
                    numbers.join(", ")
                ),
            );
        }
    }
    for &(number, gpu, chip) in
        gpus.iter().filter(|(_, gpu, _)| !matches!(gpu.state, State::Filtered))
    {
        let Some(shown) = survey.config.override_for(number) else { continue };
        let own = format!("{VARIABLE}_{number}");
        let is_own = survey.config.overrides.contains_key(&Some(number));
        let variable = if is_own { &own } else { VARIABLE };
        let effect = format!("{variable} shows {} as {shown}", describe(gpu));
        let verdict = overrides::judge(shown, chip);
        let id = match verdict {
            Safety::Safe | Safety::LikelySafe => {
                report.ok("override", format!("{effect}, which is {verdict}"));
                continue;
            }
            Safety::Unproven => "override-unproven",
            Safety::Unsafe(_) => "override-unsafe",
        };
        let mut fix = format!("run `unset {variable}`");
        if !is_own && gpus.len() > 1 {
            fix += &format!(", or exempt this GPU with `export {own}={}`", overrides::value(chip));
        }
        if let Some((safety, code)) = overrides::stand_ins(chip).first() {
            let value = overrides::value(*code);
            fix += &format!("; if a program lacks {chip} code, {value} is {safety}");
        }
        report.warn(id, format!("{effect}, which is {verdict}"), fix);
    }
}
