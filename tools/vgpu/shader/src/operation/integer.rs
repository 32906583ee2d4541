//! Integer and bitwise vector operations.

use super::lanes::{Choice, lanewise};
use super::vector::Operation;
use crate::bits::{field, join, signed_field};

pub(super) fn find(name: &str) -> Option<Operation> {
    let typed = match name.rsplit_once('_')? {
        (stem, "u16") => of_u16(stem),
        (stem, "i16") => of_i16(stem),
        (stem, "u32") => of_u32(stem),
        (stem, "i32") => of_i32(stem),
        _ => None,
    };
    typed.or_else(|| bitwise(name)).or_else(|| arithmetic(name)).or_else(|| bytewise(name))
}

/// The operations that exist for several integer types.
macro_rules! typed {
    ($name:ident, $type:ty) => {
        fn $name(stem: &str) -> Option<Operation> {
            type T = $type;
            Some(match stem {
                "add" => lanewise!(hot [context] |a: T, b: T| -> T {
                    if context.clamp { a.saturating_add(b) } else { a.wrapping_add(b) }
                }),
                "sub" => lanewise!(hot [context] |a: T, b: T| -> T {
                    if context.clamp { a.saturating_sub(b) } else { a.wrapping_sub(b) }
                }),
                "subrev" => lanewise!(hot [context] |a: T, b: T| -> T {
                    if context.clamp { b.saturating_sub(a) } else { b.wrapping_sub(a) }
                }),
                "min" => lanewise!(hot |a: T, b: T| -> T { a.min(b) }),
                "max" => lanewise!(hot |a: T, b: T| -> T { a.max(b) }),
                "min3" => lanewise!(|a: T, b: T, c: T| -> T { a.min(b).min(c) }),
                "max3" => lanewise!(|a: T, b: T, c: T| -> T { a.max(b).max(c) }),
                "med3" => lanewise!(|a: T, b: T, c: T| -> T { a.min(b).max(a.max(b).min(c)) }),
                _ => return None,
            })
        }
    };
}
typed!(of_u16, u16);
typed!(of_i16, i16);
typed!(of_u32, u32);
typed!(of_i32, i32);

