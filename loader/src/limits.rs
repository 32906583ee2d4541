//! Sizes past which a file is refused before any memory is spent on it. A release may raise them.

use crate::{Error, Result};

/// The largest code object, in bytes.
pub const OBJECT_SIZE: u64 = 4 << 30;

/// The largest loaded image, zero-initialised variables included, in bytes.
pub const IMAGE_SIZE: u64 = 16 << 30;

/// The strictest alignment that a segment may ask for, in bytes.
pub const IMAGE_ALIGNMENT: u64 = 2 << 20;

/// The largest size of a compressed bundle once unpacked, in bytes.
pub const DECOMPRESSED_SIZE: u64 = 4 << 30;

/// The deepest nesting of maps and arrays in metadata. Compilers use five levels.
pub const METADATA_NESTING: u64 = 32;

/// How many times the names of all symbols together may exceed the string table that holds them.
/// Names may share bytes, so without this bound the time to read them could grow quadratically.
pub const NAME_SHARING: u64 = 16;

pub(crate) fn check(what: &'static str, value: u64, limit: u64) -> Result<()> {
    if value > limit { Err(Error::Limit { what, value, limit }) } else { Ok(()) }
}
