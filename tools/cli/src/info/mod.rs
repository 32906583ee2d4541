//! `hsa info`: lists the GPUs.

mod report;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use hsa::raw::Config;

use self::report::Report;
use crate::emulate::Emulate;
use crate::survey::{Capture, State, Survey};
use crate::terminal;

/// Lists the GPUs, and why any of them cannot be used.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hsa info
  hsa info --emulate=gfx906,gfx1100 --json
  hsa info --topology ./copy-of-topology
  hipcc $(hsa info --targets | sort -u | sed s/^/--offload-arch=/) saxpy.hip

The exit status is 0 if there is a GPU to list, usable or not, and 1 otherwise.")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// Describe a copy of /sys/class/kfd/kfd/topology instead of this machine.
    #[arg(long, value_name = "DIR", conflicts_with = "gpus")]
    topology: Option<PathBuf>,

    /// Print JSON.
    #[arg(long, group = "format")]
    json: bool,

    /// Print each GPU's target on a line.
    #[arg(long, group = "format")]
    targets: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let survey = match &args.topology {
        Some(folder) => Survey::of_capture(&Capture::open(folder)?)?,
        None => Survey::of_driver(&args.emulate.driver()?, Config::from_env())
            .map_err(|error| args.emulate.explain(error))?,
    };
    if survey.gpus.is_empty() {
        match survey.process {
            Some(Err(error)) => return Err(args.emulate.explain(error)),
            _ => bail!("the topology has no GPU: no node has a simd_count above 0"),
        }
    }
    for complaint in &survey.config.complaints {
        eprintln!("hsa: warning: {complaint}");
    }
    if args.targets {
        terminal::print(&targets(&survey)?)?;
    } else if args.json {
        terminal::print_json(&Report::new(&survey))?;
    } else {
        terminal::print(&text::render(&Report::new(&survey), terminal::width()))?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Builds are often made by a user or for a runtime other than the one that runs them, so the
/// targets of unusable GPUs follow those of the usable ones.
fn targets(survey: &Survey) -> Result<String> {
    let unusable = survey.gpus.iter().filter(|gpu| matches!(gpu.state, State::Unusable(_)));
    let gpus = survey.usable().into_iter().chain(unusable);
    let lines: String = gpus.filter_map(|gpu| Some(gpu.reported_target()? + "\n")).collect();
    if lines.is_empty() {
        bail!("every GPU is hidden or has an unknown target; `hsa info` lists them");
    }
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::survey::altered::Altered;

    fn listing(alter: impl FnOnce(&mut Altered)) -> (Survey, String) {
        let driver = Altered::driver("gfx1030".parse().unwrap(), alter);
        let survey = Survey::of_driver(&driver, Config::default()).unwrap();
        let text = text::render(&Report::new(&survey), usize::MAX);
        (survey, console::strip_ansi_codes(&text).split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn an_apu_shows_its_carve_out_beside_what_is_usable() {
        let (_, text) = listing(|machine| machine.carve_out = Some(512 << 20));
        assert!(text.contains("Memory Carve-out") && text.contains("15.9 GiB 512 MiB"), "{text}");
    }

    #[test]
    fn a_gpu_that_the_runtime_cannot_drive_is_still_described() {
        let (survey, text) = listing(|machine| machine.edit = Some(("100300", "70001")));
        assert!(text.contains("gfx701 80") && text.contains("gfx701 is not supported"), "{text}");
        assert_eq!(targets(&survey).unwrap(), "gfx701\n");
    }

    #[test]
    fn it_needs_no_permission_on_the_compute_device() {
        let (_, text) = listing(|machine| machine.kfd_error = Some(libc::EACCES));
        assert!(text.contains("gfx1030 80") && text.contains("cannot open /dev/kfd"), "{text}");
    }
}
