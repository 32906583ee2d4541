//! A topology tree that was copied from another machine.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use hsa_core::machine::topology::Tree;
use hsa_vgpu::capture_files;

pub struct Capture {
    root: PathBuf,
    /// The runtime's reader passes over what it cannot read, which would hide damage to a copy.
    damage: OnceLock<String>,
}

impl Capture {
    /// `folder` is the tree, or holds it under the name `topology`.
    pub fn open(folder: &Path) -> Result<Self> {
        let root =
            capture_files::root(folder).with_context(|| format!("cannot read {folder:?}"))?;
        Ok(Self { root, damage: OnceLock::new() })
    }

    /// Fails if a file that has been read was there and made no sense.
    pub fn check(&self) -> Result<()> {
        self.damage.get().map_or(Ok(()), |damage| Err(anyhow!("{damage}")))
    }
}

impl Tree for Capture {
    fn read(&self, path: &Path) -> io::Result<String> {
        let file = self.root.join(path);
        let text = if path.ends_with("properties") {
            capture_files::read_properties(&file)
        } else {
            capture_files::read_text(&file)
        };
        match text.as_ref().map_err(io::Error::kind) {
            // Only ioctls need this file, so people leave it out.
            Err(io::ErrorKind::NotFound) if path.ends_with("gpu_id") => Ok(String::new()),
            Ok(_) | Err(io::ErrorKind::NotFound) => text,
            Err(_) => text.inspect_err(|error| _ = self.damage.set(format!("{file:?}: {error}"))),
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(self.root.join(path))?.map(|entry| Ok(entry?.file_name())).collect()
    }
}