fn bitwise(name: &str) -> Option<Operation> {
    Some(match name {
        "cndmask_b32" => {
            lanewise!(hot |a: u32, b: u32, choice: Choice| -> u32 { choice.between(a, b) })
        }
        "cndmask_b16" => {
            lanewise!(hot |a: u16, b: u16, choice: Choice| -> u16 { choice.between(a.into(), b.into()) as u16 })
        }
        "not_b32" => lanewise!(hot |a: u32| -> u32 { !a }),
        "and_b32" => lanewise!(hot |a: u32, b: u32| -> u32 { a & b }),
        "or_b32" => lanewise!(hot |a: u32, b: u32| -> u32 { a | b }),
        "xor_b32" => lanewise!(hot |a: u32, b: u32| -> u32 { a ^ b }),
        "xnor_b32" => lanewise!(|a: u32, b: u32| -> u32 { !(a ^ b) }),
        "not_b16" => lanewise!(|a: u16| -> u16 { !a }),
        "and_b16" => lanewise!(hot |a: u16, b: u16| -> u16 { a & b }),
        "or_b16" => lanewise!(hot |a: u16, b: u16| -> u16 { a | b }),
        "xor_b16" => lanewise!(|a: u16, b: u16| -> u16 { a ^ b }),
        "or3_b32" => lanewise!(hot |a: u32, b: u32, c: u32| -> u32 { a | b | c }),
        "xor3_b32" => lanewise!(hot |a: u32, b: u32, c: u32| -> u32 { a ^ b ^ c }),
        "bitop3_b16" => lanewise!([context] |a: u16, b: u16, c: u16| -> u16 {
            look_up(context.parameter, a.into(), b.into(), c.into()) as u16
        }),
        "bitop3_b32" => {
            lanewise!(hot [context] |a: u32, b: u32, c: u32| -> u32 { look_up(context.parameter, a, b, c) })
        }
        // One step of a linear-feedback shift register.
        "prng_b32" => lanewise!(|a: u32| -> u32 { super::narrow::next_random(a) }),
        "and_or_b32" => lanewise!(hot |a: u32, b: u32, c: u32| -> u32 { a & b | c }),
        "lshl_or_b32" => lanewise!(hot |a: u32, b: u32, c: u32| -> u32 { a.wrapping_shl(b) | c }),
        "lshlrev_b16" => lanewise!(hot |by: u16, a: u16| -> u16 { a.wrapping_shl(by.into()) }),
        "lshrrev_b16" => lanewise!(hot |by: u16, a: u16| -> u16 { a.wrapping_shr(by.into()) }),
        "ashrrev_i16" => lanewise!(hot |by: u16, a: i16| -> i16 { a.wrapping_shr(by.into()) }),
        "lshlrev_b32" => lanewise!(hot |by: u32, a: u32| -> u32 { a.wrapping_shl(by) }),
        "lshrrev_b32" => lanewise!(hot |by: u32, a: u32| -> u32 { a.wrapping_shr(by) }),
        "ashrrev_i32" => lanewise!(hot |by: u32, a: i32| -> i32 { a.wrapping_shr(by) }),
        "lshlrev_b64" => lanewise!(hot |by: u32, a: u64| -> u64 { a.wrapping_shl(by) }),
        "lshrrev_b64" => lanewise!(hot |by: u32, a: u64| -> u64 { a.wrapping_shr(by) }),
        "ashrrev_i64" => lanewise!(hot |by: u32, a: i64| -> i64 { a.wrapping_shr(by) }),
        "alignbit_b32" => {
            lanewise!(hot |a: u32, b: u32, by: u32| -> u32 { (join(b, a) >> (by & 31)) as u32 })
        }
        "alignbyte_b32" => {
            lanewise!(|a: u32, b: u32, by: u32| -> u32 { (join(b, a) >> ((by & 3) * 8)) as u32 })
        }
        "bfi_b32" => lanewise!(hot |mask: u32, a: u32, b: u32| -> u32 { mask & a | !mask & b }),
        "bfm_b32" => lanewise!(|width: u32, low: u32| -> u32 {
            (1u32.wrapping_shl(width) - 1).wrapping_shl(low)
        }),
        "bfe_u32" => lanewise!(hot |a: u32, low: u32, width: u32| -> u32 {
            a.wrapping_shr(low) & (1u32.wrapping_shl(width) - 1)
        }),
        "bfe_i32" => lanewise!(hot |a: i32, low: u32, width: u32| -> i32 {
            if width & 31 == 0 {
                0
            } else {
                signed_field(a.wrapping_shr(low) as u32, 0, width & 31)
            }
        }),
        "bfrev_b32" => lanewise!(|a: u32| -> u32 { a.reverse_bits() }),
        "clz_i32_u32" => {
            lanewise!(|a: u32| -> u32 { if a == 0 { u32::MAX } else { a.leading_zeros() } })
        }
        "ctz_i32_b32" => {
            lanewise!(|a: u32| -> u32 { if a == 0 { u32::MAX } else { a.trailing_zeros() } })
        }
        "cls_i32" => lanewise!(|a: i32| -> u32 {
            if a == a >> 31 { u32::MAX } else { (a ^ a >> 31).leading_zeros() }
        }),
        "bcnt_u32_b32" => lanewise!(|a: u32, b: u32| -> u32 { a.count_ones().wrapping_add(b) }),
        "mbcnt_lo_u32_b32" => lanewise!(hot [context] |a: u32, b: u32| -> u32 {
            (a & lanes_below(context.lane.into())).count_ones().wrapping_add(b)
        }),
        "mbcnt_hi_u32_b32" => lanewise!(hot [context] |a: u32, b: u32| -> u32 {
            (a & lanes_below(u32::from(context.lane).saturating_sub(32))).count_ones().wrapping_add(b)
        }),
        _ => return None,
    })
}

