//! Opens files that may be far larger than the parts that are read.

use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use memmap2::Mmap;

pub fn map(path: &Path) -> Result<Mmap> {
    // Opening a pipe would block, and it could not be mapped.
    ensure!(path.metadata()?.is_file(), "it is not a plain file");
    // SAFETY: as for any tool that maps its input, nobody may rewrite the file while this runs.
    Ok(unsafe { Mmap::map(&File::open(path)?) }?)
}
