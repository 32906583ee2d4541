//! Global loads of every width, at every alignment.

use fastrand::Rng;
use hsa_vgpu_shader::Target;

use crate::machine::BUFFER;
use crate::registers::{Registers, machine};

/// While the instruction runs, the buffer holds each lane's registers in turn.
const LANE_BYTES: usize = 768;

#[test]
fn a_load_gives_the_bytes_at_its_address() {
    let (mut machine, mut random) = (machine(Target::Gfx950, 64), Rng::with_seed(1));
    let mut before = Registers::random(&mut random);
    for (opcode, bytes) in [(16, 1), (18, 2), (20, 4), (21, 8), (22, 12), (23, 16usize)] {
        for (alignment, exec) in [1, 2, 4, 8].into_iter().zip([!0, 0xf0f0_0000_ffff, !0, 1 << 40]) {
            // Some accesses cross from one page, and so one span, to the next.
            let places: [usize; 64] = std::array::from_fn(|_| {
                let range = if random.bool() { 4070..4110 } else { 0..3 * 4096 };
                random.usize(range) / alignment * alignment
            });
            for (lane, &place) in places.iter().enumerate() {
                before.set(16, lane, 0, 64, BUFFER + place as u64);
            }
            before.exec = exec;
            let mut expected = before.clone();
            for (lane, &place) in
                places.iter().enumerate().filter(|(lane, _)| exec >> lane & 1 != 0)
            {
                for index in 0..bytes.next_multiple_of(4) {
                    let (holder, slot) =
                        ((place + index) / LANE_BYTES, (place + index) % LANE_BYTES);
                    let byte = if index < bytes { before.get(16, holder, slot, 8) } else { 0 };
                    expected.set(20, lane, index, 8, byte);
                }
            }
            // `global_load_* v20, v[16:17], off`.
            machine.check_instruction(
                &[0xdc00_8000 | opcode << 18, 0x147f_0010],
                &before,
                &expected,
            );
        }
    }
}
