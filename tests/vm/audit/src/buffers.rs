//! The arguments of the calls on memory, and buffers for the cases that only need one.

use std::os::fd::RawFd;

use kfd_sys::drm::{self, Domains, VaFlags, va_op};
use kfd_sys::kfd::{self, AllocFlags, SvmAttribute};
use kfd_sys::{Ioctl, Mapping};
use zerocopy::IntoBytes;

use crate::process::{Process, note};

const RIGHTS: AllocFlags = AllocFlags::WRITABLE.union(AllocFlags::EXECUTABLE);
const UNCACHED: AllocFlags = RIGHTS.union(AllocFlags::COHERENT).union(AllocFlags::UNCACHED);
pub const VRAM: AllocFlags = AllocFlags::VRAM.union(RIGHTS);
pub const GTT: AllocFlags = AllocFlags::GTT.union(UNCACHED);
pub const USERPTR: AllocFlags = AllocFlags::USERPTR.union(UNCACHED);
pub const READ_WRITE_PAGES: VaFlags = VaFlags::PAGE_READABLE.union(VaFlags::PAGE_WRITEABLE);
pub const SHARED_FILE: u32 = (libc::O_CLOEXEC | libc::O_RDWR) as u32;

/// An allocation, with the driver's answers in it.
pub type Buffer = kfd::AllocMemory;

pub fn freeing(handle: u64) -> kfd::FreeMemory {
    kfd::FreeMemory { handle }
}

pub fn export(handle: u64) -> kfd::ExportDmabuf {
    kfd::ExportDmabuf { handle, flags: libc::O_CLOEXEC as u32, dmabuf_fd: 0 }
}

pub fn gem_creation(domains: Domains, bo_size: u64) -> drm::GemCreate {
    drm::GemCreate { bo_size, domains, ..Default::default() }
}

pub fn gem_mapping(handle: u32, va_address: u64, map_size: u64) -> drm::GemVa {
    let (operation, flags) = (va_op::MAP, READ_WRITE_PAGES);
    drm::GemVa { handle, operation, flags, va_address, map_size, ..Default::default() }
}

impl Process {
    /// At new addresses. A userptr gets new pages at the same ones.
    pub fn allocation(&self, flags: AllocFlags, size: u64) -> Buffer {
        let is_userptr = flags.contains(AllocFlags::USERPTR);
        let va_addr = if is_userptr { self.host_memory(size) } else { self.reserve(size) };
        let mmap_offset = if is_userptr { va_addr } else { 0 };
        Buffer { va_addr, size, handle: 0, mmap_offset, gpu_id: self.gpu_id, flags }
    }

    pub fn gpu_mapping(&self, handle: u64) -> kfd::MapMemory {
        let device_ids_array_ptr = self.put(&self.gpu_id);
        kfd::MapMemory { handle, device_ids_array_ptr, n_devices: 1, n_success: 0 }
    }

    pub fn gpu_unmapping(&self, handle: u64) -> kfd::UnmapMemory {
        zerocopy::transmute!(self.gpu_mapping(handle))
    }

    pub fn cpu_mapping(&self, buffer: &Buffer) -> Mapping {
        let mapping = self.mapping(self.render, buffer.mmap_offset, buffer.size);
        Mapping { address: buffer.va_addr as usize, ..mapping }
    }

    /// Mapped to the GPU, and for the CPU too unless it is VRAM.
    #[track_caller]
    pub fn buffer(&self, flags: AllocFlags, bytes: u64) -> Buffer {
        let buffer = self.must(self.allocation(flags, bytes));
        self.must(self.gpu_mapping(buffer.handle));
        if flags.contains(AllocFlags::GTT) {
            self.must_mmap(self.cpu_mapping(&buffer));
        }
        buffer
    }

    pub fn gem_buffer(&self, domains: Domains, bytes: u64) -> u32 {
        self.must(gem_creation(domains, bytes)).bo_size as u32
    }

    /// A dmabuf as a graphics driver would pass it, which every kernel can make.
    pub fn graphics_dmabuf(&self, handle: u32) -> RawFd {
        self.must(drm::PrimeExport { handle, flags: SHARED_FILE, fd: 0 }).fd
    }

    pub fn import(&self, fd: RawFd, bytes: u64) -> kfd::ImportDmabuf {
        let (va_addr, gpu_id) = (self.reserve(bytes), self.gpu_id);
        kfd::ImportDmabuf { va_addr, handle: 0, gpu_id, dmabuf_fd: fd as u32 }
    }

    /// Records an SVM call, and the attributes if it has changed them.
    pub fn svm(&self, label: &str, op: u32, start_addr: u64, size: u64, list: &[(u32, u32)]) {
        let given: Vec<_> =
            list.iter().map(|&(kind, value)| SvmAttribute { kind, value }).collect();
        let header = kfd::Svm { start_addr, size, op, nattr: list.len() as u32 };
        let place = self.put(&[header.as_bytes(), given.as_bytes()].concat()[..]);
        let request = kfd::Svm::REQUEST + ((size_of_val(&given[..]) as u32) << 16);
        let result = self.call_at::<kfd::Svm>(self.kfd, label, request, place);
        if result.is_some() && op == kfd::svm_op::GET_ATTR {
            let answers = (place + size_of_val(&header) as u64..).step_by(8).take(list.len());
            let words = answers.map(|at| match self.read(at) {
                SvmAttribute { kind, value } if value == self.gpu_id => format!("{kind}=GPU "),
                SvmAttribute { kind, value } => format!("{kind}={value:x} "),
            });
            note(&format!("{label}: answers"), words.collect::<String>().trim_end());
        }
    }
}
