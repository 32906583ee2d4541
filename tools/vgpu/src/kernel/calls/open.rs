//! Opening a device file.

use std::io::{self, Write};
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};

use kfd_sys::DeviceFile;

use crate::host::{self, Errno, ensure};
use crate::kernel::system::System;
use crate::report::{log, outcome};

pub(crate) fn open(system: &System, device: DeviceFile) -> Result<RawFd, Errno> {
    let result = system.injector.admit_call(&system.counters).and_then(|()| {
        if let DeviceFile::Render(minor) = device {
            let gpu = system.gpu_of_minor(minor)?.index;
            ensure(system.machine.allows(gpu), libc::EPERM)?;
            system.options().denied_renders.get(&gpu).map_or(Ok(()), |&errno| Err(errno))?;
        }
        if let Some(reason) = host::why_unsupported() {
            _ = writeln!(io::stderr(), "hsa-vgpu: {reason}");
            return Err(libc::ENOSYS);
        }
        let fd = host::memfd(c"vgpu-device")?;
        system.files.add(host::file_id(fd.as_raw_fd())?, device);
        Ok(fd.into_raw_fd())
    });
    log!(system, "open {device} = {}", outcome(&result));
    result
}
