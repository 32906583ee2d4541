//! Finds a clang that can build for every target, by trying each that is installed.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

use hsa_loader::TargetId;

use crate::cargo;
use crate::clang::{Clang, run};
use crate::error::{Error, Result};

/// The first that can link bitcode files into one.
const OLDEST: u32 = 17;
/// From this version on, every clang is known to emit the waits that gfx12 needs.
const SAFE_FOR_GFX12: u32 = 21;

pub(crate) struct Needs<'a> {
    pub targets: &'a [TargetId],
    pub device_libraries: bool,
    /// A folder for the output of trials.
    pub scratch: &'a Path,
}

pub(crate) fn find(needs: &Needs<'_>) -> Result<Clang> {
    let mut refusals = String::new();
    for (path, clang) in candidates() {
        match clang.and_then(|clang| needs.try_out(clang)) {
            Ok(clang) => return Ok(clang),
            Err(reason) => refusals += &format!("\n  {}: {reason}", path.display()),
        }
    }
    if refusals.is_empty() {
        refusals += "\n  There is none in PATH, ROCM_PATH or /opt/rocm.";
    }
    let targets: Vec<String> = needs.targets.iter().map(TargetId::to_string).collect();
    let targets = targets.join(", ");
    Err(Error(format!(
        "found no clang that can build for {targets}:{refusals}\n{}",
        needs.advice()
    )))
}

/// The one that the user has named; or that of `ROCM_PATH`, and then all others, newest first.
fn candidates() -> Vec<(PathBuf, std::result::Result<Clang, String>)> {
    let (named, rocm) = (cargo::variable("HSA_BUILD_CLANG"), cargo::variable("ROCM_PATH"));
    let in_rocm = |root: &Path| root.join("llvm/bin/clang");
    let preferred = rocm.map(|root| in_rocm(root.as_ref()));
    let paths: Vec<PathBuf> = match named {
        Some(path) => vec![path.into()],
        None => {
            let mut seen = HashSet::new();
            let usual = preferred.iter().cloned().chain([in_rocm("/opt/rocm".as_ref())]);
            let is_new = |path: &PathBuf| fs::canonicalize(path).is_ok_and(|it| seen.insert(it));
            usual.chain(clangs_in_path()).filter(is_new).collect()
        }
    };
    let mut found: Vec<_> =
        paths.into_iter().map(|path| (path.clone(), Clang::at(&path))).collect();
    found.sort_by_key(|(path, clang)| {
        let version = clang.as_ref().map_or(0, |clang| clang.major_version);
        Reverse((Some(path) == preferred.as_ref(), version))
    });
    found
}

fn clangs_in_path() -> Vec<PathBuf> {
    let is_clang = |name: &str| {
        name == "clang" || name.strip_prefix("clang-").is_some_and(|it| it.parse::<u32>().is_ok())
    };
    let path = env::var_os("PATH").unwrap_or_default();
    let entries =
        env::split_paths(&path).filter_map(|it| fs::read_dir(it).ok()).flatten().flatten();
    entries.filter(|it| it.file_name().to_str().is_some_and(is_clang)).map(|it| it.path()).collect()
}

/// Where to look for the device libraries. Clang's own search, `None`, misses conda-forge's.
fn library_folders(clang: &Clang) -> Vec<Option<PathBuf>> {
    if let Some(named) = cargo::variable("HIP_DEVICE_LIB_PATH") {
        return vec![Some(named.into())];
    }
    let beside = clang.path.ancestors().nth(2).map(|prefix| prefix.join("lib/amdgcn/bitcode"));
    [None].into_iter().chain(beside.filter(|folder| folder.is_dir()).map(Some)).collect()
}

fn is_gfx12(target: TargetId) -> bool {
    target.processor().version().0 == 12
}

