//! Waits across queues, queues' settings and ends, and what a device says of itself.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hsa::{ErrorKind, Launch, Out, Priority, Runtime};
use kfd_sys::Ioctl;
use kfd_sys::kfd::{CreateQueue, SetCuMask};

use crate::intercepted::Intercepted;
use crate::rig::{Rig, assert_fails, assert_pending, mixed, single, software_gpu};

#[test]
fn queues_take_turns_without_the_host() {
    for rig in ["gfx803", "gfx906", "gfx942", "gfx1201"].map(|target| Rig::new(target, "")) {
        let (mut queues, mut state) = ([rig.queue(), rig.queue()], rig.word());
        let (gate, _) = rig.gated(&mut queues[0], &mut state);
        let before = rig.gpu.counters().ioctls;
        let mut turn = |value| rig.mix(&mut queues[value as usize % 2], &mut state, value).unwrap();
        let last = (2..100).map(&mut turn).last().unwrap();
        gate.open();
        while !last.is_done().unwrap() {
            std::thread::yield_now();
        }
        // The event thread sleeps again when it hears of a queue, and once a second.
        let calls = rig.gpu.counters().ioctls - before;
        assert!(calls < 20, "{calls} calls");
        assert_eq!(state.to_vec().unwrap(), [mixed(1..100)]);
    }
}

#[test]
fn a_wait_that_is_reached_late_is_not_misled_by_the_other_queues_later_work() {
    let rig = Rig::default();
    let (mut first, mut second, mut state) = (rig.queue(), rig.queue(), rig.word());
    let (held, _) = rig.gated(&mut second, &mut rig.word());
    let (early, awaited) = rig.gated(&mut first, &mut rig.word());
    second.wait_for(&awaited).unwrap();
    early.open();
    // The last of these, and the gated kernel, come round to the awaited submission's signal.
    (0..4095).for_each(|_| _ = first.fill(&mut state, 0).unwrap());
    let (late, _) = rig.gated(&mut first, &mut state);
    held.open();
    assert!(second.fence().wait_timeout(Duration::from_secs(60)).unwrap());
    late.open();
}

#[test]
fn a_sleeper_wakes_for_a_kernel_that_was_started_without_an_interrupt() {
    let rig = Rig::default();
    let mut queue = rig.queue();
    let first = queue.fill(&mut rig.word(), 0).unwrap();
    while !first.is_done().unwrap() {
        std::thread::yield_now();
    }
    let (gate, fence) = rig.gated(&mut queue, &mut rig.word());
    let before = rig.gpu.counters().interrupts;
    std::thread::scope(|scope| {
        assert_pending(&fence);
        scope.spawn(|| pollster::block_on(fence.clone().into_future()).unwrap());
        gate.open();
        fence.wait().unwrap();
    });
    while rig.gpu.counters().interrupts == before {
        std::thread::yield_now();
    }
}

#[test]
fn a_stuck_queue_can_be_ended_and_the_gpu_goes_on() {
    for rig in Rig::each() {
        let (mut stuck, mut waiting, mut state) = (rig.queue(), rig.queue(), rig.word());
        let (mut spoilt, done) = (rig.word(), rig.mix(&mut stuck, &mut state, 5).unwrap());
        done.wait().unwrap();
        let (_gate, fence) = rig.gated(&mut stuck, &mut spoilt);
        waiting.wait_for(&fence).unwrap();
        std::thread::scope(|scope| {
            let sleeper = scope.spawn(|| fence.wait());
            assert_pending(&fence);
            stuck.abort().unwrap();
            assert_fails(sleeper.join().unwrap(), ErrorKind::Aborted, "ended a queue");
        });
        assert_fails(waiting.synchronize(), ErrorKind::Aborted, "waited for");
        assert_fails(spoilt.to_vec(), ErrorKind::Aborted, "");
        done.wait().unwrap();
        rig.mix(&mut rig.queue(), &mut state, 6).unwrap();
        rig.device.synchronize().unwrap();
        assert_eq!(state.to_vec().unwrap(), [mixed([5, 6])]);
    }
}

#[test]
fn a_failure_spares_the_work_that_came_before_the_wait_for_it() {
    let rig = Rig::default();
    let ([mut stuck, mut waiting, mut third], mut out) =
        ([(); 3].map(|()| rig.queue()), rig.word());
    let (_never, endless) = rig.gated(&mut stuck, &mut rig.word());
    let (gate, healthy) = rig.gated(&mut waiting, &mut out);
    rig.mix(&mut third, &mut out, 2).unwrap();
    waiting.wait_for(&endless).unwrap();
    stuck.abort().unwrap();
    assert_fails(waiting.synchronize(), ErrorKind::Aborted, "waited for");
    drop(waiting);
    assert_pending(&healthy);
    gate.open();
    assert_eq!(out.to_vec().unwrap(), [31 + 2]);
}

#[test]
fn a_device_waits_for_all_of_its_queues() {
    let rig = Rig::default();
    let (gate, fence) = rig.gated(&mut rig.queue(), &mut rig.word());
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| rig.device.synchronize().and_then(|()| fence.is_done()));
        assert_pending(&fence);
        gate.open();
        assert!(waiter.join().unwrap().unwrap());
    });
}

