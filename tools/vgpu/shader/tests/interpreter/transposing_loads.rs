//! Each transposing load, against a formula for where a lane's elements come from.

use fastrand::Rng;
use hsa_vgpu_shader::Target;

use crate::registers::{Registers, machine};

/// The registers whose copy in memory each lane addresses, and those of the result.
const LOADED: usize = 16;
const RESULT: usize = 32;

fn ds_read(opcode: u32) -> [u32; 2] {
    [0xd800_0000 | opcode << 17, (RESULT as u32) << 24 | 13]
}

/// With `v14` and the buffer's address in `s[92:93]`.
fn global_load(opcode: u32) -> [u32; 3] {
    [0xee00_0000 | opcode << 14 | 92, RESULT as u32, 14]
}

/// `origin` gives the lane and slot that loaded each lane's each slot.
fn check(
    (target, wave_size): (Target, u32),
    words: &[u32],
    [slots, bits]: [usize; 2],
    origin: impl Fn(usize, usize) -> (usize, usize),
) {
    let before = Registers::random(&mut Rng::with_seed(1));
    let mut expected = before.clone();
    for lane in 0..wave_size as usize {
        for slot in 0..slots {
            let (from_lane, from_slot) = origin(lane, slot);
            expected.set(RESULT, lane, slot, bits, before.get(LOADED, from_lane, from_slot, bits));
        }
    }
    machine(target, wave_size).check_instruction(words, &before, &expected);
}

#[test]
fn gfx950_gives_each_of_16_lanes_a_column_of_their_tile() {
    for (opcode, bits) in [(224, 4), (226, 8), (227, 16)] {
        let slots = 64 / bits;
        check((Target::Gfx950, 64), &ds_read(opcode), [slots, bits], |lane, row| {
            let element = row * 16 + lane % 16;
            (lane / 16 * 16 + element / slots, element % slots)
        });
    }
}

#[test]
fn gfx12_transposes_squares_of_eight() {
    for (opcode, bits) in [(87, 16), (88, 8)] {
        let words = global_load(opcode);
        check((Target::Gfx1201, 32), &words, [8, bits], |lane, slot| {
            (lane / 8 * 8 + slot, lane % 8)
        });
        check((Target::Gfx1201, 64), &words, [4, bits], |lane, slot| {
            (lane % 32 / 8 * 8 + lane / 32 * 4 + slot, lane % 8)
        });
    }
}

#[test]
fn a_load_needs_all_lanes_or_none() {
    let (mut machine, mut registers) =
        (machine(Target::Gfx1201, 32), Registers::random(&mut Rng::with_seed(1)));
    registers.exec = 0;
    machine.check_instruction(&global_load(87), &registers, &registers);
    registers.exec = 0xffff;
    machine.expect_objection(&global_load(87), &registers, "needs all lanes");
}

#[test]
fn the_six_bit_load_is_refused_by_name() {
    let registers = Registers::random(&mut Rng::with_seed(1));
    machine(Target::Gfx950, 64).expect_objection(&ds_read(225), &registers, "`ds_read_b96_tr_b6`");
}
