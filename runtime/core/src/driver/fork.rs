//! Tells a forked child from its parent without a system call, also after a raw `clone` (P3).

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::num::NonZero;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use nix::sys::mman::{MapFlags, MmapAdvise, ProtFlags, madvise, mmap_anonymous, munmap};

use crate::error::{Error, ErrorKind, Result};

/// A page that holds 1, and that the kernel wipes in a child. Clones share the page.
#[derive(Clone)]
pub struct ForkMark {
    /// The page's address again, since nearly every call reads it.
    flag: NonNull<u8>,
    _page: Arc<Page>,
}

// SAFETY: the page is written once, before it is shared.
unsafe impl Send for ForkMark {}
// SAFETY: threads that share it only read the page.
unsafe impl Sync for ForkMark {}

struct Page(NonNull<c_void>);

// SAFETY: any thread may unmap it.
unsafe impl Send for Page {}
// SAFETY: nothing can be done with a shared one.
unsafe impl Sync for Page {}

impl ForkMark {
    pub(crate) fn new() -> Result<Self> {
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: a new anonymous mapping affects nothing else.
        let page = unsafe {
            mmap_anonymous(None, NonZero::<usize>::MIN, protection, MapFlags::MAP_PRIVATE)
        }
        .map_err(|cause| Error::system("mmap", cause))?;
        let mark = Self { flag: page.cast(), _page: Arc::new(Page(page)) };
        // SAFETY: the advice changes only a child's copy of the page.
        unsafe { madvise(page, 1, MmapAdvise::MADV_WIPEONFORK) }
            .map_err(|cause| Error::system("madvise", cause))?;
        // SAFETY: the page is writable, and not yet shared.
        unsafe { mark.flag.write(1) };
        Ok(mark)
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        // SAFETY: the page stays mapped, in a child too. Volatile, since `fork` changes it.
        unsafe { self.flag.read_volatile() == 0 }
    }

    #[inline]
    pub(crate) fn check_owner(&self) -> Result<()> {
        if self.is_inherited() { Err(refusal()) } else { Ok(()) }
    }
}

#[cold]
fn refusal() -> Error {
    let message = "this object belongs to the parent process; a forked child needs its own runtime";
    Error::new(ErrorKind::Forked, message)
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: this owns the page.
        _ = unsafe { munmap(self.0, 1) };
    }
}

/// A value that a forked child must not drop. Its locks may be held by threads that the child lacks,
/// and its driver objects are the parent's.
pub struct ParentOnly<T> {
    value: ManuallyDrop<T>,
    mark: ForkMark,
}

impl<T> ParentOnly<T> {
    pub fn new(mark: ForkMark, value: T) -> Self {
        Self { value: ManuallyDrop::new(value), mark }
    }
}

impl<T> Deref for ParentOnly<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for ParentOnly<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

impl<T> Drop for ParentOnly<T> {
    fn drop(&mut self) {
        if !self.mark.is_inherited() {
            // SAFETY: the field is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) };
        }
    }
}
