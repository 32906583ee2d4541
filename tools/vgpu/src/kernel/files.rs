//! Open device files. Each is a real memfd, known by its inode because libdrm duplicates descriptors.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};

use kfd_sys::DeviceFile;

use super::outcome;
use crate::host::{self, Errno, FileId, ensure};
use crate::report::log;
use crate::sync::RwLock;
use crate::system::{Gpu, System};

#[derive(Clone, Copy)]
pub(crate) struct OpenFile {
    pub id: FileId,
    pub device: DeviceFile,
}

/// Entries outlive `close`, since a duplicate may remain.
#[derive(Default)]
pub(crate) struct Files(RwLock<HashMap<FileId, DeviceFile>>);

impl Files {
    /// Fails with `ENOTTY` for a file that is not one of the machine's.
    pub fn find(&self, fd: RawFd) -> Result<OpenFile, Errno> {
        let id = host::file_id(fd)?;
        let device = *self.0.read().get(&id).ok_or(libc::ENOTTY)?;
        Ok(OpenFile { id, device })
    }
}

pub(super) fn gpu_of_minor(system: &System, minor: u32) -> Result<&Gpu, Errno> {
    system.gpus.iter().find(|gpu| gpu.card.render_minor == minor).ok_or(libc::ENOENT)
}

pub(crate) fn open(system: &System, device: DeviceFile) -> Result<RawFd, Errno> {
    let result = system.injector.admit_call(&system.tally).and_then(|()| {
        if let DeviceFile::Render(minor) = device {
            let gpu = gpu_of_minor(system, minor)?.index;
            ensure(system.machine.allows(gpu), libc::EPERM)?;
            system.options().denied_renders.get(&gpu).map_or(Ok(()), |&errno| Err(errno))?;
        }
        if let Some(reason) = host::shortcoming() {
            eprintln!("hsa-vgpu: {reason}");
            return Err(libc::ENOSYS);
        }
        let fd = host::memfd(c"vgpu-device")?;
        system.files.0.write().insert(host::file_id(fd.as_raw_fd())?, device);
        Ok(fd.into_raw_fd())
    });
    log!(system, "open {device} = {}", outcome(&result));
    result
}