fn arithmetic(name: &str) -> Option<Operation> {
    Some(match name {
        "add_co_u32" => {
            lanewise!(hot [context] |a: u32, b: u32| -> (u32, bool) { add(a, b, false, context.clamp) })
        }
        "sub_co_u32" => {
            lanewise!(hot [context] |a: u32, b: u32| -> (u32, bool) { subtract(a, b, false, context.clamp) })
        }
        "subrev_co_u32" => {
            lanewise!(hot [context] |a: u32, b: u32| -> (u32, bool) { subtract(b, a, false, context.clamp) })
        }
        "add_co_ci_u32" => {
            lanewise!(hot [context] |a: u32, b: u32, carry: bool| -> (u32, bool) { add(a, b, carry, context.clamp) })
        }
        "sub_co_ci_u32" => {
            lanewise!(hot [context] |a: u32, b: u32, borrow: bool| -> (u32, bool) { subtract(a, b, borrow, context.clamp) })
        }
        "subrev_co_ci_u32" => {
            lanewise!(hot [context] |a: u32, b: u32, borrow: bool| -> (u32, bool) { subtract(b, a, borrow, context.clamp) })
        }
        "add3_u32" => {
            lanewise!(hot |a: u32, b: u32, c: u32| -> u32 { a.wrapping_add(b).wrapping_add(c) })
        }
        "xad_u32" => lanewise!(hot |a: u32, b: u32, c: u32| -> u32 { (a ^ b).wrapping_add(c) }),
        "lshl_add_u32" => {
            lanewise!(hot |a: u32, by: u32, c: u32| -> u32 { a.wrapping_shl(by).wrapping_add(c) })
        }
        "lshl_add_u64" => {
            lanewise!(hot |a: u64, by: u32, c: u64| -> u64 { (a << (by & 7)).wrapping_add(c) })
        }
        "add_lshl_u32" => {
            lanewise!(hot |a: u32, b: u32, by: u32| -> u32 { a.wrapping_add(b).wrapping_shl(by) })
        }
        "maxmin_u32" => lanewise!(|a: u32, b: u32, c: u32| -> u32 { a.max(b).min(c) }),
        "minmax_u32" => lanewise!(|a: u32, b: u32, c: u32| -> u32 { a.min(b).max(c) }),
        "maxmin_i32" => lanewise!(|a: i32, b: i32, c: i32| -> i32 { a.max(b).min(c) }),
        "minmax_i32" => lanewise!(|a: i32, b: i32, c: i32| -> i32 { a.min(b).max(c) }),
        "mul_lo_u16" => lanewise!(hot |a: u16, b: u16| -> u16 { a.wrapping_mul(b) }),
        "mul_lo_u32" => lanewise!(hot |a: u32, b: u32| -> u32 { a.wrapping_mul(b) }),
        "mul_hi_u32" => {
            lanewise!(hot |a: u32, b: u32| -> u32 { ((u64::from(a) * u64::from(b)) >> 32) as u32 })
        }
        "mul_hi_i32" => {
            lanewise!(hot |a: i32, b: i32| -> i32 { ((i64::from(a) * i64::from(b)) >> 32) as i32 })
        }
        "mul_u32_u24" => {
            lanewise!(hot [context] |a: u32, b: u32| -> u32 { to_u32(u24(a) * u24(b), context.clamp) })
        }
        "mul_i32_i24" => {
            lanewise!(hot [context] |a: u32, b: u32| -> i32 { to_i32(i24(a) * i24(b), context.clamp) })
        }
        "mul_hi_u32_u24" => lanewise!(|a: u32, b: u32| -> u32 { ((u24(a) * u24(b)) >> 32) as u32 }),
        "mul_hi_i32_i24" => lanewise!(|a: u32, b: u32| -> i32 { ((i24(a) * i24(b)) >> 32) as i32 }),
        "mad_u32_u24" => lanewise!(hot [context] |a: u32, b: u32, c: u32| -> u32 {
            to_u32(u24(a) * u24(b) + u64::from(c), context.clamp)
        }),
        "mad_i32_i24" => lanewise!(hot [context] |a: u32, b: u32, c: i32| -> i32 {
            to_i32(i24(a) * i24(b) + i64::from(c), context.clamp)
        }),
        "mad_u16" => lanewise!(hot [context] |a: u16, b: u16, c: u16| -> u16 {
            let sum = u32::from(a) * u32::from(b) + u32::from(c);
            (if context.clamp { sum.min(0xffff) } else { sum }) as u16
        }),
        "mad_i16" => lanewise!([context] |a: i16, b: i16, c: i16| -> i16 {
            let sum = i32::from(a) * i32::from(b) + i32::from(c);
            (if context.clamp { sum.clamp(-0x8000, 0x7fff) } else { sum }) as i16
        }),
        "mad_u32_u16" => lanewise!([context] |a: u16, b: u16, c: u32| -> u32 {
            to_u32(u64::from(a) * u64::from(b) + u64::from(c), context.clamp)
        }),
        "mad_i32_i16" => lanewise!([context] |a: i16, b: i16, c: i32| -> i32 {
            to_i32(i64::from(a) * i64::from(b) + i64::from(c), context.clamp)
        }),
        "mad_u64_u32" => lanewise!(hot [context] |a: u32, b: u32, c: u64| -> (u64, bool) {
            let sum = (u64::from(a) * u64::from(b)).wrapping_add(c);
            (if context.clamp && sum < c { u64::MAX } else { sum }, sum < c)
        }),
        // The flag is bit 64 of the 65-bit sum, which is its sign.
        "mad_i64_i32" => lanewise!(hot [context] |a: i32, b: i32, c: i64| -> (i64, bool) {
            let product = i64::from(a) * i64::from(b);
            let saturated = product.saturating_add(c);
            (if context.clamp { saturated } else { product.wrapping_add(c) }, saturated < 0)
        }),
        _ => return None,
    })
}

