//! The process's own pages as a buffer (M7).

use std::ops::Range;

use crate::host::{self, Errno, ensure};
use crate::kernel::memory::{Gpu, Pages, cpu_mappings};
use crate::kernel::state::process::Process;
use crate::kernel::system::System;
use crate::range_map::overlap;
use crate::report::objection;

/// No userptr is this long (M10).
const LIMIT: u64 = 512 << 30;

pub(super) fn pages(
    system: &System,
    process: &Process,
    gpu: &Gpu,
    start: u64,
    bytes: u64,
) -> Result<Pages, Errno> {
    ensure(start != 0, libc::EINVAL)?;
    ensure(bytes < LIMIT, libc::ENOMEM)?;
    let first = host::page_floor(start);
    let range = first..first.checked_add(bytes).ok_or(libc::EFAULT)?;
    ensure(host::is_reserved(&range) && !process.device_mappings.overlaps(&range), libc::EFAULT)?;
    // The kernel faults in every page for writing, which here would make large buffers expensive.
    let ends = [first, range.end - 1];
    let ends_exist = ends.iter().all(|&at| host::is_accessible(&(at..at + 1), true));
    // Reading the list of mappings takes longer with each, and small buffers come in thousands.
    let is_whole = || bytes <= 16 * host::PAGE && host::is_accessible(&range, true);
    if !ends_exist || !system.options().fast && !is_whole() {
        check_rights(&range)?;
    }
    ensure(ends_exist, libc::EFAULT)?;
    if start != first {
        system.stop(gpu, objection!("M7", "the userptr {start:#x} does not start on a page"));
    }
    Ok(Pages::Process(first))
}

/// The first mapping that lacks a right decides. Without `/proc`, only a range's ends are checked.
fn check_rights(range: &Range<u64>) -> Result<(), Errno> {
    let mappings = cpu_mappings::list().unwrap_or_default();
    mappings.iter().filter(|it| overlap(&it.addresses, range)).try_for_each(|mapping| {
        ensure(mapping.protection & libc::PROT_READ != 0, libc::EFAULT)?;
        ensure(mapping.protection & libc::PROT_WRITE != 0, libc::EPERM)
    })
}
