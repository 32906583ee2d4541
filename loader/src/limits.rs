//! Sizes and counts past which a file is refused before any memory is spent on it. A release may raise them.

use crate::{Error, Result};

/// The largest code object, in bytes.
pub const OBJECT_SIZE: u64 = 4 << 30;

/// The largest loaded image, zero-initialised variables included, in bytes.
pub const IMAGE_SIZE: u64 = 16 << 30;

/// The strictest alignment that a segment may ask for, in bytes.
pub const IMAGE_ALIGNMENT: u64 = 2 << 20;

/// The largest size of a compressed bundle once unpacked, in bytes.
pub const DECOMPRESSED_SIZE: u64 = 4 << 30;

/// How many times its own size the compressed bundles of one file may unpack to, beyond
/// [`UNPACKING_BASE`].
pub const UNPACKING_RATIO: u64 = 1024;

/// What the compressed bundles of a file may unpack to however small it is, in bytes.
pub const UNPACKING_BASE: u64 = 256 << 20;

/// The most entries in a bundle. It has one for each target.
pub const BUNDLE_ENTRIES: u64 = 1024;

/// The longest id of a bundle's entry, in bytes.
pub const ENTRY_ID_SIZE: u64 = 256;

/// How many bytes the initialised part of an image may have beyond the size of its file. They come
/// from gaps between segments, and from segments that share bytes of the file.
pub const IMAGE_PADDING: u64 = 64 << 20;

/// The most dynamic symbols in a code object.
pub const SYMBOLS: u64 = 1 << 20;

/// The longest name of a symbol, and the longest string in metadata, in bytes.
pub const NAME_SIZE: u64 = 1 << 20;

/// The most bytes in the names of all symbols together, and in all strings of the metadata.
pub const TEXT_SIZE: u64 = 128 << 20;

/// The most metadata notes in a code object, and the most kernels or `printf` formats in them.
pub const METADATA_ITEMS: u64 = 1 << 18;

/// The most arguments that the kernels of a code object have together.
pub const ARGUMENTS: u64 = 1 << 21;

/// The most metadata for one kernel, in bytes.
pub const KERNEL_METADATA_SIZE: u64 = 4 << 20;

/// The deepest nesting of maps and arrays in metadata. Compilers use five levels.
pub const METADATA_NESTING: u64 = 32;

/// How many times the names of all symbols together may exceed the string table that holds them.
/// Names may share bytes, so without this bound the time to read them could grow quadratically.
pub const NAME_SHARING: u64 = 16;

#[inline]
pub(crate) fn check(what: &'static str, value: u64, limit: u64) -> Result<()> {
    if value > limit { Err(Error::Limit { what, value, limit }) } else { Ok(()) }
}

/// A quantity that grows as a file is read, and its limit.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tally {
    what: &'static str,
    value: u64,
    limit: u64,
}

impl Tally {
    pub fn new(what: &'static str, limit: u64) -> Self {
        Self { what, value: 0, limit }
    }

    #[inline]
    pub fn add(&mut self, amount: u64) -> Result<()> {
        self.value = self.value.saturating_add(amount);
        check(self.what, self.value, self.limit)
    }
}
