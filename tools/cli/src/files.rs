//! Opens the files that the user names.

use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;

/// The whole of a file or a pipe.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let contents = || {
        // One such as /dev/zero would be read until memory runs out.
        let is_device = path.metadata()?.file_type().is_char_device();
        ensure!(!is_device, "it is a device, which may have no end");
        Ok(fs::read(path)?)
    };
    contents().with_context(|| format!("cannot read {path:?}"))
}

/// As [`read`], but a plain file is mapped.
pub fn read_lazily(path: &Path) -> Result<Box<dyn Deref<Target = [u8]>>> {
    match map(path) {
        Ok(mapped) => Ok(Box::new(mapped)),
        Err(_) => Ok(Box::new(read(path)?)),
    }
}

/// For a file that may be far larger than the parts that are read.
pub fn map(path: &Path) -> Result<Mmap> {
    // Opening a pipe would block, and it could not be mapped.
    ensure!(path.metadata()?.is_file(), "it is not a plain file");
    // SAFETY: as for any tool that maps its input, nobody may rewrite the file while this runs.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}