/// A version that is known to serve. It is only advice, since AMD's builds are ahead of their number.
fn sufficient_version(target: TargetId) -> u32 {
    let processor = target.processor();
    match processor.version() {
        (11, 5, 4) | (11, 7, _) => 23,
        (12, ..) => SAFE_FOR_GFX12,
        (9, 5, _) | (11, 5, 3) => 21,
        (9, 4, _) if processor.is_generic() => 21,
        (11, 5, 2) => 19,
        _ if processor.is_generic() => 19,
        _ => OLDEST,
    }
}

impl Needs<'_> {
    /// Returns it with the device libraries that suit it, or says why it will not do.
    fn try_out(&self, clang: Clang) -> std::result::Result<Clang, String> {
        let version = clang.major_version;
        if version < OLDEST {
            return Err(format!("version {version} is too old"));
        }
        for &target in self.targets {
            self.check_target(&clang, target)?;
        }
        if !self.device_libraries {
            return Ok(clang);
        }
        let mut refusal = String::new();
        for device_libraries in library_folders(&clang) {
            let clang = Clang { device_libraries, ..clang.clone() };
            let try_libraries = |&target: &TargetId| {
                self.trial(&clang, target, &["-c", "-emit-llvm"])
                    .map_err(|error| format!("it has no device libraries for {target} ({error})"))
            };
            match self.targets.iter().try_for_each(try_libraries) {
                Ok(()) => return Ok(clang),
                Err(reason) => refusal = reason,
            }
        }
        Err(refusal)
    }

    fn check_target(&self, clang: &Clang, target: TargetId) -> std::result::Result<(), String> {
        let version = clang.major_version;
        let trial = |flags: &[&str]| self.trial(clang, target, &[&["-nogpulib"], flags].concat());
        if let Err(error) = trial(&[]) {
            return Err(match trial(&["-c"]) {
                Ok(()) => format!("it cannot link, for want of lld ({error})"),
                Err(error) => format!("version {version} cannot compile for {target} ({error})"),
            });
        }
        // An older clang emits the waits if it has been given their pass, which has this option.
        let has_waits = || trial(&["-c", "-mllvm", "-amdgpu-sgpr-hazard-wait"]).is_ok();
        if is_gfx12(target) && version < SAFE_FOR_GFX12 && !has_waits() {
            return Err(format!(
                "version {version} is too old for {target}: it leaves out waits that the chip needs, \
                 so kernels could compute wrong results"
            ));
        }
        Ok(())
    }

    /// Builds an empty file, and returns the first line of the error.
    fn trial(
        &self,
        clang: &Clang,
        target: TargetId,
        flags: &[&str],
    ) -> std::result::Result<(), String> {
        let mut command = clang.cross_command(target);
        command.args(flags).args(["-xcl", "-cl-no-stdinc", "/dev/null", "-o"]);
        run(command.arg(self.scratch.join("trial"))).map(drop).map_err(|error| {
            let line = error.lines().next().unwrap_or_default();
            // What follows a semicolon is advice on flags, which a build script does not need.
            let message = line.split_once("error: ").map_or(line, |(_, message)| message);
            message.split(';').next().unwrap_or_default().to_owned()
        })
    }

    fn advice(&self) -> String {
        let version = self.targets.iter().copied().map(sufficient_version).max().unwrap_or(OLDEST);
        let (with, debian, rocm, conda, variable) = match self.device_libraries {
            true => (
                " and AMD's device libraries",
                (version == OLDEST).then_some("hipcc"),
                "rocm-llvm, rocm-device-libs and hip-dev",
                "clang, lld and rocm-device-libs",
                ", and HIP_DEVICE_LIB_PATH to the folder that holds ockl.bc",
            ),
            false => {
                let debian = (version <= 19).then_some("clang-19 and lld-19");
                ("", debian, "rocm-llvm", "clang and lld", "")
            }
        };
        let debian =
            debian.map(|packages| format!("  Debian 13: {packages}\n")).unwrap_or_default();
        format!(
            "Install clang {version} or later, with its lld{with}. The packages are:\n\
             {debian}  AMD's ROCm: {rocm}\n  conda-forge: {conda}\n\
             If you have them elsewhere, set HSA_BUILD_CLANG to clang's path{variable}."
        )
    }
}
