//! Arbitrary words as code: any of them may be refused, and none may panic or touch memory that it was not given.

use std::sync::Arc;

use fastrand::Rng;
use hsa_vgpu_shader::{
    Checker, CodeCache, Launch, Status, Support, Target, Workgroup, disassemble,
};

use crate::machine::{BUFFER, CODE, machines};

#[test]
fn an_instruction_is_printed_with_its_length() {
    let print = |target, code: &[u32]| {
        disassemble(target, 32, code).map(|found| (found.text, found.words, found.support))
    };
    let dual = "v_dual_mov_b32 v0, 0x1234 :: v_dual_add_nc_u32 v1, v0, v2";
    assert_eq!(
        print(Target::Gfx1100, &[0xca20_00ff, 0x0000_0500, 0x1234]),
        Some((dual.into(), 3, Support::Implemented))
    );
    assert_eq!(print(Target::Gfx1100, &[0xca20_00ff, 0x0000_0500]), None);
    // gfx9's VOP3 has no literal.
    assert_eq!(
        print(Target::Gfx906, &[0xd101_0000, 0xff, 0]),
        Some(("<illegal>".into(), 1, Support::Illegal))
    );
}

#[test]
fn random_code_never_panics() {
    let mut random = Rng::with_seed(2);
    for mut machine in machines() {
        let mut dispatch = machine.dispatch("count");
        // All 256 vector registers.
        dispatch.descriptor[48] |= if machine.wave_size == 32 { 31 } else { 63 };
        // On CDNA they are half of 512.
        dispatch.descriptor[44] |= 63;
        let launch = Launch::new(dispatch).unwrap();
        let mut at = (launch.entry() - CODE) as usize;
        // The random code follows the prologue.
        loop {
            let words = Vec::from_iter(
                machine.code[at..][..12]
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&bytes| u32::from_le_bytes(bytes)),
            );
            let found = disassemble(machine.target, machine.wave_size, &words).unwrap();
            at += 4 * found.words;
            if found.text.starts_with("v_mbcnt_hi") {
                break;
            }
        }

        let (mut group, mut cache, mut survivors) = (Workgroup::default(), CodeCache::default(), 0);
        let checker = Arc::<Checker>::default();
        checker.allocated(BUFFER, 4000);
        for round in 0..3000 {
            let mut code = Vec::<u32>::new();
            while code.len() < 8 {
                // Half of all uniform words would be VOP2.
                let words = [
                    random.u32(..) | u32::from(random.u32(0..4) != 0) << 31,
                    random.u32(..),
                    random.u32(..),
                ];
                let found = disassemble(machine.target, machine.wave_size, &words);
                code.extend(
                    found
                        .filter(|found| found.support == Support::Implemented)
                        .map_or(&[][..], |found| &words[..found.words]),
                );
            }
            machine.code.truncate(at);
            machine.code.extend(code.iter().flat_map(|word| word.to_le_bytes()));
            cache.clear();
            group.start(&launch, [0; 3], 0);
            if round % 2 == 1 {
                group.check_as(checker.start(&launch));
            }
            let status = group.run(&mut machine, &mut cache, 200);
            survivors += u32::from(
                matches!(status, Status::Faulted(fault) if fault.pc == CODE + machine.code.len() as u64),
            );
        }
        assert!(survivors > 300, "only {survivors} programs ran to their end");
    }
}