#[test]
fn priorities_and_compute_units_reach_the_driver() {
    let (gpu, seen) = (software_gpu("gfx1100", ""), Arc::new(Mutex::new(Vec::new())));
    let noted = seen.clone();
    // SAFETY: each request has that argument, and a mask of this GPU has three words.
    let answer = move |request, argument: *mut c_void| unsafe {
        noted.lock().unwrap().extend_from_slice(match request {
            CreateQueue::REQUEST => {
                std::slice::from_ref(&(*argument.cast::<CreateQueue>()).queue_priority)
            }
            SetCuMask::REQUEST => {
                &*((*argument.cast::<SetCuMask>()).cu_mask_ptr as *const [u32; 3])
            }
            _ => &[],
        });
        None
    };
    let device = Runtime::with_driver(Intercepted { gpu, answer }).unwrap().device(0).unwrap();
    let mut word = device.alloc::<u32>(1).unwrap();
    seen.lock().unwrap().clear();
    device.queue_builder().priority(Priority::Low).build().unwrap();
    let builder = device.queue_builder().priority(Priority::High);
    builder.compute_units([0, 1, 34, 35]).build().unwrap().fill(&mut word, 3).unwrap();
    for (units, words) in
        [(0..0, "no compute unit"), (0..3, "splits a pair"), (94..u32::MAX, "no unit 96")]
    {
        assert_fails(
            device.queue_builder().compute_units(units).build(),
            ErrorKind::InvalidInput,
            words,
        );
    }
    assert_eq!(*seen.lock().unwrap(), [0, 11, 0b11, 0b1100, 0]);
    assert_eq!(word.to_vec().unwrap(), [3]);
}

#[test]
fn timestamps_span_the_work_between_them() {
    for rig in Rig::each() {
        let (mut queue, mut other, outer) = (rig.queue(), rig.queue(), Instant::now());
        let start = queue.timestamp().unwrap();
        start.fence().wait().unwrap();
        let (gate, fence) = rig.gated(&mut queue, &mut rig.word());
        other.wait_for(&fence).unwrap();
        let (end, inner) = (other.timestamp().unwrap(), Instant::now());
        assert_pending(end.fence());
        let least = inner.elapsed();
        gate.open();
        let time = end.since(&start).unwrap();
        // The two clocks may differ a little in rate.
        assert!((least.mul_f64(0.9)..outer.elapsed().mul_f64(1.1)).contains(&time), "{time:?}");
        assert_eq!(start.since(&end).unwrap(), Duration::ZERO);
    }
}

#[test]
fn a_device_describes_itself_and_its_limits_are_the_real_ones() {
    for (target, wave_size, groups_across) in [("gfx906", 64, u32::MAX), ("gfx1201", 32, 1 << 16)] {
        let rig = Rig::new(target, "");
        let (device, limits) = (&rig.device, rig.device.limits());
        assert_eq!(
            (device.wave_size(), limits.groups[1], limits.lds_bytes),
            (wave_size, groups_across, 64 << 10)
        );
        assert!(!device.name().is_empty() && !device.is_integrated());
        let visible = |name| {
            let builder = Runtime::builder().driver(Arc::new(software_gpu(target, "")));
            builder.variable("ROCR_VISIBLE_DEVICES", name).build().unwrap().device(0).unwrap()
        };
        assert_eq!(visible(device.uuid().unwrap()).pci_address(), device.pci_address());
        let kernel = rig.module.kernel::<(Out<u32>, u32)>("deep").unwrap();
        let fits = |launch| kernel.occupancy(launch).is_ok();
        for over in [0, 1] {
            assert_eq!(fits(Launch::groups(1, limits.group_size + over)), over == 0);
            assert_eq!(fits(single().lds(limits.lds_bytes - kernel.lds_bytes() + over)), over == 0);
            assert_eq!(
                fits(single().stack(limits.scratch_bytes - kernel.scratch_bytes() + over)),
                over == 0
            );
        }
    }
}

#[test]
fn a_kernel_is_found_by_its_name_in_the_source() {
    let rig = Rig::default();
    let (module, mut out) = (rig.device.load(crate::cooperative::CODE).unwrap(), rig.word());
    for (name, size) in [("size_of<float>", 4), ("void size_of<double>(unsigned int*)", 8)] {
        let kernel = module.kernel::<(Out<u32>,)>(name).unwrap();
        // SAFETY: it writes one word.
        unsafe { rig.queue().dispatch(&kernel, single(), (&mut out,)) }.unwrap();
        assert_eq!(out.to_vec().unwrap(), [size]);
    }
    assert_fails(module.kernel::<(Out<u32>,)>("size_of"), ErrorKind::NotFound, "2 kernels fit");
}

#[test]
fn an_objection_is_the_cause_that_the_error_gives() {
    let gpu = software_gpu("gfx1100", "");
    let device = Runtime::with_driver(gpu.clone()).unwrap().device(0).unwrap();
    let deep = device.load(crate::rig::CODE).unwrap().kernel::<(Out<u32>, u32)>("deep").unwrap();
    let (mut queue, mut out) = (device.queue().unwrap(), device.alloc(1).unwrap());
    // SAFETY: the software GPU stops it at the end of its stack.
    let fence = unsafe { queue.dispatch(&deep, single().stack(1024), (&mut out, 100)) }.unwrap();
    let outcome = fence.wait();
    assert_fails(outcome, ErrorKind::Reset, &gpu.objections()[0].to_string());
}
