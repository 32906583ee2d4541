//! The rules that only gfx803 has.

use std::ops::Range;

use kfd_sys::Driver;

use crate::harness::*;

fn polaris(options: &str) -> Process {
    Process::start("gfx803", options)
}

#[test]
fn v3_gfx8_has_its_own_apertures() {
    let apertures = polaris("").apertures();
    assert_eq!([apertures.lds_base, apertures.scratch_base], [1 << 61, (1 << 61) + (4 << 30)]);
    let outcome = polaris("").try_queue(|_, plan| {
        plan.fields().group_segment_aperture_base_hi.store(1 << 16, SeqCst);
    });
    assert_eq!(outcome, Objected("A2"));
}

#[test]
fn v4_gfx8_has_only_low_addresses() {
    let gibibytes = |ram| (polaris(ram).apertures().gpuvm_limit + 1) >> 30;
    assert_eq!(["ram=8G", "ram=32G", "ram=2048G"].map(gibibytes), [64, 128, 1024]);

    let process = Process::start("gfx902,gfx803", "");
    let high = process.memory_at(unused_address(PAGE), PAGE);
    let [low, high] = [process.host_memory(PAGE), high]
        .map(|place| process.allocate_at(0, SYSTEM, place).unwrap());
    assert_eq!([process.map(low, 1), process.map(high, 0)], [Ok(()); 2]);
    assert_eq!(process.map(high, 1), Err(EINVAL));
}

#[test]
fn v4_on_gfx8_the_address_decides_coherence() {
    let signal_in = |address_flags, buffer_flags| {
        let process = polaris("");
        let place = process.place_for(address_flags, PAGE);
        let buffer = process.allocate_at(0, buffer_flags, place).unwrap();
        process.mmap_device(buffer, process.gpus[0].render, buffer.mmap_offset).unwrap();
        process.map(buffer, 0).unwrap();
        buffer.write(0, [1u64, 1]);
        process.queue().complete(Signal(buffer))
    };
    assert_eq!(signal_in(COHERENT, GTT | WRITABLE), Done);
    assert_eq!(signal_in(AllocFlags::empty(), SYSTEM), Objected("M4"));

    let process = polaris("");
    let queue = process.queue();
    let Range { start, end } = COHERENT_ADDRESSES;
    assert_eq!(process.set_coherent_addresses(0, start + PAGE..end), Err(EINVAL));
    assert_eq!(process.set_coherent_addresses(0, start..end - PAGE), Err(EINVAL));
    process.set_coherent_addresses(0, CACHED_ADDRESSES).unwrap();
    assert_eq!(queue.run(barrier()), Objected("M4"));
}

#[test]
fn v4_the_policy_comes_before_a_queue() {
    let without_policy = |target, kernel| {
        let process = Process::opened(target, kernel);
        process.acquire(0, process.gpus[0].render).unwrap();
        let process = process.with_events();
        Plan::new(&process).create(&process).unwrap().run(barrier())
    };
    for target in ["gfx803", "gfx1010", "gfx1030"] {
        let outcomes = KERNELS.map(|kernel| without_policy(target, kernel));
        assert_eq!(outcomes, [Done, Objected("V4"), Objected("V4")], "{target}");
    }
    assert_eq!(["gfx906", "gfx1100"].map(|target| without_policy(target, "")), [Done, Done]);
}

#[test]
fn q16_gfx8_needs_its_ring_mapped_twice() {
    for kernel in KERNELS {
        // Past the end of both copies.
        let process = polaris(kernel);
        let queue = process.queue();
        for _ in 0..140 {
            wait_until(|| queue.fields().write_dispatch_id.load(SeqCst) - queue.read_index() < 64);
            assert_eq!(queue.run(barrier()), Done);
        }
    }
    let by_kernel =
        |change: fn(&Process, &mut Plan)| KERNELS.map(|kernel| polaris(kernel).try_queue(change));
    let twice_as_large = |process: &Process, plan: &mut Plan| {
        plan.set_ring(process.buffer(SYSTEM, 2 * PAGE));
        plan.args.ring_size /= 2;
    };
    assert_eq!(by_kernel(twice_as_large), [Objected("Q16"), Refused(EINVAL), Refused(EINVAL)]);
    assert_eq!(
        by_kernel(|process, plan| plan.set_ring(process.buffer(SYSTEM, PAGE))),
        [Objected("Q16"); 3]
    );
    assert_eq!(by_kernel(|_, plan| plan.args.ring_size /= 2), [Objected("Q16"); 3]);
}

#[test]
fn q16_later_chips_map_a_ring_once() {
    let double = |kernel| {
        Process::start("gfx906", kernel).try_queue(|process, plan| {
            plan.set_ring(process.doubled_page());
            plan.args.ring_size *= 2;
        })
    };
    assert_eq!(KERNELS.map(double), [Objected("Q16"), Refused(EINVAL), Refused(EINVAL)]);
}

