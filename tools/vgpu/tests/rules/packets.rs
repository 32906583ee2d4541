//! A: the `amd_queue_t` and its packets.

use std::mem::offset_of;

use kfd_sys::amd;
use kfd_sys::aql::{self, header_shift};

use crate::harness::*;

#[test]
fn a1_the_queue_struct_is_aligned_and_holds_both_indices() {
    for target in TARGETS {
        let at = |offset| {
            Process::start(target, "").try_queue(|_, plan| {
                let fields: [u64; 32] = plan.descriptor.read(0);
                plan.descriptor.write(offset, fields);
                plan.args.read_pointer_address += offset;
                plan.args.write_pointer_address += offset;
                // The harness reaches the indices through an aligned struct.
                plan.descriptor = plan.descriptor.from(offset & !63);
            })
        };
        assert_eq!([at(64), at(32)], [Done, Objected("A1")]);
        let apart =
            Process::start(target, "").try_queue(|_, plan| plan.args.write_pointer_address += 512);
        assert_eq!(apart, Objected("A1"));
    }
}

#[test]
fn a2_every_field_is_set_before_the_queue_is_created() {
    let fields = [
        offset_of!(amd::Queue, read_dispatch_id_field_base_byte_offset),
        offset_of!(amd::Queue, read_dispatch_id),
        offset_of!(amd::Queue, write_dispatch_id),
        offset_of!(amd::Queue, group_segment_aperture_base_hi),
        offset_of!(amd::Queue, private_segment_aperture_base_hi),
        offset_of!(amd::Queue, max_cu_id),
        offset_of!(amd::Queue, max_wave_id),
        offset_of!(amd::Queue, queue_properties),
    ];
    for target in TARGETS {
        let outcome =
            |change: &dyn Fn(&Plan)| Process::start(target, "").try_queue(|_, plan| change(plan));
        for offset in fields.map(|offset| offset as u64) {
            let flip = |plan: &Plan| {
                plan.descriptor.write(offset, plan.descriptor.read::<u32>(offset) ^ 2)
            };
            assert_eq!(outcome(&flip), Objected("A2"), "field at {offset}");
        }
        let no_signal = outcome(&|plan| plan.fields().queue_inactive_signal.store(0, SeqCst));
        let zeroed_slot = outcome(&|plan| plan.ring.write(PAGE - 64, 0u16));
        assert_eq!([no_signal, zeroed_slot], [Objected("A2"); 2]);
    }
}

#[test]
fn a3_a_slot_is_reused_only_after_the_read_index_has_passed_it() {
    let process = Process::start("gfx1100", "");
    let (queue, gate) = (process.queue(), process.signal());
    let slots = queue.ring.bytes / 64;
    for index in 1..2 * slots {
        wait_until(|| index - queue.read_index() < slots);
        queue.submit(barrier());
    }
    wait_until(|| queue.read_index() == 2 * slots);

    queue.submit(aql::Barrier { dep_signal: [gate.address(), 0, 0, 0, 0], ..barrier() });
    for _ in 1..slots {
        queue.submit(barrier());
    }
    process.let_queues_run();
    assert_eq!(queue.run(barrier()), Objected("A3"));
}

#[test]
fn a4_descriptors_code_and_arguments_are_aligned() {
    // A descriptor's third word is the distance to its code.
    let changes: [fn(&mut aql::Dispatch, Buffer); 3] = [
        |dispatch, _| dispatch.kernarg_address += 8,
        |dispatch, _| dispatch.kernel_object += 32,
        |_, descriptor| descriptor.write(16, descriptor.read::<i64>(16) + 128),
    ];
    for target in TARGETS {
        for change in changes {
            let process = Process::start(target, "");
            let (queue, code) = (process.queue(), process.code());
            let mut dispatch = code.dispatch("store", &[process.buffer(SYSTEM, PAGE).address, 1]);
            assert_eq!(queue.run(dispatch), Done);
            change(&mut dispatch, code.symbol("store.kd"));
            assert_eq!(queue.run(dispatch), Objected("A4"));
        }
    }
}

#[test]
fn a5_pm4_comes_in_a_vendor_packet_of_one_shape() {
    // The opcode, the valid bit, the count of remaining words, and a length that cuts the command.
    for (word, flipped) in [(1, 1 << 8), (4, 1 << 23), (5, 1), (4, 3)] {
        for target in TARGETS {
            let process = Process::start(target, "");
            let queue = process.queue();
            let mut packet = queue.pm4(&[0xc000_1000, 0], SYSTEM);
            assert_eq!(queue.run(packet), Done);
            packet[word] ^= flipped;
            assert_eq!(queue.run(packet), Objected("A5"));
        }
    }
}

