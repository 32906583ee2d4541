//! The offsets at which a process maps things from the device files.

use crate::host::PAGE;
use crate::kernel::memory::Backing;

/// What the top two bits of an offset into `/dev/kfd` select. The next 16 are a `gpu_id`.
#[derive(Clone, Copy)]
pub(super) enum Window {
    Registers = 0,
    Events = 2,
    Doorbells = 3,
}

impl Window {
    pub fn offset(self, gpu_id: u32) -> u64 {
        (self as u64) << 62 | u64::from(gpu_id) << 46
    }

    pub fn of(offset: u64) -> Option<(Self, u32)> {
        let windows = [Self::Registers, Self::Events, Self::Doorbells];
        let window = windows.into_iter().find(|&window| window as u64 == offset >> 62)?;
        Some((window, (offset >> 46) as u32 & 0xffff))
    }
}

pub(super) const FIRST_BUFFER_OFFSET: u64 = 1 << 32;
const FIRST_USERPTR_OFFSET: u64 = 1 << 45;

/// Where a buffer appears in its render node.
pub(super) fn buffer_offset(backing: &Backing) -> u64 {
    FIRST_BUFFER_OFFSET + backing.offset()
}

/// A userptr has an offset too, at which the render node refuses to map it.
pub(super) fn userptr_offset(handle: u64) -> u64 {
    FIRST_USERPTR_OFFSET + u64::from(handle as u32) * PAGE
}

/// The handle that a userptr of this GPU's would have at `offset`.
pub(super) fn userptr_at(gpu_id: u32, offset: u64) -> Option<u64> {
    Some((u64::from(gpu_id) << 32) | (offset.checked_sub(FIRST_USERPTR_OFFSET)? / PAGE))
}