#[test]
fn q13_recent_kernels_refuse_to_update_a_doubled_ring() {
    let update = |kernel| polaris(kernel).queue().update(|update| update.queue_priority = 15);
    assert_eq!(KERNELS.map(update), [Ok(()), Err(EFAULT), Err(EFAULT)]);

    let process = polaris("");
    assert_eq!(process.queue().update(|update| update.ring_base_address = 0), Ok(()));
    let halved = process.queue().update(|update| update.ring_size /= 2);
    assert_eq!(process.judge(halved), Objected("Q16"));
}

#[test]
fn d3_the_doorbells_are_one_page_indexed_by_queue_id() {
    let process = polaris("");
    let (neighbour, queue) = (process.queue(), process.queue());
    assert_eq!((queue.args.queue_id, queue.args.doorbell_offset % PAGE), (1, 0));
    let slice = process.host_memory(2 * PAGE);
    assert_eq!(process.mmap_device(slice, process.kfd, queue.args.doorbell_offset), Err(EINVAL));

    // A store of 64 bits rings the next queue too.
    let (first, _) = neighbour.enqueue(barrier());
    neighbour.fields().max_legacy_doorbell_dispatch_id_plus_1.store(first + 1, SeqCst);
    neighbour.ring_doorbell(first + 1);
    assert_eq!(process.wait_for_trouble(), Objected("D3"));
}

#[test]
fn d3_the_doorbell_counts_packets_and_never_goes_back() {
    // After two packets have run and a third has been written.
    let ring = |pointer, value| {
        let process = polaris("");
        let queue = process.queue();
        assert_eq!(queue.run(barrier()), Done);
        let (_, signal) = queue.enqueue(barrier());
        queue.ring_legacy_doorbell(pointer, value);
        process.completion(signal)
    };
    assert_eq!(ring(3, 3), Done);
    assert_eq!([ring(3, 1), ring(4, 4), ring(2, 3)], ["D3", "D3", "D5"].map(Objected));

    let process = polaris("");
    let queue = process.queue();
    let (index, signal) = queue.enqueue(barrier());
    queue.ring_legacy_doorbell(index, index as u32);
    process.let_queues_run();
    assert_eq!(signal.get(), 1, "the packet's index leaves it waiting");

    let outcome = process.try_queue(|_, plan| {
        plan.args.write_pointer_address = plan.descriptor.address + 56;
    });
    assert_eq!(outcome, Objected("D3"));
}

#[test]
fn a5_gfx8_takes_raw_pm4_and_frees_the_slot_when_told() {
    const ACQUIRE_MEM: [u32; 7] = [0xc005_5800, 0x2884_0000, !0, 0xff, 0, 0, 0];
    let run = |change: fn(&mut [u32; 16], [u32; 16])| {
        let process = polaris("");
        let queue = process.queue();
        let vendor_packet = queue.pm4(&ACQUIRE_MEM, SYSTEM);
        let mut slot = [0; 16];
        slot[0] = 0xc003_1000;
        slot[5..9].copy_from_slice(&vendor_packet[1..5]);
        slot[9..11].copy_from_slice(&[0xc005_4900, 7 << 8]);
        change(&mut slot, vendor_packet);
        let signal = queue.submit(slot);
        let outcome = process.outcome(|| queue.read_index() == 2);
        assert_eq!(signal.get(), 1, "the slot has no signal");
        (outcome, process.driver.counters().code_invalidations)
    };
    assert_eq!(run(|_, _| {}), (Done, 1));
    assert_eq!(run(|slot, _| slot[10] = 5 << 8), (Objected("A5"), 0));
    assert_eq!(run(|slot, vendor_packet| *slot = vendor_packet), (Objected("A5"), 0));
}

#[test]
fn x2_the_kernel_passes_on_no_error_of_gfx8() {
    let process = polaris("");
    process.enable_runtime(true).unwrap();
    let queue = process.queue();
    queue.submit([0x7fu32; 16]);
    assert_eq!(process.outcome(|| queue.inactive.get() == 32), Done);
    process.let_queues_run();
    assert_eq!(queue.error_word.read::<u64>(0), 0);
}

#[test]
fn m5_polaris_has_a_small_bar_beside_any_other_card() {
    let process = Process::acquired("gfx803,gfx906", "");
    let public = |gpu| process.allocate_on(gpu, COARSE | PUBLIC, PAGE).map(drop);
    assert_eq!([0, 1].map(public), [Err(EINVAL), Ok(())]);
    let on_peer = |gpu| process.map(process.allocate_on(gpu, COARSE, PAGE).unwrap(), 1 - gpu);
    assert_eq!([0, 1].map(on_peer), [Err(EINVAL), Ok(())]);
    let links = |node| process.driver.list_topology(format!("nodes/{node}/p2p_links").as_ref());
    assert_eq!([1, 2].map(|node| links(node).unwrap().len()), [1, 0]);
    assert_eq!(process.allocate(MMIO_REMAP | WRITABLE | COHERENT, PAGE), Err(ENOMEM));
}