#[test]
fn only_the_barrier_bit_keeps_packets_from_overlapping() {
    for has_barrier in [true, false] {
        let process = Process::start("gfx1030", "");
        let (queue, code, flags) = (process.queue(), process.code(), process.buffer(SYSTEM, PAGE));
        let (started, released, overtaken) = (flags, flags.from(8), flags.from(16));
        queue.submit(code.dispatch("linger", &[started.address, released.address]));
        let mut second = code.dispatch("store", &[overtaken.address, 1]);
        second.header &= !(u16::from(!has_barrier) << header_shift::BARRIER);
        let signal = queue.submit(second);

        wait_until(|| started.read::<u64>(0) == 1);
        if has_barrier {
            process.let_queues_run();
            assert_eq!(process.driver.counters().dispatches, 1);
        } else {
            wait_until(|| overtaken.read::<u64>(0) == 1);
        }
        assert_eq!(signal.get(), 1);
        released.write(0, 1u64);
        assert_eq!(process.completion(signal), Done);
    }
}

#[test]
fn a4_a_kernel_with_preloaded_arguments_is_entered_256_bytes_later() {
    const PRELOADED_WORDS: u64 = 58;
    let run = |target, change: fn(Buffer, Buffer)| {
        let process = Process::start(target, "");
        let (code, to) = (process.code(), process.buffer(SYSTEM, PAGE));
        change(code.symbol("store.kd"), code.symbol("store"));
        (process.queue().run(code.dispatch("store", &[to.address, 7])), to.read::<u64>(0))
    };
    assert_eq!(run("gfx942", |_, entry| entry.write(0, [u32::MAX; 64])), (Done, 7));
    let without_preloading = |descriptor: Buffer, entry: Buffer| {
        entry.write(0, [u32::MAX; 64]);
        descriptor.write(PRELOADED_WORDS, 0u16);
    };
    assert_eq!(run("gfx942", without_preloading), (Objected("X3"), 0));
    assert_eq!(
        run("gfx906", |descriptor, _| descriptor.write(PRELOADED_WORDS, 1u16)),
        (Objected(""), 0)
    );
}

#[test]
fn a6_a_change_of_the_profiling_bit_waits_for_a_change_of_the_queue() {
    let changes: [fn(&Queue<'_>); 2] = [
        |queue| queue.update(|_| ()).unwrap(),
        |queue| {
            let (queue_id, mask) = (queue.args.queue_id, !0_u32);
            let cu_mask_ptr = &raw const mask as u64;
            queue.process.call(kfd::SetCuMask { queue_id, num_cu_mask: 32, cu_mask_ptr }).unwrap();
        },
    ];
    for change in changes {
        let process = Process::start("gfx1100", "");
        let (queue, to) = (process.queue(), process.buffer(SYSTEM, PAGE));
        let dispatch = process.code().dispatch("store", &[to.address, 1]);
        let is_stamped = || {
            let signal = queue.submit(dispatch);
            assert_eq!(process.completion(signal), Done);
            signal.end_ts.load(SeqCst) != 0
        };
        assert!(!is_stamped());
        queue
            .fields()
            .queue_properties
            .fetch_or(amd::QueueProperties::ENABLE_PROFILING.bits(), SeqCst);
        assert!(!is_stamped());
        change(&queue);
        assert!(is_stamped());
    }
}

#[test]
fn a7_gfx12_counts_groups_along_y_and_z_in_16_bits() {
    let run = |target, grid_size| {
        let process = Process::start(target, "fast");
        let dispatch = process.code().dispatch("store", &[]);
        let workgroup_size = [1, 2, 1];
        process.queue().run(aql::Dispatch { setup: 3, workgroup_size, grid_size, ..dispatch })
    };
    let grids = [[1 << 20, 2 << 16, 1 << 16], [1, (2 << 16) + 1, 1], [1, 1, (1 << 16) + 1]];
    assert_eq!(grids.map(|grid| run("gfx1201", grid)), [Done, Objected("A7"), Objected("A7")]);
    assert_eq!(grids.map(|grid| run("gfx1100", grid)), [Done; 3]);
}

#[test]
fn a_barrier_or_needs_a_signal() {
    let process = Process::start("gfx1100", "");
    let (queue, met) = (process.queue(), process.signal());
    met.set(0);
    let scope = aql::fence_scope::SYSTEM;
    let any =
        aql::Barrier { header: header(aql::packet_type::BARRIER_OR, scope, scope), ..barrier() };
    assert_eq!(queue.run(aql::Barrier { dep_signal: [0, met.address(), 0, 0, 0], ..any }), Done);
    assert_eq!(queue.run(any), Objected(""));
}

#[test]
fn a8_a_header_is_valid_only_once_the_write_index_has_passed_it() {
    for (target, packets) in [("gfx803", 1), ("gfx906", 2), ("gfx1100", 1)] {
        let process = Process::start(target, "");
        let queue = process.queue();
        let (_, reserved) = queue.enqueue(barrier());
        process.let_queues_run();
        assert_eq!((queue.run(barrier()), reserved.get()), (Done, 0));

        let early: Vec<_> = (3..3 + packets).map(|at| queue.fill_slot(at, barrier())).collect();
        assert_eq!(process.completion(early[0]), Objected("A8"));
    }
}
