//! The versions of the kernel driver that are imitated.

use std::fmt;

/// A version of the kernel driver's interface. The default is the newest that is emulated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum KfdVersion {
    /// Linux 6.1: no event ages, no `RUNTIME_ENABLE`, no checks of a queue's buffers.
    V1_11 = 11,
    /// Linux 6.12.
    V1_17 = 17,
    /// Linux 7.3.
    #[default]
    V1_23 = 23,
}

impl KfdVersion {
    /// Every version, oldest first.
    pub const ALL: &[Self] = &[Self::V1_11, Self::V1_17, Self::V1_23];

    pub(crate) fn minor(self) -> u32 {
        self as u32
    }

    /// `gpuvm_base` (V1).
    pub(crate) fn lowest_address(self) -> u64 {
        if self == Self::V1_11 { 16 << 10 } else { 64 << 10 }
    }

    /// The bytes at the bottom and at the top of the page table that a render node keeps for itself.
    pub(crate) fn reserved_by_render_node(self) -> [u64; 2] {
        if self == Self::V1_11 { [2 << 20; 2] } else { [64 << 10, (4 << 20) + (64 << 10)] }
    }
}

impl fmt::Display for KfdVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor())
    }
}
