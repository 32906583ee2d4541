//! What errors say about faults and refused code.

use std::ops::Range;
use std::sync::Arc;

use hsa::{ErrorKind, Out, Runtime};
use hsa_loader::CodeObject;

use crate::rig::{CODE, Emulated, Rig, assert_fails, single, software_gpu};

fn rig_with(variable: &str, value: &str, code: &[u8]) -> Rig {
    let gpu = software_gpu("gfx1030", "");
    let runtime =
        Runtime::builder().driver(Arc::new(gpu.clone())).variable(variable, value).build();
    let device = runtime.unwrap().device(0).unwrap();
    Rig { module: device.load(code).unwrap(), device, gpu: Emulated(Some(gpu)) }
}

/// Writes to the address that `choose` gives, between other kernels, and returns the report.
fn fault(rig: &Rig, choose: impl FnOnce() -> u64) -> String {
    let (mut queue, mut word) = (rig.queue(), rig.word());
    let poke = rig.module.kernel::<(Out<u32>, u64)>("poke").unwrap();
    let (gate, _) = rig.gated(&mut queue, &mut word);
    let index = choose().wrapping_sub(word.address()) / 4;
    // SAFETY: the address is unmapped.
    let fence = unsafe { queue.dispatch(&poke, single(), (&mut word, index)) }.unwrap();
    for value in 0..20 {
        rig.mix(&mut queue, &mut word, value).unwrap();
    }
    gate.open();
    let error = fence.wait().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::MemoryFault);
    error.to_string()
}

#[track_caller]
fn assert_says(report: &str, texts: &[&str]) {
    for text in texts {
        assert!(report.contains(text), "no {text:?} in\n{report}");
    }
}

#[test]
fn a_use_after_free_names_the_allocation_and_the_kernels() {
    for rig in Rig::each() {
        let stale = rig.device.alloc::<u8>(3 << 20).unwrap();
        let start = stale.address();
        let report = fault(&rig, || {
            drop(stale);
            // More small ones come and go than the history holds.
            (0..300).for_each(|_| drop(rig.device.alloc_host::<u8>(1)));
            start + 8200
        });
        assert_says(
            &report,
            &[
                &format!("unmapped memory, at {:#x}\n", start + 8192),
                &format!(
                    "offset 8192 in a freed allocation of 3145728 bytes (3 MiB) on this GPU, at {start:#x}"
                ),
                "\n    \"poke\", grid 1x1x1 (queue ",
                " later ones in queue ",
            ],
        );
        assert!(!report.contains("HSA_OVERRIDE"), "{report}");
    }
}

#[test]
fn when_debugging_the_smallest_allocation_is_never_reused_or_forgotten() {
    let rig = rig_with("HSA_DEBUG_ALLOCATIONS", "1", CODE);
    let start = rig.device.alloc_host::<u32>(1).unwrap().address();
    for _ in 0..300 {
        assert_ne!(rig.device.alloc_host::<u32>(1).unwrap().address(), start);
    }
    let expected =
        format!("offset 0 in a freed allocation of 4 bytes of host memory, at {start:#x}");
    assert_says(&fault(&rig, || start), &[&expected]);
}

#[test]
fn a_stray_access_names_the_nearest_live_allocation() {
    const BYTES: u64 = 2 << 20;
    let rig = Rig::default();
    let live = rig.device.alloc::<u8>(BYTES as usize).unwrap();
    let report = fault(&rig, || live.address() + BYTES);
    assert_says(&report, &["0 bytes past the end of a live allocation of 2097152 bytes"]);
    assert_says(&fault(&Rig::default(), || 16), &["no allocation is near", "null pointer"]);
}

#[test]
fn guards_make_a_far_stray_from_a_small_buffer_fault() {
    let gpu = software_gpu("gfx1100", "");
    let runtime = Runtime::builder().driver(Arc::new(gpu.clone())).guard_buffers(3).build();
    let device = runtime.unwrap().device(0).unwrap();
    let rig = Rig { module: device.load(CODE).unwrap(), device, gpu: Emulated(Some(gpu)) };
    let words = [rig.word(), rig.word()];
    assert!(words[0].address().abs_diff(words[1].address()) > 32 << 30);
    let stray = words[0].address() + 4096;
    assert_says(&fault(&rig, || stray), &[&format!("unmapped memory, at {stray:#x}")]);
}

#[test]
fn a_long_name_is_shortened() {
    let error = Rig::default().module.kernel::<()>(&"k".repeat(1 << 20)).unwrap_err().to_string();
    assert!(error.len() < 1000 && error.contains("kkk... (1048576 bytes)"), "{error}");
}

#[test]
fn a_trap_names_its_kernel() {
    for rig in Rig::each() {
        let (kernel, mut queue) = (rig.module.kernel::<()>("trap").unwrap(), rig.queue());
        // SAFETY: it touches no memory.
        let fence = unsafe { queue.dispatch(&kernel, single(), ()) }.unwrap();
        assert_fails(fence.wait(), ErrorKind::Trap, "\"trap\", grid 1x1x1");
    }
}

/// The test kernels for gfx1030's family, labelled as gfx1031's alone.
fn for_gfx1031() -> Vec<u8> {
    const ELF_FLAGS: Range<usize> = 48..52;
    let object = CodeObject::for_gpu(CODE, "gfx1030".parse().unwrap()).unwrap();
    let mut file = object.bytes().to_vec();
    file[ELF_FLAGS].copy_from_slice(&[0x37, 0, 0, 0]);
    file
}

#[test]
fn refused_code_gets_a_safe_override_which_then_shows_in_a_fault() {
    let refusal = Rig::new("gfx1030", "").device.load(&for_gfx1031()).unwrap_err().to_string();
    assert_says(&refusal, &["for gfx1031 and the GPU is gfx1030", "VERSION=10.3.1, which is safe"]);
    let rig = rig_with("HSA_OVERRIDE_GFX_VERSION", "10.3.1", &for_gfx1031());
    assert_eq!(rig.device.runtime().warnings().count(), 0);
    assert_says(&fault(&rig, || 0), &["VERSION shows this gfx1030 as gfx1031, which is safe"]);
}
