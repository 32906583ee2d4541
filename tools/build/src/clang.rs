//! One installed clang, and running it.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use hsa_loader::TargetId;

#[derive(Clone, Debug)]
pub(crate) struct Clang {
    pub path: PathBuf,
    pub major_version: u32,
    /// `None` leaves the search to clang.
    pub device_libraries: Option<PathBuf>,
}

impl Clang {
    pub fn at(path: &Path) -> Result<Self, String> {
        let output = Command::new(path).arg("--version").stdin(Stdio::null()).output();
        let output = output.map_err(|error| format!("it cannot be run: {error}"))?;
        let major_version = (String::from_utf8_lossy(&output.stdout).split_once("clang version "))
            .and_then(|(_, version)| version.split('.').next()?.parse().ok())
            .ok_or("its --version names no version of clang")?;
        Ok(Self { path: path.to_owned(), major_version, device_libraries: None })
    }

    /// A command that works on `target`'s code, once it is told the processor.
    pub fn command(&self, target: TargetId) -> Command {
        // Before version 5, HIP's and OpenCL's printf share one hidden argument.
        let version = if target.processor().is_generic() { 6 } else { 5 };
        let mut command = Command::new(&self.path);
        command.args(["-Qunused-arguments", &format!("-mcode-object-version={version}")]);
        if let Some(folder) = &self.device_libraries {
            command.env("HIP_DEVICE_LIB_PATH", folder);
        }
        command
    }

    /// For any input but HIP, which names its target in another way.
    pub fn cross_command(&self, target: TargetId) -> Command {
        let mut command = self.command(target);
        command.args(["--target=amdgcn-amd-amdhsa", &format!("-mcpu={target}")]);
        command
    }
}

/// Returns what the command printed, whether it succeeds or fails.
pub(crate) fn run(command: &mut Command) -> Result<String, String> {
    let output = command.stdin(Stdio::null()).output().map_err(|error| error.to_string())?;
    let printed = String::from_utf8_lossy(&output.stderr);
    let messages: Vec<&str> = printed.lines().filter(|line| !is_noise(line)).collect();
    match output.status.success() {
        true => Ok(messages.join("\n")),
        false if messages.is_empty() => Err(output.status.to_string()),
        false => Err(messages.join("\n")),
    }
}

/// The count of warnings names the target, and would keep equal warnings apart. Clang 19 warns of
/// version 6 at every run, and has no flag to stop that alone.
fn is_noise(line: &str) -> bool {
    let is_count = line.starts_with(|first: char| first.is_ascii_digit())
        && (line.ends_with(" generated.") || line.contains(" generated when compiling for "));
    is_count || line.contains("warning: code object v6 is still in development")
}
