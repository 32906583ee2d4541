//! The sizes of pages.

use std::ffi::c_int;
use std::sync::OnceLock;

/// The GPU's large page. Ranges this long are aligned to it, so that they can use such pages.
pub const HUGE_PAGE: usize = 2 << 20;

pub(super) const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// The host's page size.
pub fn page_size() -> usize {
    static SIZE: OnceLock<usize> = OnceLock::new();
    // SAFETY: sysconf has no preconditions.
    *SIZE.get_or_init(|| unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize)
}
