//! Fields of registers and packets.

pub fn field(word: u32, lowest: u32, width: u32) -> u32 {
    word >> lowest & u32::MAX >> (32 - width)
}

pub fn bit(word: u32, place: u32) -> bool {
    field(word, place, 1) == 1
}

pub fn pair(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// The two words from `index` on, the low one first.
pub fn pair_at(words: &[u32], index: usize) -> u64 {
    pair(words[index], words[index + 1])
}
