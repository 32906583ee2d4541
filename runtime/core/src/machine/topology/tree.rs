//! Where a topology is read from.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use kfd_sys::Driver;

/// A topology tree. Paths are relative to its root.
pub trait Tree {
    fn read(&self, path: &Path) -> io::Result<String>;
    fn list(&self, path: &Path) -> io::Result<Vec<OsString>>;
}

impl Tree for dyn Driver {
    fn read(&self, path: &Path) -> io::Result<String> {
        self.read_topology(path)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.list_topology(path)
    }
}
