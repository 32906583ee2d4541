//! D: doorbells and ordering.

use kfd_sys::{amd, aql};

use crate::harness::*;

#[test]
fn d1_doorbells_are_mmapped_as_one_slice() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let offset = process.queue().args.doorbell_offset;
        assert_eq!(offset >> 63, 1);
        let mmap =
            |(bytes, offset)| process.mmap_device(process.host_memory(bytes), process.kfd, offset);
        let slice = offset & !0x1fff;
        assert_eq!(mmap((2 * PAGE, slice)), Ok(()));
        let wrong = [(PAGE, slice), (4 * PAGE, slice), (2 * PAGE, slice & !(1 << 63))];
        assert_eq!(wrong.map(mmap), [Err(EINVAL); 3]);

        let (place, flags) = (process.host_memory(2 * PAGE), libc::MAP_PRIVATE | libc::MAP_FIXED);
        let private = process.mmap(place.address, place.bytes, flags, process.kfd, slice);
        assert_eq!(process.judge(private), Objected("D1"));
    }
}

#[test]
fn d1_copy_queues_have_fixed_doorbells_after_the_kernels_own() {
    for (target, places) in
        [("gfx906", [0x800, 0x850, 0x1800]), ("gfx1100", [0x808, 0x858, 0x1808])]
    {
        let process = Process::start(target, "");
        assert_eq!([(); 3].map(|()| process.sdma().queue.args.doorbell_offset & 0x1fff), places);
    }
}

#[test]
fn d1_a_doorbells_place_is_not_its_queues_id() {
    let process = Process::start("gfx1030", "");
    let (_first, queue) = (process.sdma(), process.queue());
    let (index, signal) = queue.enqueue(barrier());
    let slice = queue.doorbell.address - (queue.args.doorbell_offset & 0x1fff);
    let by_id = Buffer { address: slice + 8 * u64::from(queue.args.queue_id), ..queue.doorbell };
    by_id.write(0, index);
    process.let_queues_run();
    assert_eq!(signal.get(), 1);
    queue.ring_doorbell(index);
    assert_eq!(process.completion(signal), Done);
}

#[test]
fn d2_the_doorbell_takes_the_last_packets_index_in_64_bits() {
    let wrong_rings: [fn(&Queue<'_>, u64); 2] = [
        |queue, index| queue.ring_doorbell(index + 2),
        |queue, index| queue.doorbell.write(0, index as u32),
    ];
    for target in TARGETS {
        for ring in wrong_rings {
            let process = Process::start(target, "");
            let queue = process.queue();
            let (index, signal) = queue.enqueue(barrier());
            ring(&queue, index);
            assert_eq!(process.completion(signal), Objected("D2"));
        }
    }
}

#[test]
fn d2_a_doorbell_at_the_write_index_runs_the_packets_before_it() {
    let process = Process::start("gfx1100", "");
    let queue = process.queue();
    queue.fields().queue_type.store(amd::queue_type::SINGLE, SeqCst);
    for beyond in [1, 0, 1] {
        let (index, signal) = queue.enqueue(barrier());
        queue.ring_doorbell(index + beyond);
        assert_eq!(process.completion(signal), Done);
    }
}

#[test]
fn d2_a_doorbell_that_is_too_low_leaves_the_last_packet_waiting() {
    let process = Process::start("gfx1100", "");
    let queue = process.queue();
    queue.fields().queue_type.store(amd::queue_type::SINGLE, SeqCst);
    let (index, signal) = queue.enqueue(barrier());
    queue.ring_doorbell(index - 1);
    process.let_queues_run();
    assert_eq!(signal.get(), 1);
    queue.ring_doorbell(index);
    assert_eq!(process.completion(signal), Done);
}

#[test]
fn d4_the_header_is_written_after_the_body() {
    let process = Process::start("gfx1100", "");
    let (queue, gate) = (process.queue(), process.signal());
    // The gate holds the packet, so the late store lands between its fetch and its end.
    let signal =
        queue.submit(aql::Barrier { dep_signal: [gate.address(), 0, 0, 0, 0], ..barrier() });
    wait_until(|| process.driver.counters().aql_packets == 2);
    queue.slot(1).write(16, process.signal().address());
    gate.set(0);
    assert_eq!(process.completion(signal), Objected("A3"));
}

#[test]
fn d5_the_write_index_advances_before_the_doorbell() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let queue = process.queue();
        // Off the GPU meanwhile, which could otherwise see the header first and object to that (A8).
        queue.update(|update| update.queue_percentage = 0).unwrap();
        let signal = queue.fill_slot(1, barrier());
        queue.ring_doorbell(1);
        queue.update(|_| {}).unwrap();
        assert_eq!(process.completion(signal), Objected("D5"));
    }
}

#[test]
fn d6_a_kernel_rings_only_doorbells_that_are_mapped_for_it() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let queue = process.queue();
        let address = queue.doorbell.address - (queue.args.doorbell_offset & 0x1fff);
        let allocate = |bytes| {
            let slice = Buffer { address, bytes, ..Buffer::default() };
            process.allocate_at(0, DOORBELL | WRITABLE | COHERENT, slice)
        };
        let doorbells = allocate(2 * PAGE).unwrap();
        process.map(doorbells, 0).unwrap();
        let (index, signal) = queue.enqueue(barrier());
        assert_eq!(process.gpu_store(queue.doorbell.address, index), Done);
        assert_eq!(process.completion(signal), Done);

        assert_eq!(allocate(PAGE), Err(EINVAL));
        process.unmap(doorbells, 0).unwrap();
        assert_eq!(process.gpu_store(queue.doorbell.address, index), NotPresent(address));
    }
}

#[test]
fn d8_the_flush_page_is_one_page_and_may_be_missing() {
    let flags = MMIO_REMAP | WRITABLE | COHERENT;
    let process = Process::acquired("gfx906", "");
    let page = process.allocate(flags, PAGE).unwrap();
    assert_eq!(process.mmap_device(page, process.kfd, page.mmap_offset), Ok(()));
    assert_eq!(process.mmap_device(page, process.gpus[0].render, page.mmap_offset), Err(EINVAL));
    assert_eq!(process.allocate(flags, 2 * PAGE), Err(EINVAL));
    assert_eq!(Process::acquired("gfx906", "no-hdp").allocate(flags, PAGE), Err(ENOMEM));
}
