//! Clang's three steps: each file to bitcode, all of one target's bitcode to an object, and linking.
//!
//! The files are optimised as one, because separate objects would each number their `printf`
//! formats from 1, and would know nothing of the registers and LDS that each other's functions use.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use hsa_loader::TargetId;

use crate::clang::{Clang, run};
use crate::error::{Error, Result};
use crate::settings::Settings;
use crate::{Language, cargo, dependencies};

const HIP_ADVICE: &str = "Install HIP's headers: the package hipcc of Debian 13, or hip-dev of AMD's ROCm. \
    If you have them elsewhere, set HIP_PATH to the folder that holds include/hip.";

pub(crate) struct Compiler<'a> {
    clang: Clang,
    settings: &'a Settings,
    scratch: &'a Path,
    hip: Option<PathBuf>,
    printf_header: PathBuf,
}

pub(crate) struct Bitcode {
    pub path: PathBuf,
    pub warnings: String,
    /// The source, and every header that it included.
    pub inputs: Vec<PathBuf>,
}

pub(crate) struct Linked {
    /// It has the debug information, from which the kernels' types are read.
    pub described: Vec<u8>,
    pub shipped: Vec<u8>,
    pub warnings: String,
}

pub(crate) fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).map_err(|error| Error::at(path, "read", error))
}

pub(crate) fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    fs::write(path, contents).map_err(|error| Error::at(path, "write", error))
}

impl<'a> Compiler<'a> {
    pub fn new(clang: Clang, settings: &'a Settings, scratch: &'a Path) -> Result<Self> {
        let printf_header = scratch.join("printf.h");
        write(&printf_header, include_str!("printf.h"))?;
        let hip = cargo::variable("HIP_PATH").map(PathBuf::from);
        Ok(Self { clang, settings, scratch, hip, printf_header })
    }

    /// `number` tells the file's output from the others'.
    pub fn compile(&self, target: TargetId, number: usize, file: &Path) -> Result<Bitcode> {
        let language = Language::of(file)?;
        let [path, rule] =
            ["bc", "d"].map(|it| self.scratch.join(format!("{target}-{number}.{it}")));
        let mut command = self.language_command(target, language);
        command.args(["-O3", "-Wall"]).args(self.settings.flags(Some(language)));
        // The metadata lacks the types of HIP's and C's parameters, and the fields of any struct.
        command.args(["-g", "-fstandalone-debug"]);
        // For HIP, clang 22 ignores the usual flags for a list of headers.
        for flag in ["-disable-llvm-passes", "-sys-header-deps", "-MT", "out", "-dependency-file"] {
            command.args(["-Xclang", flag]);
        }
        command.arg("-Xclang").arg(&rule).args(["-c", "-emit-llvm", "-o"]).arg(&path);
        // The dot keeps a name that starts with a dash from being a flag.
        let warnings = run(command.arg(Path::new(".").join(file))).map_err(|mut messages| {
            let lacks_hip = ["'hip/hip_runtime.h' file not found", "cannot find HIP runtime"];
            if lacks_hip.iter().any(|message| messages.contains(message)) {
                messages = format!("{messages}\n{HIP_ADVICE}");
            }
            self.failure(&format!("compile {file:?}"), target, &messages)
        })?;
        Ok(Bitcode { path, warnings, inputs: dependencies::parse(&read(&rule)?) })
    }

    fn language_command(&self, target: TargetId, language: Language) -> Command {
        let mut command = match language {
            Language::Hip => self.clang.command(target),
            _ => self.clang.cross_command(target),
        };
        // Otherwise C's kernels, and the variables of C and OpenCL, would be hidden from the runtime.
        command.args((language != Language::Hip).then_some("-fvisibility=protected"));
        match language {
            Language::C => {
                command.args(["-xc", "-ffreestanding", "-fconvergent-functions"]);
                command.args(["-nogpulib", "-nostdlibinc"]);
            }
            Language::OpenCl => {
                command.args(["-xcl", "-cl-std=CL2.0", "-cl-kernel-arg-info", "-nostdlibinc"]);
                if self.settings.needs_device_libraries(language) {
                    command.arg("-include").arg(&self.printf_header);
                }
            }
            Language::Hip => {
                command.args(["-xhip", "--offload-device-only", "--no-gpu-bundle-output"]);
                command.arg(format!("--offload-arch={target}"));
                // Clang reads the variable too, but would prefer the system's headers.
                if let Some(hip) = &self.hip {
                    command.arg("-isystem").arg(hip.join("include"));
                }
            }
        }
        command
    }

    pub fn link(&self, target: TargetId, files: &[Bitcode], keep_debug: bool) -> Result<Linked> {
        let [object, linked] = ["o", "hsaco"].map(|it| self.scratch.join(format!("{target}.{it}")));
        let step = |command: &mut Command| {
            run(command).map_err(|messages| self.failure("link the kernels", target, &messages))
        };
        let mut generate = self.clang.cross_command(target);
        generate.args(["-nogpulib", "-O3", "-mllvm", "-amdgpu-internalize-symbols"]);
        generate.args(self.settings.flags(None)).args(["-c", "-o"]).arg(&object);
        generate.arg("-xir").arg(&files[0].path);
        for file in &files[1..] {
            generate.args(["-Xclang", "-mlink-bitcode-file", "-Xclang"]).arg(&file.path);
        }
        let warnings = step(&mut generate)?;

        let link = |flags: &[&str]| {
            let mut command = self.clang.cross_command(target);
            step(command.arg("-nogpulib").args(flags).arg(&object).arg("-o").arg(&linked))?;
            read(&linked)
        };
        let described = link(&[])?;
        let shipped = if keep_debug { described.clone() } else { link(&["-Wl,--strip-debug"])? };
        Ok(Linked { described, shipped, warnings })
    }

    fn failure(&self, job: &str, target: TargetId, messages: &str) -> Error {
        Error(format!("{} cannot {job} for {target}:\n{messages}", self.clang.path.display()))
    }
}
