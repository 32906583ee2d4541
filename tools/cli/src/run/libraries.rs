//! Finds this project's shared libraries relative to the command, or inside it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use hsa_core::report::say;

use crate::signals;

pub struct Library {
    /// Its name in `lib/hsa`, after `make install`.
    installed: &'static str,
    /// Its name beside the command, in cargo's target folder.
    built: &'static str,
    /// After `cargo install`: a name for this build, and the library itself.
    embedded: Option<(&'static str, &'static [u8])>,
}

macro_rules! library {
    ($installed:expr, $built:literal) => {
        Library {
            installed: $installed,
            built: $built,
            embedded: cfg_select! {
                embedded_libraries => Some((
                    env!("HSA_LIBRARIES_HASH"),
                    include_bytes!(concat!(env!("HSA_BUILT_LIBRARIES"), "/", $built)),
                )),
                _ => None,
            },
        }
    };
}

pub static RUNTIME: Library = library!(super::runtime::NAMES[0], "libhsa_runtime64.so");
pub static SHIM: Library = library!("libhsa-vgpu-shim.so", "libhsa_vgpu_shim.so");
pub static REDIRECT: Library = library!("libhsa-redirect.so", "libhsa_redirect.so");

const REBUILD: &str = "`cargo build --workspace` with the command's profile";

impl Library {
    pub fn find(&self) -> Result<PathBuf> {
        if let Some((build, contents)) = self.embedded {
            let folder = super::links::cache_folder()?.join("lib").join(build);
            return unpack(&folder, self.installed, contents).with_context(|| {
                format!("cannot write to {folder:?}; set XDG_CACHE_HOME to a writable folder")
            });
        }
        let command = env::current_exe().context("cannot tell where the hsa command is")?;
        let folder = command.parent().unwrap_or(&command);
        let installed = folder.parent().unwrap_or(folder).join("lib/hsa").join(self.installed);
        let built = folder.join(self.built);
        if built.exists() {
            if let Some(source) = newer_source(&built) {
                say(format_args!("warning: {built:?} is older than {source:?}; run {REBUILD}"));
            }
            Ok(built)
        } else if installed.exists() {
            Ok(installed)
        } else {
            bail!("neither {installed:?} nor {built:?} exists; run `make install`, or {REBUILD}")
        }
    }
}

/// Renaming lets any number of commands do this at once, and leaves no half of a file.
fn unpack(folder: &Path, name: &str, contents: &[u8]) -> Result<PathBuf> {
    let path = folder.join(name);
    if !path.exists() {
        fs::create_dir_all(folder)?;
        signals::deferred(|| -> Result<File> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(contents)?;
            file.as_file().sync_all()?;
            Ok(file.persist(&path)?)
        })?;
    }
    Ok(path)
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
