//! The conversions that scale or round stochastically.

use fastrand::Rng;
use hsa_vgpu_shader::Target;

use crate::machine::Machine;
use crate::registers::{Registers, SATURATES, VGPR, bits, encode, machine};

const VALUES: [usize; 2] = [16, 32];
const RANDOM: usize = 96;
const SCALE: usize = 97;
const RESULT: usize = 64;

fn words(machine: &Machine, opcode: u32, op_sel: usize, sources: &[usize]) -> [u32; 2] {
    let format = if machine.generation() == 9 { 0xd000_0000 } else { 0xd400_0000 };
    let codes =
        (0..).zip(sources).map(|(index, &register)| (VGPR + register as u32) << (9 * index));
    [format | opcode << 16 | (op_sel << 11 | RESULT) as u32, codes.sum()]
}

/// Every lane's result is the same, so this returns one.
fn convert(machine: &mut Machine, opcode: u32, op_sel: usize, sources: &[u32], mode: u64) -> u32 {
    let mut registers = Registers::random(&mut Rng::with_seed(1));
    registers.fill(VALUES[0], sources);
    registers.fill(RESULT, &[0xaaaa_aaaa]);
    registers.mode = mode;
    let words =
        words(machine, opcode, op_sel, &Vec::from_iter(VALUES[0]..VALUES[0] + sources.len()));
    machine.try_instruction(&words, &registers).unwrap().get(RESULT, 0, 0, 32) as u32
}

#[test]
fn every_scaled_conversion_moves_exact_values_to_their_places() {
    let (mut machine, mut random, mut seen) = (machine(Target::Gfx950, 64), Rng::with_seed(1), 0);
    for opcode in 512..768 {
        let text = machine.disassemble(&words(&machine, opcode, 0, &[16; 3])).text;
        let Some(name) = text.split(' ').next().unwrap().strip_prefix("v_cvt_scalef32_") else {
            continue;
        };
        let [from, to, ..] = name.rsplit('_').collect::<Vec<_>>()[..] else { unreachable!() };
        let count = if name.contains("pk32") || name.contains("2xpk16") {
            32
        } else {
            1 + name.matches("pk").count()
        };
        let is_stochastic = name.starts_with("sr");
        let value_sources = text.matches(',').count() - 1 - usize::from(is_stochastic);
        let sources =
            [&VALUES[..value_sources], &[RANDOM][..is_stochastic.into()], &[SCALE]].concat();
        // The parts of a register that the source and the result could be.
        let [reads, writes] = [from, to].map(|format| (32 / (count * bits(format))).max(1));
        let (read, written) = (random.usize(..reads), random.usize(..writes));

        let mut before = Registers::random(&mut random);
        before.exec = random.u64(..);
        let mut results = Vec::new();
        for lane in 0..64 {
            let exponent = random.i32(-4..=4);
            before.set(SCALE, lane, 0, 32, encode("f32", 1.5 * 2f64.powi(exponent)));
            for index in 0..count {
                let narrow = random.choice([-6.0, -1.5, 0.0, 0.5, 1.0, 2.0, 3.0, 4.0]).unwrap();
                let value_in = |format| {
                    encode(
                        format,
                        if bits(format) > 8 { narrow * 2f64.powi(exponent) } else { narrow },
                    )
                };
                let slot = read * count + index / value_sources;
                before.set(VALUES[index % value_sources], lane, slot, bits(from), value_in(from));
                results.push((lane, written * count + index, value_in(to)));
            }
        }
        let mut expected = before.clone();
        for (lane, slot, code) in
            results.into_iter().filter(|(lane, ..)| before.exec >> lane & 1 != 0)
        {
            expected.set(RESULT, lane, slot, bits(to), code);
        }
        let words = words(&machine, opcode, read | (written * 16 / writes), &sources);
        machine.check_instruction(&words, &before, &expected);
        seen += 1;
    }
    assert_eq!(seen, 49);
}

#[test]
fn the_top_random_bits_decide_whether_a_value_rounds_up() {
    // Each value is a quarter of the way from one code to the next, which it reaches from three quarters on.
    let cases: [(Target, u32, u32, f32, u32); 7] = [
        (Target::Gfx942, 64, 676, 1.0 + 1.0 / 32.0, 0xaaaa_aa40),
        (Target::Gfx942, 64, 677, -1.0 - 1.0 / 16.0, 0xaaaa_aac0),
        (Target::Gfx950, 64, 676, 1.25 / 512.0, 0xaaaa_aa01),
        (Target::Gfx950, 64, 678, 1.0 + 1.0 / 4096.0, 0xaaaa_3c00),
        (Target::Gfx950, 64, 679, 1.0 + 1.0 / 512.0, 0xaaaa_3f80),
        (Target::Gfx1201, 32, 875, 1.875 + 1.0 / 32.0, 0xaaaa_aa3f),
        (Target::Gfx1201, 32, 876, 1.0 + 1.0 / 16.0, 0xaaaa_aa3c),
    ];
    for (target, wave_size, opcode, value, below) in cases {
        let mut machine = machine(target, wave_size);
        let found = [0, 0xbfff_ffff, 0xc000_0000]
            .map(|random| convert(&mut machine, opcode, 0, &[value.to_bits(), random], 0));
        assert_eq!(found, [below, below, below + 1], "opcode {opcode} on {target:?}");
    }
}

#[test]
fn each_element_has_the_next_random_bits() {
    let (mut machine, mut registers) =
        (machine(Target::Gfx950, 64), Registers::random(&mut Rng::with_seed(1)));
    registers.fill(VALUES[0], &[1.25f32.to_bits(); 2]);
    registers.fill(RANDOM, &[0x4000_0000, 1f32.to_bits()]);
    let pair_to_fp4 = words(&machine, 574, 0, &[VALUES[0], RANDOM, SCALE]);
    assert_eq!(
        machine.try_instruction(&pair_to_fp4, &registers).unwrap().get(RESULT, 0, 0, 8),
        0x32
    );
}

#[test]
fn what_is_too_large_becomes_nan_or_the_largest() {
    let mut machine = machine(Target::Gfx950, 64);
    let sources = [1000.0, -1.3, 1.0].map(f32::to_bits);
    let (pair_to_fp8, pair_to_fp4) = (565, 573);
    assert_eq!(convert(&mut machine, pair_to_fp8, 8, &sources, 0), 0xba7f_aaaa);
    assert_eq!(convert(&mut machine, pair_to_fp8, 0, &sources, SATURATES), 0xaaaa_ba7e);
    assert_eq!(convert(&mut machine, pair_to_fp4, 4, &sources, 0), 0xaaaa_b7aa);
}
