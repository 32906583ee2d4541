//! Open device files. Each is a real memfd, known by its inode because libdrm duplicates descriptors.

use std::collections::HashMap;
use std::os::fd::RawFd;

use kfd_sys::DeviceFile;

use crate::host::{self, Errno, FileId};
use crate::sync::RwLock;

#[derive(Clone, Copy)]
pub(crate) struct OpenFile {
    pub id: FileId,
    pub device: DeviceFile,
}

/// Entries outlive `close`, since a duplicate may remain.
#[derive(Default)]
pub(crate) struct Files(RwLock<HashMap<FileId, DeviceFile>>);

impl Files {
    pub fn add(&self, id: FileId, device: DeviceFile) {
        self.0.write().insert(id, device);
    }

    /// Fails with `ENOTTY` for a file that is not one of the machine's.
    pub fn find(&self, fd: RawFd) -> Result<OpenFile, Errno> {
        let id = host::file_id(fd)?;
        let device = *self.0.read().get(&id).ok_or(libc::ENOTTY)?;
        Ok(OpenFile { id, device })
    }
}
