//! The sizes of pages.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::OnceLock;

use nix::unistd::SysconfVar;

use crate::machine::topology::host;

/// The GPU's large page. Ranges this long are aligned to it, so that they can use such pages.
pub const HUGE_PAGE: usize = 2 << 20;

/// The host's page size.
pub fn page_size() -> usize {
    static SIZE: OnceLock<usize> = OnceLock::new();
    *SIZE.get_or_init(|| host::count(SysconfVar::PAGE_SIZE) as usize)
}

/// The start of a mapping, as the system calls take it.
pub(super) fn start_of(address: usize) -> NonNull<c_void> {
    NonNull::new(address as *mut c_void).expect("nothing is mapped at address 0")
}
