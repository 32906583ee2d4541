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

use kfd_sys::Mapping;
use memmap2::{Advice, MmapOptions, MmapRaw};
use nix::fcntl::{FallocateFlags, fallocate};

use super::relocation;
use crate::host::{self, Errno, PAGE, errno_of};

/// What fresh VRAM is filled with: as a pointer it faults, and as a number it is absurd.
const GARBAGE: u8 = 0xdb;

/// How much of a buffer's start gets it. More would make large buffers expensive.
const GARBAGE_BYTES: u64 = 2 << 20;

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
        host::ensure(bytes != 0, libc::EINVAL)?;
        let (holder, start) = dmabuf.get().map_or((&*self.file, offset), |dmabuf| (dmabuf, 0));
        let mapped = MmapOptions::new().offset(start).len(bytes as usize).map_raw(holder);
        let pages = mapped.map_err(errno_of)?;
        pages.advise(Advice::DontFork).map_err(errno_of)?;
        let (file, cpu_writable) = (self.file.clone(), AtomicBool::new(false));
        Ok(Arc::new(Backing { file, offset, dmabuf, pages, bytes, cpu_writable }))
    }
}

/// A buffer's pages, with the emulator's own mapping of them.
pub(crate) struct Backing {
    file: Arc<File>,
    offset: u64,
    /// Once there is one, it holds the pages, and the arena's are unused.
    dmabuf: OnceLock<File>,
    pages: MmapRaw,
    bytes: u64,
    cpu_writable: AtomicBool,
}

impl Backing {
    /// Where the emulator sees the pages.
    pub fn host(&self) -> Range<u64> {
        let start = self.pages.as_ptr() as u64;
        start..start + self.bytes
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
        unsafe { std::slice::from_raw_parts(self.pages.as_ptr().cast(), self.bytes as usize / 8) }
    }

    /// Whether the process has ever mapped the pages for writing.
    pub fn is_cpu_writable(&self) -> bool {
        self.cpu_writable.load(Relaxed)
    }

    /// Fills the start and the last page with what no program wrote.
    pub fn fill_with_garbage(&self) -> Result<(), Errno> {
        let garbage = vec![GARBAGE; self.bytes.min(64 << 10) as usize];
        let fill = |start: u64, bytes: u64| {
            let written = self.file.write_all_at(&garbage[..bytes as usize], self.offset + start);
            written.map_err(|_| libc::ENOMEM)
        };
        for start in (0..self.bytes.min(GARBAGE_BYTES)).step_by(garbage.len()) {
            fill(start, (self.bytes - start).min(garbage.len() as u64))?;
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
        // SAFETY: the caller makes and removes no mapping of the pages meanwhile.
        unsafe { relocation::relocate(&self.file, self.offset..self.offset + self.bytes, &file) }?;
        self.release_arena_pages();
        Ok(self.dmabuf.get_or_init(|| file))
    }

    fn release_arena_pages(&self) {
        let punch = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        // A failure only keeps memory that nothing reads again.
        _ = fallocate(&self.file, punch, self.offset as i64, self.bytes as i64);
    }
}

impl AsRef<[AtomicU64]> for Backing {
    fn as_ref(&self) -> &[AtomicU64] {
        self.words()
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        self.release_arena_pages();
    }
}
