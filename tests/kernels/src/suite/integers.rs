//! Checks of `suite/integers.h`.

use anyhow::Result;
use hsa::Launch;

use super::table::{UNWRITTEN, bits, integer_pair, row};
use super::{Context, checks, compare};
use crate::gpu::{buffer, value};

checks![integers_8, integers_16, integers_32, integers_64, mixed_widths, scalar_unit];

macro_rules! integer_table {
    ($kernel:ident, $host:ident, $unsigned:ty, $signed:ty) => {
        fn $kernel(context: &mut Context<'_>) -> Result<()> {
            context.table(stringify!($kernel), integer_pair, $host)
        }

        fn $host(a: u64, b: u64) -> Vec<u64> {
            let (x, y, p, q) = (a as $unsigned, b as $unsigned, a as $signed, b as $signed);
            let shift = b as u32 % <$unsigned>::BITS;
            let divides = q != 0 && q != -1;
            row![
                x.wrapping_add(y),
                x.wrapping_sub(y),
                x.wrapping_mul(y),
                x.checked_div(y).unwrap_or(0),
                x.checked_rem(y).unwrap_or(0),
                if divides { p / q } else { 0 },
                if divides { p % q } else { 0 },
                x / 7,
                p % 10,
                x << shift,
                x >> shift,
                p >> shift,
                x.rotate_left(shift),
                (x & !y) ^ (x >> 3 | y),
                x.min(y),
                p.max(q),
                p.clamp(-100, 100),
                bits([x < y, p < q, x == y, p >= 0]),
                x.count_ones(),
                x.leading_zeros(),
                x.trailing_zeros(),
                x.reverse_bits(),
                x.saturating_add(y),
                p.checked_sub(q).is_none(),
                x.checked_mul(y).is_none(),
                p.checked_mul(q).is_none(),
            ]
        }
    };
}

integer_table!(integers_8, row_8, u8, i8);
integer_table!(integers_16, row_16, u16, i16);
integer_table!(integers_32, row_32, u32, i32);
integer_table!(integers_64, row_64, u64, i64);

fn mixed_widths(context: &mut Context<'_>) -> Result<()> {
    context.table("mixed_widths", integer_pair, |a, b| {
        let (x, y) = (a as u32, b as u32);
        row![
            (u64::from(x) * u64::from(y)).wrapping_add(a),
            i64::from(x as i32) * i64::from(y as i32),
            ((u128::from(a) * u128::from(b)) >> 64) as u64,
            ((i128::from(a as i64) * i128::from(b as i64)) >> 64) as u64,
            (x & 0xff_ffff).wrapping_mul(y & 0xff_ffff),
            i32::from((a >> 8) as i8) * i32::from((b >> 16) as i16) + i32::from((a >> 24) as u8),
            a.swap_bytes(),
            (b as u16).swap_bytes(),
            a as i16 >> 5,
            x & 0xffff_0000 | (y & 0x7ff) << 5 | x.wrapping_add(1) & 31,
        ]
    })
}

fn scalar_unit(context: &mut Context<'_>) -> Result<()> {
    context.draw(24, integer_pair).into_iter().try_for_each(|[a, b]| {
        let host = [row_16(a, b), row_32(a, b), row_64(a, b)].concat();
        let mut row = vec![UNWRITTEN; host.len()];
        context.program.run(
            "scalar_unit",
            Launch::new(1, 1),
            [value(a), value(b), buffer(&mut row)],
        )?;
        compare(&row, host).map_err(|error| error.context(format!("with a = {a:#x}, b = {b:#x}")))
    })
}
