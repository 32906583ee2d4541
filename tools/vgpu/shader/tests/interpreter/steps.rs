//! Translated steps against the general pipeline, which register indexing forces.

use fastrand::Rng;
use hsa_vgpu_shader::{Support, Target};

use crate::machine::Machine;
use crate::registers::{INDEXES_REGISTERS, Registers, VGPR, machine};

#[track_caller]
fn compare(machine: &mut Machine, words: &[u32], before: &Registers) {
    let mut indexed = before.clone();
    indexed.mode = INDEXES_REGISTERS;
    let mut expected = machine.try_instruction(words, &indexed).unwrap();
    // Where two NaNs meet, the host chooses by the order of its operands, and these have two loops each.
    let text = machine.disassemble(words).text;
    if ["v_pk_add_f16", "v_pk_mul_f16", "v_pk_fma_f16"].iter().any(|it| text.starts_with(it)) {
        let found = machine.try_instruction(words, before).unwrap();
        for (lane, half) in (0..128).map(|index| (index / 2, index % 2)) {
            let halves = [&found, &expected].map(|it| it.get(16, lane, half, 16));
            if halves.iter().all(|bits| bits & 0x7fff > 0x7c00) {
                expected.set(16, lane, half, 16, halves[0]);
            }
        }
    }
    machine.check_instruction(words, before, &expected);
}

/// All lanes, most, or few.
fn lanes(random: &mut Rng) -> u64 {
    [u64::MAX, random.u64(..) | random.u64(..), 1 << random.u32(..64)][random.usize(..3)]
}

#[test]
fn both_ways_agree_on_halves_and_packed_operations() {
    let (mut machine, mut random) = (machine(Target::Gfx950, 64), Rng::with_seed(1));
    let mut before = Registers::random(&mut random);
    let mut compared = 0;
    for _ in 0..1500 {
        // Few registers, so that results often replace sources. The others are s0, -1 and 2.0.
        let mut source =
            || random.choice([VGPR + 16, VGPR + 16, VGPR + 18, VGPR + 18, 0, 193, 244]).unwrap();
        let sources = source() | source() << 9 | source() << 18;
        let opcode = match random.u32(..4) {
            0 => 0xd100_0000 | random.u32(..0x200) << 16,
            _ => 0xd380_0000 | random.u32(..52) << 16,
        };
        let mut some_of = |bits: u32| random.u32(..) & random.u32(..) & bits;
        let words = [opcode | some_of(0xff00) | 16, some_of(0xf800_0000) | sources];
        let found = machine.disassemble(&words);
        let has_parts = ["16", "v_pk_", "v_dot", "_mix"]
            .iter()
            .any(|part| found.text.split(' ').next().unwrap().contains(part));
        if found.support != Support::Implemented || !has_parts || found.text.contains("mfma") {
            continue;
        }
        before.exec = lanes(&mut random);
        compare(&mut machine, &words, &before);
        compared += 1;
    }
    assert!(compared > 600, "only {compared} instructions");
}

#[test]
fn the_flags_of_one_half_do_not_reach_the_sources_of_the_other() {
    // `v_add_co_u32 v16, vcc, vcc_lo, v17`, and then `v_cndmask_b32 v18, 0, v19, vcc`.
    let words = [0x3220_226a, 0x0024_2680];
    let (mut machine, mut random) = (machine(Target::Gfx950, 64), Rng::with_seed(2));
    assert_eq!(machine.disassemble(&words).text, "v_add_co_u32_e32 v16, vcc, vcc_lo, v17");
    compare(&mut machine, &words, &Registers::random(&mut random));
}

#[test]
fn both_ways_read_the_same_from_lds() {
    const READS: [u32; 9] = [54, 55, 56, 58, 60, 118, 119, 254, 255];
    let (mut machine, mut random) = (machine(Target::Gfx950, 64), Rng::with_seed(3));
    let mut before = Registers::random(&mut random);
    for round in 0..180 {
        // The LDS has 4 KiB, which some rounds stay within.
        let reach = [2000, 6000][round % 2];
        for lane in 0..64 {
            before.set(20, lane, 0, 32, 16 * lane as u64);
            before.set(18, lane, 0, 32, random.u64(..reach));
        }
        before.exec = lanes(&mut random);
        // `ds_write_b128 v20, v[24:27]`, and then a read at v18, which its result may replace.
        let read = 0xd800_0000 | READS[round % READS.len()] << 17 | random.u32(..) & 0x303;
        let words = [0xd9be_0000, 0x1814, read, 18 | (16 + 2 * random.u32(..3)) << 24];
        assert!(machine.disassemble(&words[2..]).text.starts_with("ds_read"));
        compare(&mut machine, &words, &before);
    }
}
