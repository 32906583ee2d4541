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
}

impl fmt::Display for KfdVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.minor())
    }
}
