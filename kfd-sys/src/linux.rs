//! The real kernel driver. Every call goes through libc, where a preloaded library can see it.

use std::ffi::{OsString, c_void};
use std::fs::{self, File};
use std::io;
use std::os::fd::{IntoRawFd, RawFd};
use std::path::Path;

use crate::driver::{DeviceFile, Driver, Mapping, PARAMETER_ROOT, TOPOLOGY_ROOT};

/// The amdgpu driver of the running kernel.
#[derive(Clone, Copy, Debug, Default)]
pub struct Linux;

fn check(status: libc::c_int) -> io::Result<()> {
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

// SAFETY: each method is the system call that the trait describes.
unsafe impl Driver for Linux {
    fn read_topology(&self, path: &Path) -> io::Result<String> {
        fs::read_to_string(Path::new(TOPOLOGY_ROOT).join(path))
    }

    fn list_topology(&self, path: &Path) -> io::Result<Vec<OsString>> {
        fs::read_dir(Path::new(TOPOLOGY_ROOT).join(path))?
            .map(|entry| Ok(entry?.file_name()))
            .collect()
    }

    fn read_parameter(&self, name: &str) -> io::Result<String> {
        fs::read_to_string(Path::new(PARAMETER_ROOT).join(name))
    }

    fn notify(&self, notice: crate::Notice<'_>) {
        notice.pass_to_process();
    }

    fn open(&self, device: DeviceFile) -> io::Result<RawFd> {
        let file = File::options().read(true).write(true).open(device.to_string())?;
        Ok(file.into_raw_fd())
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller owns the descriptor. Linux releases it even when close fails.
        unsafe { libc::close(fd) };
    }

    unsafe fn keep_only_descriptor(&self, fd: RawFd) -> io::Result<()> {
        let close = |first: RawFd, last: RawFd| {
            // SAFETY: it closes only this thread's copies, which the caller does not use again.
            let status = unsafe {
                libc::syscall(libc::SYS_close_range, first, last, libc::CLOSE_RANGE_UNSHARE)
            };
            check(status as libc::c_int)
        };
        close(fd + 1, RawFd::MAX)?;
        if fd > 0 { close(0, fd - 1) } else { Ok(()) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        // SAFETY: the caller's argument, and any memory that it names, is valid for this request.
        check(unsafe { libc::ioctl(fd, request as libc::Ioctl, argument) })
    }

    unsafe fn mmap(&self, mapping: Mapping) -> io::Result<*mut c_void> {
        let Mapping { address, length, protection, flags, fd, offset } = mapping;
        // SAFETY: the caller owns any range that this replaces.
        let start = unsafe {
            libc::mmap(address as *mut c_void, length, protection, flags, fd, offset as libc::off_t)
        };
        if start == libc::MAP_FAILED { Err(io::Error::last_os_error()) } else { Ok(start) }
    }

    unsafe fn munmap(&self, address: *mut c_void, length: usize) -> io::Result<()> {
        // SAFETY: the caller owns the range.
        check(unsafe { libc::munmap(address, length) })
    }
}
