//! The short way through the vector ALU against the general pipeline, which register indexing forces.

use fastrand::Rng;
use hsa_vgpu_shader::{Support, Target};

use crate::registers::{INDEXES_REGISTERS, Registers, VGPR, machine};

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
        before.exec = random.u64(..) | random.u64(..);
        let mut indexed = before.clone();
        indexed.mode = INDEXES_REGISTERS;
        let expected = machine.try_instruction(&words, &indexed).unwrap();
        machine.check_instruction(&words, &before, &expected);
        compared += 1;
    }
    assert!(compared > 600, "only {compared} instructions");
}