/// Operations on the bytes or halves of a register.
fn bytewise(name: &str) -> Option<Operation> {
    Some(match name {
        "perm_b32" => {
            lanewise!(hot |a: u32, b: u32, selectors: u32| -> u32 { permute(b, a, selectors) })
        }
        "lerp_u8" => lanewise!(|a: u32, b: u32, round: u32| -> u32 {
            let mean =
                |low| (field(a, low, 8) + field(b, low, 8) + field(round, low, 1)) >> 1 << low;
            mean(0) | mean(8) | mean(16) | mean(24)
        }),
        "sat_pk_u8_i16" => lanewise!(|a: u32| -> u16 {
            (signed_field(a, 0, 16).clamp(0, 255) | signed_field(a, 16, 16).clamp(0, 255) << 8)
                as u16
        }),
        "ashr_pk_i8_i32" => lanewise!(|a: i32, b: i32, by: u32| -> u16 {
            u16::from_le_bytes([a, b].map(|value| value.wrapping_shr(by).clamp(-128, 127) as u8))
        }),
        "ashr_pk_u8_i32" => lanewise!(|a: i32, b: i32, by: u32| -> u16 {
            u16::from_le_bytes([a, b].map(|value| value.wrapping_shr(by).clamp(0, 255) as u8))
        }),
        "sad_u8" => lanewise!([context] |a: u32, b: u32, c: u32| -> u32 {
            add(distance(a, b, false), c, false, context.clamp).0
        }),
        "msad_u8" => lanewise!([context] |a: u32, b: u32, c: u32| -> u32 {
            add(distance(a, b, true), c, false, context.clamp).0
        }),
        "sad_hi_u8" => lanewise!([context] |a: u32, b: u32, c: u32| -> u32 {
            add(distance(a, b, false) << 16, c, false, context.clamp).0
        }),
        "sad_u16" => lanewise!([context] |a: u32, b: u32, c: u32| -> u32 {
            add((a & 0xffff).abs_diff(b & 0xffff) + (a >> 16).abs_diff(b >> 16), c, false, context.clamp).0
        }),
        "sad_u32" => {
            lanewise!([context] |a: u32, b: u32, c: u32| -> u32 { add(a.abs_diff(b), c, false, context.clamp).0 })
        }
        "qsad_pk_u16_u8" => {
            lanewise!([context] |a: u64, b: u32, c: u64| -> u64 { sliding_distances(a, b, c, false, context.clamp) })
        }
        "mqsad_pk_u16_u8" => {
            lanewise!([context] |a: u64, b: u32, c: u64| -> u64 { sliding_distances(a, b, c, true, context.clamp) })
        }
        "mqsad_u32_u8" => lanewise!([context] |a: u64, b: u32, c: [u32; 4]| -> [u32; 4] {
            std::array::from_fn(|at| add(distance((a >> (8 * at)) as u32, b, true), c[at], false, context.clamp).0)
        }),
        _ => return None,
    })
}

