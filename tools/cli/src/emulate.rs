//! The `--emulate` flag, which chooses between the real driver and a software GPU.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use hsa::{Driver, Runtime, RuntimeBuilder};
use hsa_core::report::say;
use hsa_vgpu::{Machine, Objection, SoftwareGpu};

#[derive(clap::Args)]
pub struct Emulate {
    /// Use software GPUs: a comma-separated list of targets, one for each GPU, or the folder of a
    /// captured topology [default: gfx1100].
    #[arg(long = "emulate", value_name = "GPUS", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "gfx1100")]
    pub gpus: Option<String>,
}

/// The targets in `--emulate gfx906`, which would otherwise be taken for a file or a program.
pub fn detached_targets(arguments: &[OsString]) -> Option<&str> {
    let mut own = arguments.iter().take_while(|word| *word != "--");
    let word = own.find(|word| *word == "--emulate").and(own.next())?.to_str()?;
    let is_list = !word.is_empty() && !Path::new(word).exists() && word.parse::<Machine>().is_ok();
    is_list.then_some(word)
}

/// Without a software GPU, the real one.
pub fn driver_of(gpu: Option<SoftwareGpu>) -> Arc<dyn Driver> {
    gpu.map_or(Arc::new(kfd_sys::Linux), |gpu| Arc::new(gpu))
}

impl Emulate {
    /// The emulated machine, with the options from the environment, if the flag is given.
    pub fn machine(&self) -> Result<Option<Machine>> {
        let parse = |gpus: &str| gpus.parse().and_then(Machine::with_env_options);
        Ok(self.gpus.as_deref().map(parse).transpose()?)
    }

    /// The emulated machine, switched on, if the flag is given.
    pub fn software_gpu(&self) -> Result<Option<SoftwareGpu>> {
        // The default handler would panic if standard error were full.
        let report = |it: &Objection| _ = writeln!(io::stderr(), "hsa-vgpu: {it}");
        Ok(self.machine()?.map(|machine| SoftwareGpu::with_objection_handler(machine, report)))
    }

    pub fn driver(&self) -> Result<Arc<dyn Driver>> {
        self.software_gpu().map(driver_of)
    }

    /// Starts a runtime, and prints its warnings.
    pub fn start(&self, settings: RuntimeBuilder) -> Result<Runtime> {
        let runtime = settings.build().map_err(|error| match error.kind() {
            hsa::ErrorKind::NoDriver | hsa::ErrorKind::NoGpu => self.suggest_flag(error.into()),
            _ => error.into(),
        })?;
        runtime.warnings().for_each(|warning| say(format_args!("warning: {warning}")));
        Ok(runtime)
    }

    /// Suggests the flag if a survey failed since the machine has no GPU to use.
    pub fn explain(&self, error: hsa_core::Error) -> anyhow::Error {
        match error.kind() {
            hsa_core::ErrorKind::NoDriver | hsa_core::ErrorKind::NoGpu => {
                self.suggest_flag(anyhow!("{error}"))
            }
            // Its message holds its sources, which would be printed again.
            _ => anyhow!("{error}"),
        }
    }

    fn suggest_flag(&self, error: anyhow::Error) -> anyhow::Error {
        match self.gpus {
            None => anyhow!("{error}\nTo use a software GPU instead, add --emulate."),
            Some(_) => error,
        }
    }
}
