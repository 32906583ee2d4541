//! The host's side of `suite/table.h`.

use anyhow::{Context as _, Result};
use fastrand::Rng;
use half::f16;
use hsa::Launch;

use super::{Context, compare};
use crate::gpu::{buffer, value};

/// Two full work-groups and a partial one.
const ITEMS: usize = 150;

/// What a cell holds until the kernel writes it.
pub const UNWRITTEN: u64 = 0xdead_beef_dead_beef;

/// Builds a row as `EMIT` does, converting each result to 64 bits.
macro_rules! row {
    ($($result:expr),+ $(,)?) => { vec![$($crate::suite::table::Emit::emit($result)),+] };
}
pub(super) use row;

pub trait Emit {
    fn emit(self) -> u64;
}

macro_rules! emit {
    ($($number:ty),+ => |$x:ident| $bits:expr) => {
        $(impl Emit for $number {
            fn emit(self) -> u64 {
                let $x = self;
                $bits
            }
        })+
    };
}

emit!(bool, u8, u16, u32 => |x| x.into());
emit!(i8, i16, i32, i64 => |x| x as u64);
emit!(u64 => |x| x);
emit!(f16, f32, f64 => |x| if x.is_nan() { u64::MAX } else { x.to_bits().emit() });

/// Packs conditions into bits, the first lowest.
pub fn bits<const N: usize>(conditions: [bool; N]) -> u64 {
    conditions.iter().rfold(0, |bits, &condition| bits << 1 | u64::from(condition))
}

impl Context<'_> {
    /// Runs a table kernel on pairs from `pair`, and compares each row with that of `host`.
    pub fn table(
        &mut self,
        kernel: &str,
        pair: fn(&mut Rng) -> [u64; 2],
        host: fn(u64, u64) -> Vec<u64>,
    ) -> Result<()> {
        let mut pairs = self.draw(ITEMS, pair);
        let length = host(pairs[0][0], pairs[0][1]).len();
        // The cells after the last row show whether lanes outside the grid ran.
        let mut rows = vec![UNWRITTEN; (ITEMS + 1) * length];
        self.program.run(
            kernel,
            Launch::new(ITEMS as u32, 64),
            [buffer(&mut pairs), buffer(&mut rows), value(length as u32)],
        )?;
        for (&[a, b], row) in pairs.iter().zip(rows.chunks(length)) {
            compare(row, host(a, b)).with_context(|| format!("with a = {a:#x}, b = {b:#x}"))?;
        }
        compare(&rows[ITEMS * length..], vec![UNWRITTEN; length]).context("past the grid")
    }
}

pub fn integer_pair(rng: &mut Rng) -> [u64; 2] {
    [crate::numbers::integer(rng), crate::numbers::integer(rng)]
}
