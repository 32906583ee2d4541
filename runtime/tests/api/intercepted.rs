//! A software GPU whose ioctls a test sees first, to stand in for kernels that it does not emulate.

use std::ffi::{OsString, c_void};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;

use hsa_vgpu::SoftwareGpu;
use kfd_sys::{DeviceFile, Driver, Mapping};

/// `answer` gets the request and its argument. It returns nothing to leave them to the GPU.
pub struct Intercepted<F> {
    pub gpu: SoftwareGpu,
    pub answer: F,
}

// SAFETY: the software GPU does all that involves memory.
unsafe impl<F> Driver for Intercepted<F>
where
    F: Fn(u32, *mut c_void) -> Option<io::Result<()>> + Send + Sync + 'static,
{
    fn read_topology(&self, path: &Path) -> io::Result<String> {
        self.gpu.read_topology(path)
    }

    fn list_topology(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.gpu.list_topology(path)
    }

    fn open(&self, device: DeviceFile) -> io::Result<RawFd> {
        self.gpu.open(device)
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller gives up the descriptor.
        unsafe { self.gpu.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        // SAFETY: the caller promises that the argument suits the request.
        (self.answer)(request, argument)
            .unwrap_or_else(|| unsafe { self.gpu.ioctl(fd, request, argument) })
    }

    unsafe fn mmap(&self, mapping: Mapping) -> io::Result<*mut c_void> {
        // SAFETY: the caller promises that the mapping replaces nothing in use.
        unsafe { self.gpu.mmap(mapping) }
    }

    unsafe fn munmap(&self, address: *mut c_void, length: usize) -> io::Result<()> {
        // SAFETY: the caller promises that nothing uses the range.
        unsafe { self.gpu.munmap(address, length) }
    }
}
