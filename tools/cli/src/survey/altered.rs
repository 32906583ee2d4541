//! A software GPU that tests alter into machines which it does not emulate.

use std::ffi::{OsString, c_void};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::Arc;

use hsa_vgpu::{Machine, SoftwareGpu};
use kfd_sys::drm::{DeviceInfo, HeapInfo, IdsFlags, Info, query};
use kfd_sys::kfd::GetVersion;
use kfd_sys::{DeviceFile, Driver, Ioctl, Mapping};

pub struct Altered {
    gpu: SoftwareGpu,
    /// Replaces the first text with the second in every topology file.
    pub edit: Option<(&'static str, &'static str)>,
    /// Whether the topology is missing, as when the driver is not loaded.
    pub absent: bool,
    /// Fails to open `/dev/kfd` with this errno.
    pub kfd_error: Option<i32>,
    pub interface: Option<u32>,
    /// Makes every GPU an APU with this carve-out.
    pub carve_out: Option<u64>,
}

impl Altered {
    pub fn driver(machine: Machine, alter: impl FnOnce(&mut Self)) -> Arc<dyn Driver> {
        let gpu = SoftwareGpu::new(machine);
        let mut altered = Self {
            gpu,
            edit: None,
            absent: false,
            kfd_error: None,
            interface: None,
            carve_out: None,
        };
        alter(&mut altered);
        Arc::new(altered)
    }
}

// SAFETY: the software GPU does the work, and only descriptive answers are changed.
unsafe impl Driver for Altered {
    fn read_topology(&self, path: &Path) -> io::Result<String> {
        let text = self.gpu.read_topology(path)?;
        Ok(self.edit.iter().fold(text, |text, (old, new)| text.replace(old, new)))
    }

    fn list_topology(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.gpu.list_topology(if self.absent { Path::new("absent") } else { path })
    }

    fn open(&self, device: DeviceFile) -> io::Result<RawFd> {
        match (device, self.kfd_error) {
            (DeviceFile::Kfd, Some(errno)) => Err(io::Error::from_raw_os_error(errno)),
            _ => self.gpu.open(device),
        }
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller gives up the descriptor.
        unsafe { self.gpu.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        // SAFETY: the argument is the request's, and the command asks for whole answers.
        unsafe {
            let result = self.gpu.ioctl(fd, request, argument);
            if let (GetVersion::REQUEST, Some(minor)) = (request, self.interface) {
                (*argument.cast::<GetVersion>()).minor_version = minor;
            }
            if let (Info::REQUEST, Some(bytes)) = (request, self.carve_out) {
                let Info { query, return_pointer: answer, .. } = *argument.cast();
                match query {
                    query::DEV_INFO => (*(answer as *mut DeviceInfo)).ids_flags |= IdsFlags::FUSION,
                    query::MEMORY => (*(answer as *mut HeapInfo)).total_heap_size = bytes,
                    _ => return result,
                }
                return Ok(());
            }
            result
        }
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
