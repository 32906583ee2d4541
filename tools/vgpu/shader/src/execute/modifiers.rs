//! What happens to a vector operation's sources before it runs, and to its result afterwards.

use crate::bits::{field, ones, signed_field};
use crate::float::{Float, Half};
use crate::instruction::{Select, Source, Type, Unused, Vector};
use crate::mode::Mode;
use crate::operation::lanes::{Alu, Lane};
use crate::operation::vector::{Denormals, Operation};
use crate::row::{LANES, Row, Rows};

/// The first bit and the width of a selected part.
fn extent(select: Select) -> (u32, u32) {
    match select {
        Select::Byte(byte) => (8 * u32::from(byte), 8),
        Select::Word(word) => (16 * u32::from(word), 16),
        Select::Dword | Select::Words(..) => (0, 32),
    }
}

/// Selects, takes the absolute value, negates, and widens to the type that the operation `expects`.
#[inline(never)]
pub(super) fn modify_source(rows: &mut Rows, source: &Source, expects: Type) {
    let modifiers = source.modifiers;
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
    rows[row].update(|value| value & !cleared ^ flipped);

    if (source.ty, expects) == (Type::F16, Type::F32) {
        rows[0].update(|value| Half(value as u16).single().to_bits());
    }
}

#[inline(never)]
pub(super) fn flush_sources(alu: &mut Alu, operation: &Operation, mode: Mode) {
    for (rows, &ty) in alu.sources.iter_mut().zip(operation.sources) {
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
    match ty {
        Type::F16 => each(rows, Half::flushed),
        Type::F32 => each(rows, f32::flushed),
        Type::F64 => each(rows, f64::flushed),
        _ => {}
    }
}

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
#[inline(never)]
pub(super) fn place_result(row: &mut Row, select: Select, unused: Unused) -> u32 {
    let (low, width) = extent(select);
    if unused == Unused::SignExtend {
        row.update(|value| (signed_field(value, 0, width) as u32) << low);
    } else {
        row.update(|value| field(value, 0, width) << low);
    }
    if unused == Unused::Preserve { (ones(width) << low) as u32 } else { u32::MAX }
}
