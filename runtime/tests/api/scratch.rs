//! Scratch that grows on demand, and the call stack.

use hsa::{ErrorKind, Launch, Out};

use crate::rig::{Rig, TARGETS, assert_fails, mixed, single};

#[test]
fn scratch_grows_is_kept_and_is_given_back_when_large() {
    for target in TARGETS {
        let rig = Rig::new(target, "late-read-index");
        let (mut queue, mut state) = (rig.queue(), rig.word());
        let sizes = ["small", "small", "medium", "small", "large", "large", "small"];
        let mut batch = queue.batch();
        for size in sizes {
            let kernel = rig.module.kernel::<(Out<u32>,)>(&format!("{size}_scratch")).unwrap();
            // SAFETY: it changes one word.
            unsafe { batch.dispatch(&kernel, single(), (&mut state,)) }.unwrap();
        }
        batch.submit();
        assert_eq!(state.to_vec().unwrap(), [mixed([7, 7, 99, 7, 1999, 1999, 7])]);
        assert_eq!(rig.gpu.counters().scratch_requests, 5, "{target}");
    }
}

fn descend(rig: &Rig, launch: Launch, groups: usize, depth: u32) -> hsa::Result<Vec<u32>> {
    let mut out = rig.device.alloc(groups)?;
    let kernel = rig.module.kernel::<(Out<u32>, u32)>("deep")?;
    // SAFETY: each group writes one word. The software GPU stops a stack that overflows.
    unsafe { rig.queue().dispatch(&kernel, launch, (&mut out, depth)) }?;
    out.to_vec()
}

#[test]
fn the_stack_can_be_made_larger_than_its_default() {
    for target in TARGETS {
        let rig = Rig::new(target, "");
        assert_eq!(descend(&rig, single(), 1, 40).unwrap(), [820]);
        assert_eq!(descend(&rig, single().stack(64 << 10), 1, 200).unwrap(), [20100]);
        assert_fails(descend(&rig, single(), 1, 200), ErrorKind::Reset, "");
        assert!(rig.gpu.objections()[0].to_string().contains("scratch"));
        // The objection is expected.
        std::mem::forget(rig);
    }
}

#[test]
fn with_little_memory_fewer_waves_run_and_with_none_the_queue_fails() {
    for target in TARGETS {
        let rig = Rig::new(target, "vram=32M");
        assert_eq!(descend(&rig, Launch::new(200, 1), 200, 3).unwrap(), [6; 200]);
        let huge = Launch::new(1024, 1024).stack(100_000);
        assert_fails(descend(&rig, huge, 1, 3), ErrorKind::OutOfMemory, "bytes of scratch");
        assert_eq!(descend(&rig, single(), 1, 3).unwrap(), [6]);
    }
}
