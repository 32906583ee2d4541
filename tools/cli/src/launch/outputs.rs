//! Writes result files, so that a failure leaves the old ones as they were.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

enum Destination {
    /// A new file beside the old one, which it will replace.
    Replace(NamedTempFile, PathBuf),
    /// A pipe or a device, such as `/dev/stdout`.
    Stream(File, PathBuf),
}

/// Opened before the kernel runs, so that a wrong path is found early.
pub struct Destinations(Vec<Destination>);

impl Destinations {
    pub fn open<'a>(paths: impl Iterator<Item = &'a Path>) -> Result<Self> {
        let mut destinations: Vec<Destination> = Vec::new();
        for path in paths {
            let destination =
                Destination::open(path).with_context(|| format!("cannot write {path:?}"))?;
            let taken = |other: &Destination| matches!(other, Destination::Replace(_, file) if file == destination.path());
            ensure!(!destinations.iter().any(taken), "{path:?} is the output of two arguments");
            destinations.push(destination);
        }
        Ok(Self(destinations))
    }

    /// Takes the contents in the order of the paths. No file is replaced until all are written.
    pub fn write(mut self, contents: &[Vec<u8>]) -> Result<()> {
        for (destination, bytes) in self.0.iter_mut().zip(contents) {
            let written = match destination {
                Destination::Replace(file, _) => file.write_all(bytes),
                Destination::Stream(file, _) => file.write_all(bytes),
            };
            written.with_context(|| format!("cannot write {:?}", destination.path()))?;
        }
        for destination in self.0 {
            if let Destination::Replace(file, path) = destination {
                file.persist(&path).with_context(|| format!("cannot write {path:?}"))?;
            }
        }
        Ok(())
    }
}

impl Destination {
    fn open(path: &Path) -> Result<Self> {
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) {
            return Ok(Self::Stream(File::options().write(true).open(path)?, path.to_owned()));
        }
        // A link stays, and the file behind it is replaced.
        let path =
            if existing.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
        let (folder, name) = path.parent().zip(path.file_name()).context("it names no file")?;
        let folder = folder.canonicalize()?;
        let file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&folder)?;
        if let Some(metadata) = existing {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        Ok(Self::Replace(file, folder.join(name)))
    }

    fn path(&self) -> &Path {
        let (Self::Replace(_, path) | Self::Stream(_, path)) = self;
        path
    }
}
