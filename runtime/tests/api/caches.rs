//! Dispatches leave out system-scope fences and interrupts, and no program can tell.

use hsa::{Device, In, Launch, Out};
use hsa_vgpu::Counters;

use crate::rig::{Rig, mixed};

/// Before gfx10 the copy engines go past the cache.
const TARGETS: [&str; 4] = ["gfx803", "gfx906", "gfx942", "gfx1100"];

fn cost_of_a_burst(rig: &Rig, state: &mut impl hsa::Buffer<u32>) -> [u64; 2] {
    let mut queue = rig.queue();
    let before = rig.gpu.counters();
    (0..200).for_each(|value| _ = rig.mix(&mut queue, state, value).unwrap());
    queue.synchronize().unwrap();
    let Counters { system_fences, interrupts, .. } = rig.gpu.counters();
    [system_fences - before.system_fences, interrupts - before.interrupts]
}

#[test]
fn a_burst_of_dispatches_has_one_system_fence_and_few_interrupts() {
    for rig in TARGETS.map(|target| Rig::new(target, "")) {
        let mut state = rig.word();
        let [fences, interrupts] = cost_of_a_burst(&rig, &mut state);
        // The first and the awaited one interrupt, and the queue's creation may be counted late.
        assert!(fences == 1 && interrupts <= 3, "{fences} fences, {interrupts} interrupts");
        assert_eq!(state.to_vec().unwrap(), [mixed(0..200)]);
    }
}

#[test]
fn memory_that_others_may_reach_has_both_fences_at_each_dispatch() {
    let fences = |gpus, prepare: fn(&Device)| {
        let rig = Rig::new(gpus, "");
        prepare(&rig.device);
        cost_of_a_burst(&rig, &mut rig.word())[0]
    };
    assert_eq!(fences("gfx906", |device| _ = device.alloc::<u8>(1).unwrap().address()), 400);
    assert_eq!(fences("gfx906", |device| _ = device.alloc_shareable::<u8>(1).unwrap()), 400);
    for gpus in ["gfx906,gfx906", "gfx950", "gfx1201", "mi300a:spx"] {
        assert_eq!(fences(gpus, |_| ()), 400, "{gpus}");
    }
    let rig = Rig::default();
    assert_eq!(cost_of_a_burst(&rig, &mut rig.device.alloc_host(1).unwrap())[0], 400);
}

#[test]
fn the_host_and_the_kernels_see_each_others_writes() {
    for rig in TARGETS.map(|target| Rig::new(target, "")) {
        let module =
            rig.device.load(include_bytes!("../../examples/kernels/saxpy.bundle")).unwrap();
        let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy").unwrap();
        let (mut x, mut y) = (rig.device.alloc(1).unwrap(), rig.device.alloc(1).unwrap());
        let mut queue = rig.queue();
        for round in [1.0, 2.0, 3.0] {
            x.copy_from_slice(&[round]).unwrap();
            y.copy_from_slice(&[100.0]).unwrap();
            // More than are released after each of the host's accesses.
            for _ in 0..40 {
                // SAFETY: the one work-item touches one element of each buffer.
                unsafe { queue.dispatch(&saxpy, Launch::new(1, 64), (1.0, &x, &mut y)) }.unwrap();
            }
            if round != 2.0 {
                assert_eq!(y.to_vec().unwrap(), [100.0 + 40.0 * round]);
            }
        }
    }
}

#[test]
fn stores_that_were_never_released_do_not_land_on_the_memorys_next_owner() {
    let rig = Rig::new("gfx906", "");
    let (mut queue, mut first) = (rig.queue(), rig.word());
    rig.mix(&mut queue, &mut first, 7).unwrap().wait().unwrap();
    let (before, place) = (rig.gpu.counters().system_fences, format!("{first:?}"));
    drop(first);
    assert_eq!(rig.gpu.counters().system_fences - before, 1);
    let second = rig.device.upload(&[1_u32]).unwrap();
    assert_eq!(format!("{second:?}"), place);
    drop(queue);
    assert_eq!(second.to_vec().unwrap(), [1]);
}

#[test]
fn a_loop_that_reads_each_result_needs_one_write_back() {
    let rig = Rig::new("gfx906", "");
    let (mut queue, mut state) = (rig.queue(), rig.word());
    let before = rig.gpu.counters().aql_packets;
    for value in 0..30 {
        rig.mix(&mut queue, &mut state, value).unwrap();
        assert_eq!(state.to_vec().unwrap(), [mixed(0..=value)]);
    }
    assert_eq!(rig.gpu.counters().aql_packets - before, 30 + 1);
}

#[test]
fn arguments_lie_in_vram_where_that_is_faster_and_the_cpu_reaches_it() {
    let takes_vram = |target, options| {
        let rig = Rig::new(target, options);
        let before = rig.device.available_memory().unwrap();
        let _queues = [(); 4].map(|()| rig.queue());
        before - rig.device.available_memory().unwrap() >= 2 << 20
    };
    assert!(takes_vram("gfx942", ""));
    assert!(!takes_vram("gfx942", "small-bar"));
}
