//! What happens to a vector operation's sources before it runs, and to its result afterwards.

use crate::bits::{field, join, ones, signed_field};
use crate::float::{Float, Half};
use crate::instruction::{Modifiers, Operand, Select, Source, Type, Unused, Vector};
use crate::mode::Mode;
use crate::operation::lanes::Lane;
use crate::operation::vector::{Denormals, Operation};
use crate::row::{LANES, Row, Rows};
use crate::vectors::{Vectors, with_wide_vectors};
use crate::wave::half_of;

/// The first bit and the width of a selected part.
#[inline(always)]
fn extent(select: Select) -> (u32, u32) {
    match select {
        Select::Byte(byte) => (8 * u32::from(byte), 8),
        Select::Word(word) => (16 * u32::from(word), 16),
        Select::Dword | Select::Words(..) => (0, 32),
    }
}

/// Copies a source to `rows`. The caller has made a constant of any that is the wave's state.
#[inline(always)]
pub(crate) fn gather(
    rows: &mut Rows,
    vgprs: &[Row],
    sgprs: &[u32; 256],
    source: &Source,
    half: usize,
) {
    let sgpr = |number: u8| sgprs[usize::from(number)];
    let value = match source.operand {
        Operand::Vgpr(first) => {
            let registers: &Rows = vgprs[first.into()..].first_chunk().expect("padded registers");
            rows[0] = registers[0];
            match source.ty.dwords() {
                1 => {}
                2 => rows[1] = registers[1],
                _ => *rows = *registers,
            }
            return;
        }
        Operand::Sgpr(number) => join(sgpr(number), sgpr(number.wrapping_add(1))),
        Operand::Constant { low, high, .. } => join(low, high),
        Operand::State(_) => unreachable!("the state is a constant by now"),
    };
    if source.ty == Type::Mask {
        rows[0] = Row::from_mask(half_of(value, half));
        return;
    }
    rows[0] = Row::splat(value as u32);
    if source.ty.dwords() > 1 {
        rows[1] = Row::splat((value >> 32) as u32);
    }
}

/// Selects, takes the absolute value, negates, and widens to the type that the operation `expects`.
#[inline(always)]
pub(crate) fn modify_source(rows: &mut Rows, source: &Source, expects: Type, vectors: Vectors) {
    let modifiers = source.modifiers;
    if modifiers == Modifiers::NONE {
        return;
    }
    let (low, width) = extent(modifiers.select);
    match modifiers.select {
        Select::Dword => {}
        Select::Word(register) if source.ty == Type::PackedF32 => {
            rows[0] = rows[usize::from(register)]
        }
        Select::Words(first, second) => rows[0].update(|value| {
            field(value, 16 * u32::from(first), 16) | field(value, 16 * u32::from(second), 16) << 16
        }),
        _ if modifiers.sign_extend => {
            rows[0].update(|value| signed_field(value, low, width) as u32)
        }
        _ => rows[0].update(|value| field(value, low, width)),
    }

    // The row that has the sign, its position, and that of a packed type's high element.
    let (row, sign, high_sign) = match source.ty {
        Type::Mask | Type::B128 => return,
        Type::B16 | Type::F16 | Type::Bf16 => (0, 1 << 15, 0),
        Type::PackedF16 | Type::PackedBf16 => (0, 1 << 15, 1 << 31),
        Type::B32 | Type::F32 | Type::PackedF32 => (0, 1 << 31, 0),
        Type::U64 | Type::I64 | Type::F64 => (1, 1 << 31, 0),
    };
    let cleared: u32 = if modifiers.abs { sign | high_sign } else { 0 };
    let flipped =
        if modifiers.neg { sign } else { 0 } | if modifiers.neg_high { high_sign } else { 0 };
    if cleared | flipped != 0 {
        rows[row].update(|value| value & !cleared ^ flipped);
    }

    if (source.ty, expects) == (Type::F16, Type::F32) {
        let singles = vectors.widen(&rows[0].low_halves());
        rows[0] = Row::from_fn(|lane| singles[lane].to_bits());
    }
}

#[inline(always)]
pub(super) fn flush_sources(sources: &mut [Rows], operation: &Operation, mode: Mode) {
    for (rows, &ty) in sources.iter_mut().zip(operation.sources) {
        let flushes = match operation.denormals {
            Denormals::ByMode => {
                ty.format().is_some_and(|format| !mode.keeps_denormal_inputs(format))
            }
            Denormals::Flushed => true,
            Denormals::Read => false,
        };
        if flushes {
            flush(rows, ty);
        }
    }
}

fn flush(rows: &mut Rows, ty: Type) {
    with_wide_vectors(
        rows,
        #[inline(always)]
        move |rows, _| match ty {
            Type::F16 => each(rows, Half::flushed),
            Type::F32 => each(rows, f32::flushed),
            Type::F64 => each(rows, f64::flushed),
            _ => {}
        },
    );
}

#[inline(always)]
fn each<F: Lane>(rows: &mut Rows, change: impl Fn(F) -> F) {
    for lane in 0..LANES {
        change(F::read(rows, lane)).write(rows, lane);
    }
}

/// Applies the output modifier, the clamp and the denormal mode to a floating-point result.
#[inline(never)]
pub(super) fn modify_result(rows: &mut Rows, vector: &Vector, mode: Mode) {
    let Some((ty, format)) = vector.operation.result.and_then(|ty| Some((ty, ty.format()?))) else {
        return;
    };
    let flushes =
        vector.operation.denormals == Denormals::Flushed || !mode.keeps_denormal_results(format);
    // The hardware ignores the output modifier in IEEE mode, and where results may be denormal.
    let power = if flushes && !mode.ieee() {
        [0, 1, 2, -1][usize::from(vector.output_modifier)]
    } else {
        0
    };
    let clamp = vector.clamps_float();
    if power != 0 || clamp {
        match ty {
            Type::F16 => scale_and_clamp::<Half>(rows, power, clamp, mode),
            Type::F32 => scale_and_clamp::<f32>(rows, power, clamp, mode),
            _ => scale_and_clamp::<f64>(rows, power, clamp, mode),
        }
    }
    if flushes {
        flush(rows, ty);
    }
}

fn scale_and_clamp<F: Float + Lane>(rows: &mut Rows, power: i32, clamp: bool, mode: Mode) {
    let (zero, one) = (F::with_bits(0), F::nearest(1.0));
    each(rows, |mut value: F| {
        if power != 0 {
            value = F::scaled(value.wide(), power, mode.rounding::<F>());
            value = if value.biased_exponent() == 0 { zero } else { value };
        }
        match value {
            _ if !clamp || value.nan() && !mode.clamps_nan() => value,
            _ if value.nan() || value.negative() => zero,
            _ if value.magnitude() > one.magnitude() => one,
            _ => value,
        }
    });
}

/// Moves a result to the selected part of its register. Returns the bits of the register that change.
#[inline(always)]
pub(crate) fn place_result(row: &mut Row, select: Select, unused: Unused) -> u32 {
    let (low, width) = extent(select);
    if unused == Unused::SignExtend {
        row.update(|value| (signed_field(value, 0, width) as u32) << low);
    } else {
        row.update(|value| field(value, 0, width) << low);
    }
    if unused == Unused::Preserve { (ones(width) << low) as u32 } else { u32::MAX }
}
