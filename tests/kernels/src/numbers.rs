//! Random inputs that favour the values at which arithmetic goes wrong.

use fastrand::Rng;
use half::f16;

/// Any 64 bits: often small, or next to a power of two, or the negative of one of those.
pub fn integer(rng: &mut Rng) -> u64 {
    let magnitude = match rng.u8(..8) {
        0 => rng.u64(..4),
        1 => (1u64 << [7, 8, 15, 16, 31, 32, 63][rng.usize(..7)]) - rng.u64(..2),
        2 | 3 => rng.u64(..) >> rng.u32(..64),
        _ => rng.u64(..),
    };
    if rng.u8(..4) == 0 { magnitude.wrapping_neg() } else { magnitude }
}

/// Defines a function that draws a float: mostly of ordinary size, but also ties, zeros, infinities,
/// subnormals and quiet NaNs. Signalling NaNs are left out, as C does not define them.
macro_rules! draw_float {
    ($name:ident, $float:ty, $from_f64:expr) => {
        /// Any value of the type but a signalling NaN.
        pub fn $name(rng: &mut Rng) -> $float {
            let special = [
                0.0,
                1.0,
                f64::INFINITY,
                f64::NAN,
                <$float>::MAX.into(),
                <$float>::MIN_POSITIVE.into(),
            ];
            let magnitude = match rng.u8(..16) {
                0 => special[rng.usize(..special.len())],
                1 => f64::from(<$float>::MIN_POSITIVE) * rng.f64(),
                2 | 3 => f64::from(rng.u8(..40)) / 2.0,
                4 | 5 => f64::from(<$float>::from_bits(rng.u64(..) as _)),
                6 => rng.f64() * (1u64 << rng.u32(..64)) as f64,
                _ => rng.f64() * (1 << rng.u32(..12)) as f64 / 8.0,
            };
            let magnitude = if magnitude.is_nan() { f64::NAN } else { magnitude };
            $from_f64(if rng.bool() { magnitude } else { -magnitude })
        }
    };
}

draw_float!(float16, f16, f16::from_f64);
draw_float!(float32, f32, |x| x as f32);
draw_float!(float64, f64, |x| x);
