//! Scratch that grows on demand, and the call stack.

use hsa::{DeviceBuffer, ErrorKind, Fence, Launch, Out, Queue};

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

/// Takes all the VRAM that can be had.
fn fill_vram(rig: &Rig) -> Vec<DeviceBuffer<u8>> {
    let sizes = (12..=24).rev().map(|power| 1 << power);
    sizes.flat_map(|bytes| std::iter::from_fn(move || rig.device.alloc(bytes).ok())).collect()
}

fn spill(rig: &Rig, queue: &mut Queue, state: &mut DeviceBuffer<u32>, size: &str) -> Fence {
    let kernel = rig.module.kernel::<(Out<u32>,)>(&format!("{size}_scratch")).unwrap();
    // SAFETY: it changes one word.
    unsafe { queue.dispatch(&kernel, single(), (state,)) }.unwrap()
}

#[test]
fn a_kernel_that_has_run_runs_on_every_queue_once_vram_is_full() {
    for (target, size, value) in
        [("gfx906", "large", 1999), ("gfx1100", "small", 7), ("gfx803", "medium", 99)]
    {
        let rig = Rig::new(target, "vram=64M");
        let mut users = [(); 3].map(|()| (rig.queue(), rig.word()));
        spill(&rig, &mut rig.queue(), &mut rig.word(), size).wait().unwrap();
        let _taken = fill_vram(&rig);
        for _ in 0..4 {
            users.iter_mut().for_each(|(queue, state)| _ = spill(&rig, queue, state, size));
        }
        for (_, state) in users {
            assert_eq!(state.to_vec().unwrap(), [mixed([value; 4])], "{target}");
        }
    }
}

#[test]
fn a_kernel_that_gets_no_scratch_takes_none_from_the_others() {
    let rig = Rig::new("gfx1100", "vram=64M");
    let (mut queues, mut state) = ([rig.queue(), rig.queue()], rig.word());
    spill(&rig, &mut queues[0], &mut state, "medium").wait().unwrap();
    let (mut out, deep) = (rig.word(), rig.module.kernel::<(Out<u32>, u32)>("deep").unwrap());
    let _taken = fill_vram(&rig);
    let huge = Launch::new(1024, 1024).stack(100_000);
    // SAFETY: it writes one word.
    let refused = unsafe { queues[0].dispatch(&deep, huge, (&mut out, 3)) }.unwrap().wait();
    assert_fails(refused, ErrorKind::OutOfMemory, "bytes of scratch");
    let _taken_since = fill_vram(&rig);
    spill(&rig, &mut queues[1], &mut state, "medium");
    assert_eq!(state.to_vec().unwrap(), [mixed([99, 99])]);
}

#[test]
fn little_stays_of_scratch_that_served_one_large_dispatch() {
    let rig = Rig::default();
    descend(&rig, single(), 1, 3).unwrap();
    let before = rig.device.available_memory().unwrap();
    assert_eq!(descend(&rig, Launch::new(600, 1).stack(16 << 10), 600, 3).unwrap(), [6; 600]);
    // The dispatch had 300 MiB. One group of 1024 work-items on each of six engines needs 96.
    assert!(before - rig.device.available_memory().unwrap() <= 100 << 20);
}
