//! Addresses that must not be mixed up.
//!
//! What the core allocates has one address for the CPU and every GPU, and that is a plain `u64`.
//! The program's own memory is different: once it is pinned, the GPUs reach it at a second address.
//! Code that may meet such memory says which of the two it means.

use std::ops::Add;

/// Where the CPU finds some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct HostAddress(pub u64);

/// Where a GPU finds some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GpuAddress(pub u64);

/// The address of a signal's `amd_signal_t`, by which packets and C clients name the signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SignalHandle(pub u64);

impl HostAddress {
    #[inline]
    pub(crate) fn as_ptr(self) -> *mut u8 {
        self.0 as *mut u8
    }

    /// The GPUs' address of memory that they reach in place.
    #[inline]
    pub(crate) fn in_place(self) -> GpuAddress {
        GpuAddress(self.0)
    }
}

impl Add<u64> for HostAddress {
    type Output = Self;

    #[inline]
    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}

impl Add<u64> for GpuAddress {
    type Output = Self;

    #[inline]
    fn add(self, bytes: u64) -> Self {
        Self(self.0 + bytes)
    }
}
