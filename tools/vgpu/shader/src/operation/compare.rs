//! Vector comparisons. One loop for each type serves every condition, and the commonest have their own.

use super::lanes::{Flag, Lane, lanewise};
use super::vector::{Denormals, Form, Operation};
use crate::bits::bit;
use crate::float::{Float, Half};

const LESS: u8 = 1;
const EQUAL: u8 = 2;
const GREATER: u8 = 4;
const UNORDERED: u8 = 8;

/// Each condition's position is the set of relations for which it holds.
const CONDITIONS: [&str; 16] = [
    "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt",
    "t",
];

pub(super) fn find(name: &str) -> Option<Operation> {
    let (form, rest) = match name.split_once('_')? {
        ("cmp", rest) => (Form::Plain, rest),
        ("cmpx", rest) => (Form::CompareToExec, rest),
        _ => return None,
    };
    let operation = match rest.split_once('_')? {
        ("class", ty) => classify(ty)?.with_denormals(Denormals::Read),
        (condition, ty) => {
            let condition = if condition == "ne" { "lg" } else { condition };
            let relations = CONDITIONS.iter().position(|&known| known == condition)? as u8;
            let common = match ty {
                "u32" => of_words::<u32>(condition),
                "i32" => of_words::<i32>(condition),
                _ => None,
            };
            Operation { parameter: relations, ..common.or_else(|| relate(ty))? }
        }
    };
    Some(operation.with_form(form))
}

fn of_words<T: Lane + Ord>(condition: &str) -> Option<Operation> {
    Some(match condition {
        "lt" => lanewise!(hot |a: T, b: T| -> Flag { Flag(a < b) }),
        "eq" => lanewise!(hot |a: T, b: T| -> Flag { Flag(a == b) }),
        "le" => lanewise!(hot |a: T, b: T| -> Flag { Flag(a <= b) }),
        "gt" => lanewise!(hot |a: T, b: T| -> Flag { Flag(a > b) }),
        "lg" => lanewise!(hot |a: T, b: T| -> Flag { Flag(a != b) }),
        "ge" => lanewise!(hot |a: T, b: T| -> Flag { Flag(a >= b) }),
        _ => return None,
    })
}

fn relate(ty: &str) -> Option<Operation> {
    fn rare<T: Lane + PartialOrd>() -> Operation {
        lanewise!([context] |a: T, b: T| -> Flag { holds(a, b, context.parameter) })
    }
    fn ordered<T: Lane + PartialOrd>() -> Operation {
        lanewise!(hot [context] |a: T, b: T| -> Flag { holds(a, b, context.parameter) })
    }
    Some(match ty {
        "u16" => rare::<u16>(),
        "i16" => rare::<i16>(),
        "u32" => rare::<u32>(),
        "i32" => rare::<i32>(),
        "u64" => ordered::<u64>(),
        "i64" => ordered::<i64>(),
        "f16" => {
            lanewise!([context] |a: Half, b: Half| -> Flag { holds(a.wide(), b.wide(), context.parameter) })
        }
        "f32" => ordered::<f32>(),
        "f64" => ordered::<f64>(),
        _ => return None,
    })
}

#[inline(always)]
fn holds<T: PartialOrd>(a: T, b: T, relations: u8) -> Flag {
    let (less, equal, greater) = (a < b, a == b, a > b);
    let wanted = |relation| relations & relation != 0;
    let unordered = !(less | equal | greater);
    Flag(
        less & wanted(LESS)
            | equal & wanted(EQUAL)
            | greater & wanted(GREATER)
            | unordered & wanted(UNORDERED),
    )
}

fn classify(ty: &str) -> Option<Operation> {
    Some(match ty {
        "f16" => lanewise!(|a: Half, classes: u16| -> Flag { Flag(bit(classes.into(), class(a))) }),
        "f32" => lanewise!(|a: f32, classes: u32| -> Flag { Flag(bit(classes, class(a))) }),
        "f64" => lanewise!(|a: f64, classes: u32| -> Flag { Flag(bit(classes, class(a))) }),
        _ => return None,
    })
}

/// Signalling NaN, quiet NaN, then from negative infinity up to positive infinity.
fn class<F: Float>(value: F) -> u32 {
    if value.nan() {
        return u32::from(!value.signalling());
    }
    let size = u32::from(value.magnitude() != 0)
        + u32::from(value.biased_exponent() != 0)
        + u32::from(value.magnitude() == F::FORMAT.infinity());
    if value.negative() { 5 - size } else { 6 + size }
}