#[inline(always)]
fn lanes_below(lane: u32) -> u32 {
    !u32::MAX.unbounded_shl(lane)
}

/// Each bit is the entry of `table` that the sources' bits number, with `a` as the most significant.
#[inline(always)]
fn look_up(table: u8, a: u32, b: u32, c: u32) -> u32 {
    let choose = |mask: u32, set: u32, clear: u32| mask & set | !mask & clear;
    let entry = |index: u8| u32::from(table >> index & 1).wrapping_neg();
    let pair = |index| choose(c, entry(index + 1), entry(index));
    choose(a, choose(b, pair(6), pair(4)), choose(b, pair(2), pair(0)))
}

#[inline(always)]
fn add(a: u32, b: u32, carry: bool, clamp: bool) -> (u32, bool) {
    let partial = a.wrapping_add(b);
    let sum = partial.wrapping_add(carry.into());
    let carry = (partial < a) | (sum < partial);
    (if clamp & carry { u32::MAX } else { sum }, carry)
}

#[inline(always)]
fn subtract(a: u32, b: u32, borrow: bool, clamp: bool) -> (u32, bool) {
    let difference = a.wrapping_sub(b).wrapping_sub(borrow.into());
    let borrow = (a < b) | (a == b) & borrow;
    (if clamp & borrow { 0 } else { difference }, borrow)
}

#[inline(always)]
fn u24(value: u32) -> u64 {
    field(value, 0, 24).into()
}

#[inline(always)]
fn i24(value: u32) -> i64 {
    signed_field(value, 0, 24).into()
}

#[inline(always)]
pub(super) fn to_u32(value: u64, clamp: bool) -> u32 {
    (if clamp { value.min(u32::MAX.into()) } else { value }) as u32
}

#[inline(always)]
pub(super) fn to_i32(value: i64, clamp: bool) -> i32 {
    (if clamp { value.clamp(i32::MIN.into(), i32::MAX.into()) } else { value }) as i32
}

/// Each selector numbers a byte of `low` and `high`, or the sign of one of their halves, or a constant.
#[inline(always)]
fn permute(low: u32, high: u32, selectors: u32) -> u32 {
    let byte = |at: u32| {
        let selector = field(selectors, at, 8);
        let copied = if selector & 4 == 0 { low } else { high } >> (selector % 4 * 8);
        let with_sign = if selector & 2 == 0 { low } else { high } << (!selector % 2 * 16);
        let constant = if selector == 12 { 0 } else { u32::MAX };
        let other = if selector < 12 { (with_sign as i32 >> 31) as u32 } else { constant };
        (if selector < 8 { copied } else { other } & 0xff) << at
    };
    byte(0) | byte(8) | byte(16) | byte(24)
}

/// The sum of the bytes' absolute differences. `masked` leaves out those where `reference` is zero.
#[inline(never)]
fn distance(a: u32, reference: u32, masked: bool) -> u32 {
    let pairs = a.to_le_bytes().into_iter().zip(reference.to_le_bytes());
    pairs
        .filter(|&(_, reference)| !masked || reference != 0)
        .map(|(a, b)| u32::from(a.abs_diff(b)))
        .sum()
}

#[inline(never)]
fn sliding_distances(bytes: u64, reference: u32, sums: u64, masked: bool, clamp: bool) -> u64 {
    (0..4).fold(0, |packed, at| {
        let sum = u64::from(distance((bytes >> (8 * at)) as u32, reference, masked))
            + (sums >> (16 * at) & 0xffff);
        packed | (if clamp { sum.min(0xffff) } else { sum & 0xffff }) << (16 * at)
    })
}
