//! Compiles for the GPU, through `tools/build-kernels`, and for the host. Both need clang 19.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, fs};

use anyhow::{Context, Result, ensure};
use hsa_loader::Processor;
use tempfile::TempDir;

/// Where a compiler fuses or approximates, its results cannot be predicted.
const EXACT: &str = "-ffp-contract=off";
const EXACT_OPENCL: &str = "-cl-fp32-correctly-rounded-divide-sqrt";
/// For gfx803, clang flushes single-precision subnormals unless it is told not to.
const SUBNORMALS: &str = "-Xclang=-fdenormal-fp-math-f32=ieee";
const PRELOAD: &str = "-mllvm=-amdgpu-kernarg-preload-count=16";

/// Whether clang cannot make a generic pointer to private memory or LDS in a called function.
/// For gfx8 from v5 on, clang 19 and 21 load the aperture from a null pointer there.
pub fn breaks_casts_in_calls(target: Processor, version: u8) -> bool {
    target.version().0 == 8 && version >= 5
}

/// The path of one of this package's files.
pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(name)
}

/// One way to compile for the GPU.
#[derive(Clone, Copy)]
pub struct Build {
    pub target: Processor,
    /// What follows `-O`.
    pub optimisation: &'static str,
    pub wave64: bool,
    /// The code object version.
    pub version: u8,
}

impl Build {
    /// On the chips that can preload kernel arguments, the v6 builds ask for that.
    fn preloads(&self) -> bool {
        self.version == 6 && matches!(self.target.version(), (9, 0, 10) | (9, 4.., _))
    }
}

impl fmt::Display for Build {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lanes = if self.wave64 { 64 } else { 32 };
        write!(f, "{}-O{}-v{}-wave{lanes}", self.target, self.optimisation, self.version)
    }
}

/// A temporary folder to compile in.
pub struct Workshop(TempDir);

impl Workshop {
    pub fn new() -> Result<Self> {
        Ok(Self(TempDir::with_prefix("kernel-tests-")?))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Leaves the folder in place, and returns its path.
    pub fn keep(self) -> PathBuf {
        self.0.keep()
    }

    /// Writes a source file that only includes one of this package's.
    pub fn include(&self, name: &str, included: &str) -> Result<()> {
        Ok(fs::write(self.path(name), format!("#include {:?}\n", source(included)))?)
    }

    /// Compiles a file of this folder once for each build, in parallel. Returns the code objects.
    pub fn build_for_gpu(
        &self,
        name: &str,
        builds: &[Build],
        flags: &[&str],
    ) -> Result<Vec<Vec<u8>>> {
        let opencl = if name.ends_with(".cl") { EXACT_OPENCL } else { "" };
        let line = |build: &Build| {
            let Build { target, optimisation, version, .. } = build;
            let wave = if build.wave64 { "-mwavefrontsize64" } else { "" };
            let preload = if build.preloads() { PRELOAD } else { "" };
            let choices =
                format!("-O{optimisation} -mcode-object-version={version} {wave} {preload}");
            format!(
                "{build}.hsaco {target} {name} {choices} {EXACT} {SUBNORMALS} {opencl} {}\n",
                flags.join(" ")
            )
        };
        fs::write(self.path("kernels.list"), builds.iter().map(line).collect::<String>())?;
        self.output(Command::new(source("../../tools/build-kernels")).arg("."))?;
        builds.iter().map(|build| Ok(fs::read(self.path(&format!("{build}.hsaco")))?)).collect()
    }

    /// Compiles a program for the host and runs it in this folder. Returns what it prints.
    pub fn run_on_host(
        &self,
        file: &Path,
        flags: &[&str],
        arguments: &[String],
    ) -> Result<Vec<u8>> {
        let program = self.path("host");
        self.output(
            Command::new("clang-19").args(flags).arg(file).args([EXACT, "-lm", "-o"]).arg(&program),
        )?;
        self.output(Command::new(program).args(arguments))
    }

    fn output(&self, command: &mut Command) -> Result<Vec<u8>> {
        let name = command.get_program().to_owned();
        let output = command
            .current_dir(self.0.path())
            .output()
            .with_context(|| format!("cannot start {name:?}"))?;
        let messages = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{name:?} ended with {}\n{messages}", output.status);
        Ok(output.stdout)
    }
}
