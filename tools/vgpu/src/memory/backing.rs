//! The pages behind VRAM, GTT and device buffers.
//!
//! All come from one sparse memfd, so a buffer costs no descriptor and no memory until it is touched.

use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use kfd_sys::{Driver, Linux, Mapping};

use crate::host::{self, Errno, PAGE, errno_of};

/// What fresh VRAM is filled with: as a pointer it faults, and as a number it is absurd.
const DIRT: u8 = 0xdb;

/// How much of a buffer's start is dirtied. More would make large buffers expensive.
const DIRTY_BYTES: u64 = 2 << 20;

pub(crate) struct Arena {
    file: Arc<File>,
    /// Offsets are never used again, so a stale one finds nothing.
    end: u64,
}

impl Arena {
    pub fn new() -> Result<Self, Errno> {
        Ok(Self { file: Arc::new(host::memfd(c"vgpu-memory")?.into()), end: 0 })
    }

    /// Zeroed pages.
    pub fn allocate(&mut self, bytes: u64) -> Result<Arc<Backing>, Errno> {
        let offset = self.end;
        self.file.set_len(offset + bytes).map_err(|_| libc::ENOMEM)?;
        self.end += bytes;
        let mapping = Mapping {
            address: 0,
            length: bytes as usize,
            protection: libc::PROT_READ | libc::PROT_WRITE,
            flags: libc::MAP_SHARED | libc::MAP_NORESERVE,
            fd: self.file.as_raw_fd(),
            offset,
        };
        // SAFETY: the mapping replaces nothing.
        let host = unsafe { Linux.mmap(mapping) }.map_err(errno_of)? as u64;
        host::keep_from_children(&(host..host + bytes));
        let file = self.file.clone();
        Ok(Arc::new(Backing { file, offset, host, bytes, cpu_writable: AtomicBool::new(false) }))
    }
}

/// A buffer's pages, with the emulator's own mapping of them.
pub(crate) struct Backing {
    file: Arc<File>,
    offset: u64,
    host: u64,
    bytes: u64,
    cpu_writable: AtomicBool,
}

impl Backing {
    /// Where the emulator sees the pages.
    pub fn host(&self) -> Range<u64> {
        self.host..self.host + self.bytes
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// A number that no other buffer of the machine has had.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The pages as words, for those that a device reads as registers.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is aligned and lives as long as `self`.
        unsafe {
            std::slice::from_raw_parts(self.host as *const AtomicU64, self.bytes as usize / 8)
        }
    }

    /// Whether the process has ever mapped the pages for writing.
    pub fn is_cpu_writable(&self) -> bool {
        self.cpu_writable.load(Relaxed)
    }

    /// Fills the start and the last page with what no program wrote.
    pub fn dirty(&self) -> Result<(), Errno> {
        let dirt = vec![DIRT; self.bytes.min(64 << 10) as usize];
        let fill = |start: u64, bytes: u64| {
            let written = self.file.write_all_at(&dirt[..bytes as usize], self.offset + start);
            written.map_err(|_| libc::ENOMEM)
        };
        for start in (0..self.bytes.min(DIRTY_BYTES)).step_by(dirt.len()) {
            fill(start, (self.bytes - start).min(dirt.len() as u64))?;
        }
        fill(self.bytes - PAGE, PAGE)
    }

    /// `request`, redirected from a device to these pages.
    pub fn redirect(&self, request: Mapping) -> Mapping {
        self.cpu_writable.fetch_or(request.protection & libc::PROT_WRITE != 0, Relaxed);
        Mapping { fd: self.file.as_raw_fd(), offset: self.offset, ..request }
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        let punch = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        // SAFETY: whoever uses the mapping or this part of the file holds the `Backing`.
        unsafe {
            libc::munmap(self.host as *mut _, self.bytes as usize);
            libc::fallocate(self.file.as_raw_fd(), punch, self.offset as i64, self.bytes as i64);
        }
    }
}
