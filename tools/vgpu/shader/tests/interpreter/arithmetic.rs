//! Rounding against `rustc_apfloat`, and compiled division against the host, on seeded operands.

use fastrand::Rng;
use hsa_vgpu_shader::{Dispatch, Status};
use rustc_apfloat::ieee::{Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::machine::{Machine, machines};

const ITEMS: u32 = 256;
/// In the order of the mode register's encoding.
const ROUNDINGS: [Round; 4] =
    [Round::NearestTiesToEven, Round::TowardPositive, Round::TowardNegative, Round::TowardZero];

/// Favours the ends of the exponent range, and fractions with long runs, where rounding is hardest.
fn operand<F: Float>(random: &mut Rng) -> u64 {
    let fraction_bits = F::PRECISION as u32 - 1;
    let top = 2 * F::MAX_EXP as u64 + 1;
    let near = random.u64(0..4);
    let exponent = [
        0,
        near,
        top - near,
        top / 2 + near,
        top / 2 - near,
        random.u64(0..=top),
        random.u64(0..=top),
    ];
    let bits = random.u64(..);
    let fraction = [
        0,
        bits,
        bits,
        bits << random.u32(0..fraction_bits),
        !(bits >> random.u32(12..64)),
        bits >> random.u32(12..64),
    ];
    u64::from(random.bool()) << (F::BITS - 1)
        | random.choice(exponent).unwrap() << fraction_bits
        | random.choice(fraction).unwrap() & ((1 << fraction_bits) - 1)
}

/// Runs `rounds` work-groups of a kernel of `arithmetic.c`, and gives `check` each record's operands and results.
fn for_records(
    machine: &mut Machine,
    mut dispatch: Dispatch,
    rounds: u32,
    mut operands: impl FnMut(&mut Rng) -> [u64; 3],
    check: impl Fn([u64; 3], [u64; 4]),
) {
    let mut random = Rng::with_seed(machine.code.len() as u64);
    (dispatch.grid[0], dispatch.group[0]) = (ITEMS, ITEMS);
    let records = || (0..ITEMS as usize).map(|item| 8 * item);
    for _ in 0..rounds {
        for first in records() {
            operands(&mut random)
                .into_iter()
                .zip(first..)
                .for_each(|(value, index)| machine.write(index, value));
        }
        assert_eq!(machine.run(dispatch.clone()), Status::Finished);
        for first in records() {
            check(
                [0, 1, 2].map(|at| machine.read(first + at)),
                [3, 4, 5, 6].map(|at| machine.read(first + at)),
            );
        }
    }
}

/// Any NaN equals any other.
fn assert_same<F: Float>(found: u64, expected: F, what: impl Fn() -> String) {
    let found = F::from_bits(u128::from(found) & ((1 << F::BITS) - 1));
    let same = found.bitwise_eq(expected) || found.is_nan() && expected.is_nan();
    assert!(same, "{}: found {:#x}, expected {:#x}", what(), found.to_bits(), expected.to_bits());
}

fn check_rounding<F: Float + FloatConvert<C>, C: Float>(kernel: &str) {
    for mut machine in machines() {
        for (code, round) in (0..).zip(ROUNDINGS) {
            let mut dispatch = machine.dispatch(kernel);
            // Bits 12 to 15 of COMPUTE_PGM_RSRC1 hold both rounding modes.
            dispatch.descriptor[49] |= code * 0x50;
            let operands = |random: &mut Rng| {
                let [a, b, c] = [(); 3].map(|()| operand::<F>(random));
                let cancelling = -(F::from_bits(a.into()) * F::from_bits(b.into())).value;
                [a, b, if random.u32(0..4) == 0 { cancelling.to_bits() as u64 } else { c }]
            };
            for_records(&mut machine, dispatch, 8, operands, |operands, results| {
                let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
                let what = |name| move || format!("{name} of {operands:x?}, {round:?}");
                assert_same(results[0], a.add_r(b, round).value, what("sum"));
                assert_same(results[1], a.mul_r(b, round).value, what("product"));
                assert_same(results[2], a.mul_add_r(b, c, round).value, what("fma"));
                assert_same::<C>(
                    results[3],
                    a.convert_r(round, &mut false).value,
                    what("conversion"),
                );
            });
        }
    }
}

#[test]
fn half_precision_rounds_in_every_direction() {
    check_rounding::<Half, Single>("round_f16");
}

#[test]
fn single_precision_rounds_in_every_direction() {
    check_rounding::<Single, Half>("round_f32");
}

#[test]
fn double_precision_rounds_in_every_direction() {
    check_rounding::<Double, Single>("round_f64");
}

fn check_division<F: Float>(kernel: &str, root: fn(u64) -> u64) {
    for mut machine in machines() {
        let dispatch = machine.dispatch(kernel);
        let operands = |random: &mut Rng| [(); 3].map(|()| operand::<F>(random));
        for_records(&mut machine, dispatch, 100, operands, |[a, b, _], results| {
            let quotient = (F::from_bits(a.into()) / F::from_bits(b.into())).value;
            assert_same(results[0], quotient, || format!("{a:#x} / {b:#x}"));
            assert_same(results[1], F::from_bits(root(a).into()), || format!("the root of {a:#x}"));
        });
    }
}

#[test]
fn single_precision_division_and_root_are_exact() {
    check_division::<Single>("divide_f32", |bits| {
        f32::from_bits(bits as u32).sqrt().to_bits().into()
    });
}

#[test]
fn double_precision_division_and_root_are_exact() {
    check_division::<Double>("divide_f64", |bits| f64::from_bits(bits).sqrt().to_bits());
}

#[test]
fn integer_division_is_exact() {
    for mut machine in machines() {
        let dispatch = machine.dispatch("divide_integers");
        let operands = |random: &mut Rng| {
            let mut number = || random.i64(..) >> random.u32(0..64);
            let (a, b) = (number(), number());
            [a, if b as u32 == 0 { 1 } else { b }, 0].map(|value| value as u64)
        };
        for_records(&mut machine, dispatch, 20, operands, |[a, b, _], results| {
            let narrow = [(a as u32 / b as u32).into(), (a as i32).wrapping_rem(b as i32) as u64];
            assert_eq!(
                results,
                [a / b, (a as i64).wrapping_rem(b as i64) as u64, narrow[0], narrow[1]],
                "{a:#x}, {b:#x}"
            );
        });
    }
}
