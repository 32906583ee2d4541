//! `hsa info`: lists the GPUs.

mod report;
mod rocminfo;
mod targets;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail};
use hsa_core::driver::read_topology;
use hsa_core::machine::config::Config;
use hsa_core::machine::topology::{Node, Tree};
use hsa_core::report::say;

use self::report::Report;
use crate::emulate::Emulate;
use crate::survey::{Capture, Survey};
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

    /// Print what rocminfo does. So does this command when it is called by that name.
    #[arg(long, group = "format")]
    rocminfo: bool,

    /// Print each GPU's target on a line, without opening any device.
    #[arg(long, group = "format")]
    targets: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let text = if let Some(folder) = &args.topology {
        let capture = Capture::open(folder)?;
        let text = render(args, &Survey::of_capture(&capture)?, &capture)?;
        capture.check().map(|()| text)?
    } else {
        let driver = args.emulate.driver()?;
        let explain = |error| args.emulate.explain(error);
        match args.targets.then(|| read_topology(&*driver)).transpose().map_err(explain)? {
            // With no GPU to open, the survey opens nothing either, and says why there is none.
            Some(topology) if topology.nodes.iter().any(Node::is_gpu) => {
                targets::list(&topology, &Config::from_env(), args.emulate.gpus.is_none())?
            }
            _ => {
                let survey = Survey::of_driver(&driver, Config::from_env()).map_err(explain)?;
                render(args, &survey, &*driver)?
            }
        }
    };
    terminal::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

fn render(args: &Args, survey: &Survey, tree: &(impl Tree + ?Sized)) -> Result<String> {
    if survey.gpus.is_empty() {
        match &survey.connection {
            Some(Err(error)) => return Err(args.emulate.explain(error.clone())),
            _ => bail!("the topology has no GPU: no node has a simd_count above 0"),
        }
    }
    if args.targets {
        return targets::list(&survey.topology, &survey.config, false);
    }
    for complaint in &survey.config.complaints {
        say(format_args!("warning: {complaint}"));
    }
    if args.rocminfo {
        Ok(rocminfo::render(survey, tree)?)
    } else if args.json {
        terminal::json(&Report::new(survey))
    } else {
        Ok(text::render(&Report::new(survey), terminal::width()))
    }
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
        assert_eq!(targets::list(&survey.topology, &survey.config, false).unwrap(), "gfx701\n");
    }

    #[test]
    fn it_needs_no_permission_on_the_compute_device() {
        let (_, text) = listing(|machine| machine.kfd_error = Some(libc::EACCES));
        assert!(text.contains("gfx1030 80") && text.contains("cannot open /dev/kfd"), "{text}");
    }
}
