//! What a process has said about a range of its shared virtual memory.

use kfd_sys::kfd::SvmFlags;

#[derive(Clone, Copy)]
pub(crate) struct Attributes {
    pub preferred: u32,
    pub prefetched: u32,
    pub flags: SvmFlags,
    pub granularity: u32,
    /// A bit for each GPU with `ACCESS`, and for each with `ACCESS_IN_PLACE`.
    pub access: u64,
    pub in_place: u64,
}

impl Attributes {
    pub fn is_visible_to(&self, gpu: usize) -> bool {
        (self.access | self.in_place) >> gpu & 1 != 0
    }

    /// Whether the range may hold a queue's save area (Q9).
    pub fn is_pinned_for(&self, gpu: usize) -> bool {
        self.is_visible_to(gpu) && self.flags.contains(SvmFlags::GPU_ALWAYS_MAPPED)
    }
}
