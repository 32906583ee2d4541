//! The pages behind VRAM, GTT and device buffers.
//!
//! All come from one sparse memfd, so a buffer costs no descriptor and no memory until it is touched.
//! A buffer that is exported moves to a memfd of its own, which then serves as its dmabuf.

use std::ffi::CStr;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use kfd_sys::{Driver, Linux, Mapping};

use super::relocation;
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
        self.file.set_len(self.end + bytes).map_err(|_| libc::ENOMEM)?;
        self.add(bytes, OnceLock::new())
    }

    /// The pages of a dmabuf that another process, or an earlier buffer, has exported.
    pub fn adopt(&mut self, dmabuf: File, bytes: u64) -> Result<Arc<Backing>, Errno> {
        self.add(bytes, dmabuf.into())
    }

    fn add(&mut self, bytes: u64, dmabuf: OnceLock<File>) -> Result<Arc<Backing>, Errno> {
        let offset = self.end;
        self.end += bytes;
        let mapping = Mapping {
            address: 0,
            length: bytes as usize,
            protection: libc::PROT_READ | libc::PROT_WRITE,
            flags: libc::MAP_SHARED | libc::MAP_NORESERVE,
            fd: dmabuf.get().unwrap_or(&self.file).as_raw_fd(),
            offset: dmabuf.get().map_or(offset, |_| 0),
        };
        // SAFETY: the mapping replaces nothing.
        let host = unsafe { Linux.mmap(mapping) }.map_err(errno_of)? as u64;
        host::keep_from_children(&(host..host + bytes));
        let (file, cpu_writable) = (self.file.clone(), AtomicBool::new(false));
        Ok(Arc::new(Backing { file, offset, dmabuf, host, bytes, cpu_writable }))
    }
}

/// A buffer's pages, with the emulator's own mapping of them.
pub(crate) struct Backing {
    file: Arc<File>,
    offset: u64,
    /// Once there is one, it holds the pages, and the arena's are unused.
    dmabuf: OnceLock<File>,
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

    pub fn is_exported(&self) -> bool {
        self.dmabuf.get().is_some()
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
        match self.dmabuf.get() {
            Some(file) => Mapping { fd: file.as_raw_fd(), offset: 0, ..request },
            None => Mapping { fd: self.file.as_raw_fd(), offset: self.offset, ..request },
        }
    }

    /// The file that holds these pages and no others, if they have been exported or imported.
    pub fn dmabuf(&self) -> Option<&File> {
        self.dmabuf.get()
    }

    /// Moves the pages, and every mapping of them, to a new file with this name.
    ///
    /// # Safety
    ///
    /// No mapping of the pages is made or removed meanwhile, and no GPU uses them.
    pub unsafe fn move_to_dmabuf(&self, name: &CStr) -> Result<&File, Errno> {
        let file = File::from(host::memfd(name)?);
        // SAFETY: the caller's promise.
        unsafe { relocation::relocate(&self.file, self.offset..self.offset + self.bytes, &file) }?;
        self.release_arena_pages();
        Ok(self.dmabuf.get_or_init(|| file))
    }

    fn release_arena_pages(&self) {
        let punch = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        let (offset, bytes) = (self.offset as i64, self.bytes as i64);
        // SAFETY: the call takes no pointer, and this part of the file is this buffer's alone.
        unsafe { libc::fallocate(self.file.as_raw_fd(), punch, offset, bytes) };
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        // SAFETY: whoever uses the mapping holds the `Backing`.
        unsafe { libc::munmap(self.host as *mut _, self.bytes as usize) };
        self.release_arena_pages();
    }
}
