//! Request numbers.

use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The argument of exactly one ioctl.
pub trait Ioctl: FromBytes + IntoBytes + Immutable {
    /// The header's name for the call, without its prefix.
    const NAME: &'static str;
    /// The whole request word.
    const REQUEST: u32;
    /// The low byte of the request, by which the kernel dispatches (P6).
    const NUMBER: u8 = Self::REQUEST as u8;
}

pub(crate) const fn read<T>(kind: u8, number: u8) -> u32 {
    libc::_IOR::<T>(kind as u32, number as u32) as u32
}

pub(crate) const fn write<T>(kind: u8, number: u8) -> u32 {
    libc::_IOW::<T>(kind as u32, number as u32) as u32
}

pub(crate) const fn read_write<T>(kind: u8, number: u8) -> u32 {
    libc::_IOWR::<T>(kind as u32, number as u32) as u32
}
