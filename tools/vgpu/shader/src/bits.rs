//! Bit fields and lane masks.

/// The `width` bits of `word` that start at bit `low`.
#[inline]
pub(crate) const fn field(word: u32, low: u32, width: u32) -> u32 {
    (word >> low) & (u32::MAX >> (32 - width))
}

/// The same, sign-extended.
#[inline]
pub(crate) const fn signed_field(word: u32, low: u32, width: u32) -> i32 {
    (word << (32 - low - width)) as i32 >> (32 - width)
}

#[inline]
pub(crate) const fn bit(word: u32, position: u32) -> bool {
    word >> position & 1 != 0
}

#[inline]
pub(crate) const fn join(low: u32, high: u32) -> u64 {
    low as u64 | (high as u64) << 32
}

/// A value whose lowest `count` bits are set.
#[inline]
pub(crate) const fn ones(count: u32) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// The positions of the set bits, lowest first.
#[inline]
pub(crate) fn set_bits(mask: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut mask = mask.into();
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}
