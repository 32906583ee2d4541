//! The fields of a packet's words.

/// The `width` bits of `word` from bit `low` on.
pub(super) fn field(word: u32, low: u32, width: u32) -> u32 {
    word >> low & ((1 << width) - 1)
}

/// A 64-bit value that a packet holds as two words.
pub(super) fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}
