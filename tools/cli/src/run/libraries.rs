//! Finds this project's shared libraries relative to the command.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};

/// A library under its two names.
pub struct Library {
    /// In `lib/hsa`, after `make install`.
    installed: &'static str,
    /// Beside the command, in cargo's target folder.
    built: &'static str,
}

pub const RUNTIME: Library =
    Library { installed: super::runtime::NAMES[0], built: "libhsa_runtime64.so" };
pub const SHIM: Library =
    Library { installed: "libhsa-vgpu-shim.so", built: "libhsa_vgpu_shim.so" };

const REBUILD: &str = "`cargo build --workspace` with the command's profile";

impl Library {
    pub fn find(&self) -> Result<PathBuf> {
        let command = env::current_exe().context("cannot tell where the hsa command is")?;
        let folder = command.parent().unwrap_or(&command);
        let installed = folder.parent().unwrap_or(folder).join("lib/hsa").join(self.installed);
        let built = folder.join(self.built);
        if built.exists() {
            if let Some(source) = newer_source(&built) {
                eprintln!("hsa: warning: {built:?} is older than {source:?}; run {REBUILD}");
            }
            Ok(built)
        } else if installed.exists() {
            Ok(installed)
        } else {
            bail!("neither {installed:?} nor {built:?} exists; run `make install`, or {REBUILD}")
        }
    }
}

/// `cargo run` rebuilds the command but not the libraries. Cargo lists a library's sources in a
/// make rule beside it.
fn newer_source(library: &Path) -> Option<PathBuf> {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let built = modified(library)?;
    let rule = fs::read_to_string(library.with_extension("d")).ok()?.replace("\\ ", "\0");
    let sources = rule.split_once(": ")?.1.split_ascii_whitespace();
    sources
        .map(|source| PathBuf::from(source.replace('\0', " ")))
        .find(|source| modified(source) > Some(built))
}
