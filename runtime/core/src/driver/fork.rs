//! Tells a forked child from its parent without a system call, also after a raw `clone` (P3).

use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::{self, NonNull};
use std::sync::Arc;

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
// SAFETY: as above.
unsafe impl Sync for ForkMark {}

struct Page(usize);

impl ForkMark {
    pub fn new() -> Result<Self> {
        let failed = |call| Error::system(call, io::Error::last_os_error());
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping affects nothing else.
        let page = unsafe { libc::mmap(ptr::null_mut(), 1, protection, flags, -1, 0) };
        let page = NonNull::new(page)
            .filter(|_| page != libc::MAP_FAILED)
            .ok_or_else(|| failed("mmap"))?;
        let mark = Self { flag: page.cast(), _page: Arc::new(Page(page.as_ptr() as usize)) };
        // SAFETY: the page is ours and writable.
        if unsafe { libc::madvise(page.as_ptr(), 1, libc::MADV_WIPEONFORK) } != 0 {
            return Err(failed("madvise"));
        }
        // SAFETY: as above.
        unsafe { mark.flag.write(1) };
        Ok(mark)
    }

    #[inline]
    pub fn is_inherited(&self) -> bool {
        // SAFETY: the page stays mapped, in a child too. Volatile, since `fork` changes it.
        unsafe { self.flag.read_volatile() == 0 }
    }

    #[inline]
    pub fn check_owner(&self) -> Result<()> {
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
        unsafe { libc::munmap(self.0 as *mut _, 1) };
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
