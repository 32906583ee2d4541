//! Tells a forked child from its parent without a system call, also after a raw `clone` (P3).

use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::{io, ptr};

use crate::{Error, ErrorKind, Result};

/// A flag that is set, in a page that the kernel wipes in a child. Each process makes one, and never
/// frees it, so that objects can have it at hand.
#[derive(Clone, Copy)]
pub struct ForkMark(&'static AtomicBool);

impl ForkMark {
    pub fn of_this_process() -> Result<Self> {
        static LATEST: AtomicPtr<AtomicBool> = AtomicPtr::new(ptr::null_mut());
        // Acquire: the flag was set before it was published.
        // SAFETY: it is null, or a page that is never freed.
        let latest = unsafe { LATEST.load(Ordering::Acquire).as_ref() }.map(Self);
        if let Some(mark) = latest.filter(|it| !it.is_inherited()) {
            return Ok(mark);
        }
        // Threads that race here get a mark each, which does no harm.
        let mark = Self::new()?;
        LATEST.store(ptr::from_ref(mark.0).cast_mut(), Ordering::Release);
        Ok(mark)
    }

    fn new() -> Result<Self> {
        let failed = |call| Error::system(call, &io::Error::last_os_error());
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping affects nothing else.
        let page = unsafe { libc::mmap(ptr::null_mut(), 1, protection, flags, -1, 0) };
        if page == libc::MAP_FAILED {
            return Err(failed("mmap"));
        }
        // SAFETY: the page is ours.
        if unsafe { libc::madvise(page, 1, libc::MADV_WIPEONFORK) } != 0 {
            let error = failed("madvise");
            // SAFETY: as above, and nothing refers to it.
            unsafe { libc::munmap(page, 1) };
            return Err(error);
        }
        // SAFETY: the page is writable, and stays mapped, in a child too.
        let flag = unsafe { AtomicBool::from_ptr(page.cast()) };
        flag.store(true, Ordering::Relaxed);
        Ok(Self(flag))
    }

    #[inline]
    pub fn is_inherited(self) -> bool {
        // Relaxed: only `fork` changes it.
        !self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn check_owner(self) -> Result<()> {
        if self.is_inherited() { Err(refusal()) } else { Ok(()) }
    }
}

#[cold]
fn refusal() -> Error {
    let message = "this object belongs to the parent process; a forked child needs its own runtime";
    Error::new(ErrorKind::Forked, message)
}
