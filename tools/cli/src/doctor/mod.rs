//! `hsa doctor`: checks everything between a program and the GPU.

mod gpus;
mod libraries;
mod linker;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use console::style;
use hsa::Driver;
use hsa_core::machine::config::Config;
use hsa_core::report::{Diagnosis, HostFiles};
use serde::Serialize;

use crate::emulate::Emulate;
use crate::survey::Survey;
use crate::terminal::{self, count, escape};

/// Checks the driver, permissions, variables and libraries, and says how to fix what is wrong.
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  hsa doctor
  HSA_OVERRIDE_GFX_VERSION=10.3.0 hsa doctor --emulate --json

The exit status is 0 if a GPU is usable, and 1 otherwise.")]
pub struct Args {
    #[command(flatten)]
    emulate: Emulate,

    /// Print JSON.
    #[arg(long)]
    json: bool,
}

/// All that the checks look at.
struct Machine {
    driver: Arc<dyn Driver>,
    /// Whether the host's PCI bus has nothing to do with the driver's GPUs.
    emulated: bool,
    host: HostFiles,
    variables: BTreeMap<String, String>,
}

/// The field names are those of `--json`.
#[derive(Default, Serialize)]
struct Report {
    usable_gpus: usize,
    findings: Vec<Finding>,
}

#[derive(Debug, Serialize)]
struct Finding {
    id: &'static str,
    level: Level,
    message: String,
    fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    /// Some programs will fail or be slow.
    Warning,
    /// A GPU cannot be used.
    Error,
}

impl Report {
    fn ok(&mut self, id: &'static str, message: String) {
        self.findings.push(Finding { id, level: Level::Ok, message, fix: None });
    }

    fn add(&mut self, level: Level, Diagnosis { id, problem, fix }: Diagnosis) {
        self.findings.push(Finding { id, level, message: problem, fix: Some(fix) });
    }

    fn warn(&mut self, id: &'static str, problem: String, fix: impl Into<String>) {
        self.add(Level::Warning, Diagnosis::new(id, problem, fix));
    }
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let report = examine(&Machine {
        driver: args.emulate.driver()?,
        emulated: args.emulate.gpus.is_some(),
        host: HostFiles::this(),
        variables: std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect(),
    });
    if args.json {
        terminal::print(&terminal::json(&report)?)?;
    } else {
        terminal::print(&render(&report))?;
    }
    Ok(if report.usable_gpus > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn examine(machine: &Machine) -> Report {
    let mut report = Report::default();
    let survey =
        Survey::of_driver(&machine.driver, Config::from_variables(machine.variables.clone()));
    gpus::check(machine, &survey, &mut report);
    if let Ok(survey) = &survey {
        variables::check(machine, survey, &mut report);
    }
    libraries::check(machine, &mut report);
    report
}

fn render(report: &Report) -> String {
    let mut text = String::new();
    for Finding { id, level, message, fix } in &report.findings {
        let label = match level {
            Level::Ok => style("ok     ").green(),
            Level::Warning => style("warning").yellow(),
            Level::Error => style("error  ").red(),
        };
        text += &format!("{label}  {}", escape(message));
        if let Some(fix) = fix {
            text += &format!(" {}\n{:>7}  {}", style(format!("[{id}]")).dim(), "fix:", escape(fix));
        }
        text.push('\n');
    }
    text + &match report.usable_gpus {
        0 => {
            "\nNo GPU is usable. Other commands can run on a software GPU, with --emulate.\n".into()
        }
        gpus => format!("\n{} usable. `hsa selftest` runs kernels on each.\n", count(gpus, "GPU")),
    }
}
