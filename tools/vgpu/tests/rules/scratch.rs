//! S: scratch.

use kfd_sys::amd::QueueProperties;
use kfd_sys::aql;

use crate::harness::*;

/// A kernel that needs scratch, and the buffer where it leaves the sum of 0 to 31.
fn spill(process: &Process) -> (aql::Dispatch, Buffer) {
    let sum = process.buffer(SYSTEM, PAGE);
    (process.code().dispatch("spill", &[sum.address, 32]), sum)
}

/// Asserts on every target that a dispatch works with correct scratch, and what it gives after a change.
#[track_caller]
fn assert_objection(targets: &[&str], rule: &'static str, change: fn(&Process, &mut Scratch)) {
    for target in targets {
        let process = Process::start(target, "");
        let (queue, (dispatch, sum)) = (process.queue(), spill(&process));
        let mut scratch = Scratch::new(&process, dispatch.private_segment_size);
        scratch.install(&queue);
        assert_eq!((queue.run(dispatch), sum.read(0)), (Done, 496u64));
        change(&process, &mut scratch);
        scratch.install(&queue);
        assert_eq!(queue.run(dispatch), Objected(rule));
    }
}

/// Waits for the queue to stall, and returns the inactive signal's value.
#[track_caller]
fn stall(queue: &Queue<'_>) -> i64 {
    assert_eq!(queue.process.outcome(|| queue.inactive.get() != 0), Done);
    queue.inactive.get()
}

fn supply(queue: &Queue<'_>, private_bytes: u32) -> Scratch {
    let scratch = Scratch::new(queue.process, private_bytes);
    scratch.install(queue);
    queue.inactive.set(0);
    scratch
}

#[test]
fn s1_a_queue_stalls_until_it_has_scratch() {
    for (target, request) in TARGETS.into_iter().zip([1, 0x400, 0x400]) {
        let process = Process::start(target, "");
        let (queue, (dispatch, sum)) = (process.queue(), spill(&process));
        let signal = queue.submit(dispatch);
        assert_eq!(stall(&queue), request);
        // The fields alone do not resume it.
        Scratch::new(&process, dispatch.private_segment_size).install(&queue);
        process.let_queues_run();
        assert_eq!(signal.get(), 1);
        queue.inactive.set(0);
        assert_eq!((process.completion(signal), sum.read(0)), (Done, 496u64));

        let signal = queue.submit(aql::Dispatch { private_segment_size: 4096, ..dispatch });
        assert_eq!(stall(&queue), request);
        queue.inactive.set(0);
        assert_eq!(process.completion(signal), Objected("S1"));
    }
}

#[test]
fn s2_the_packet_that_asks_may_be_past_the_read_index() {
    let serve = |searches: bool| {
        let process = Process::start("gfx1100", "late-read-index");
        let (queue, (dispatch, _)) = (process.queue(), spill(&process));
        // Held back, then let go at once, so that the read index has no quiet moment to catch up.
        queue.update(|update| update.queue_percentage = 0).unwrap();
        queue.submit(barrier());
        let signal = queue.submit(dispatch);
        queue.update(|_| {}).unwrap();
        stall(&queue);
        let mut sizes = (queue.read_index()..3).map(|index| queue.slot(index).read::<u32>(24));
        supply(&queue, sizes.find(|&size| size != 0 || !searches).unwrap().max(4));
        process.completion(signal)
    };
    assert_eq!([serve(true), serve(false)], [Done, Objected("S1")]);
}

#[test]
fn s3_scratch_is_writable_vram_for_every_wave() {
    assert_objection(&TARGETS, "S3", |process, scratch| {
        scratch.set_memory(process.buffer(VRAM | WRITABLE, scratch.memory.bytes - PAGE));
    });
    assert_objection(&TARGETS, "S3", |process, scratch| {
        scratch.set_memory(process.buffer(VRAM, scratch.memory.bytes));
    });
    assert_objection(&TARGETS, "S3", |process, scratch| {
        scratch.set_memory(process.buffer(SYSTEM, scratch.memory.bytes));
    });
}

#[test]
fn s4_the_ring_size_counts_waves_and_units_as_the_chip_does() {
    assert_objection(&TARGETS, "S4", |_, scratch| scratch.wave_units -= 1);
    assert_objection(&TARGETS, "S4", |_, scratch| scratch.waves *= 2);
    assert_objection(&["gfx906", "gfx1030"], "S4", |_, scratch| scratch.waves -= 1);
    // As on older chips: waves for the whole GPU, and units of 1024 bytes.
    assert_objection(&["gfx1100"], "S4", |process, scratch| {
        scratch.waves *= process.shader_engines()
    });
    assert_objection(&["gfx1100"], "S4", |_, scratch| scratch.wave_units /= 4);
}

#[test]
fn s5_the_descriptor_has_the_chips_format() {
    assert_objection(&TARGETS, "S5", |_, scratch| scratch.descriptor[1] ^= 3 << 30);
    assert_objection(&["gfx1030", "gfx1100"], "S5", |_, scratch| {
        scratch.descriptor[3] = 0x00ea_4fac
    });
    assert_objection(&["gfx906", "gfx1100"], "S5", |_, scratch| {
        scratch.descriptor[3] = 0x2181_4fac
    });
}

#[test]
fn s6_the_location_is_an_address_and_the_lane_size_is_for_64_lanes() {
    assert_objection(&TARGETS, "S6", |_, scratch| scratch.backing_location = 0);
    assert_objection(&["gfx1030", "gfx1100"], "S6", |_, scratch| scratch.lane_bytes *= 2);
}

#[test]
fn s7_scratch_stays_while_the_queue_names_it() {
    assert_objection(&TARGETS, "S7", |process, scratch| process.unmap(scratch.memory, 0).unwrap());
}

#[test]
fn s7_single_use_scratch_is_given_back_before_the_queue_goes_on() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (queue, (dispatch, sum)) = (process.queue(), spill(&process));
        let (_, next) = (queue.submit(dispatch), queue.submit(barrier()));
        stall(&queue);
        queue.fields().queue_properties.fetch_or(QueueProperties::USE_SCRATCH_ONCE.bits(), SeqCst);
        let scratch = supply(&queue, dispatch.private_segment_size);
        assert_eq!((stall(&queue), sum.read(0)), (512, 496u64));

        process.unmap(scratch.memory, 0).unwrap();
        Scratch::default().install(&queue);
        queue.inactive.set(0);
        process.let_queues_run();
        assert_eq!(next.get(), 1);
        queue
            .fields()
            .queue_properties
            .fetch_and(!QueueProperties::USE_SCRATCH_ONCE.bits(), SeqCst);
        assert_eq!(process.completion(next), Done);
    }
}

#[test]
fn s8_only_recent_firmware_has_asynchronous_reclaim() {
    let without = TARGETS.map(|target| (target, "", false));
    let by_firmware = [("gfx942", "firmware=176", false), ("gfx942", "firmware=177", true)];
    for (target, options, has_it) in without.into_iter().chain(by_firmware) {
        let with_caps = |caps| {
            let process = Process::start(target, options);
            let queue = process.queue();
            assert_eq!(queue.fields().caps.fetch_or(caps, SeqCst), u32::from(has_it));
            queue.submit(spill(&process).0);
            process.outcome(|| queue.inactive.get() != 0)
        };
        let offered = if has_it { Done } else { Objected("S8") };
        assert_eq!([with_caps(0), with_caps(2)], [Done, offered], "{target} {options}");
    }
}

/// A queue that offers asynchronous reclaim, and whose last two packets have used its scratch.
fn reclaimable(process: &Process) -> (Queue<'_>, Scratch) {
    let (queue, (dispatch, _)) = (process.queue(), spill(process));
    queue.fields().caps.fetch_or(2, SeqCst);
    let first = queue.submit(dispatch);
    stall(&queue);
    queue.fields().scratch_last_used_index.store(u64::MAX, SeqCst);
    let scratch = supply(&queue, dispatch.private_segment_size);
    assert_eq!([process.completion(first), queue.run(dispatch)], [Done, Done]);
    (queue, scratch)
}

#[test]
fn s8_reclaiming_takes_the_queue_off_the_gpu() {
    for suspends in [true, false] {
        let process = Process::start("gfx942", "");
        let (queue, scratch) = reclaimable(&process);
        let last_use = || (0..8).map(|xcc| queue.descriptor.read::<u64>(256 + 16 * xcc)).max();
        let last = queue.fields().write_dispatch_id.load(SeqCst) - 1;
        assert_eq!(last_use(), Some(0));
        if suspends {
            queue.update(|update| update.queue_percentage = 0).unwrap();
            assert_eq!(last_use(), Some(last));
        }
        queue.fields().scratch_last_used_index.store(last, SeqCst);
        if suspends {
            queue.update(|_| ()).unwrap();
        }
        process.unmap(scratch.memory, 0).unwrap();
        queue.submit(spill(&process).0);
        let asks_again = process.outcome(|| queue.inactive.get() != 0);
        assert_eq!(asks_again, if suspends { Done } else { Objected("S7") });
    }
}

#[test]
fn s9_reduced_scratch_still_holds_a_whole_work_group() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (queue, (dispatch, _)) = (process.queue(), spill(&process));
        Scratch::new(&process, dispatch.private_segment_size).install(&queue);
        let in_groups_of = |waves| {
            let items = waves * process.property("wave_front_size");
            let (workgroup_size, grid_size) = ([items as u16, 1, 1], [20 * items, 1, 1]);
            queue.run(aql::Dispatch { workgroup_size, grid_size, ..dispatch })
        };
        assert_eq!([in_groups_of(2), in_groups_of(3)], [Done, Objected("S9")]);
    }
}

#[test]
fn s10_the_packet_adds_room_for_a_dynamic_stack() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (queue, sum) = (process.queue(), process.buffer(SYSTEM, PAGE));
        let declared = process.code().dispatch("recurse", &[sum.address, 20]);
        let private_segment_size = declared.private_segment_size + 2048;
        Scratch::new(&process, private_segment_size).install(&queue);
        let with_stack = aql::Dispatch { private_segment_size, ..declared };
        assert_eq!((queue.run(with_stack), sum.read(0)), (Done, 210u64));
        assert_eq!(queue.run(declared), Objected("S10"));
        let message = process.driver.objections().remove(0).message;
        assert!(message.ends_with(", in kernel `recurse`"), "{message}");
    }
}

#[test]
fn s6_gfx8_counts_from_the_scratch_base() {
    assert_objection(&["gfx803"], "S6", |_, scratch| scratch.set_memory(scratch.memory));
    assert_objection(&["gfx803"], "S6", |process, _| {
        let (va_addr, gpu_id) = (CACHED_ADDRESSES.start, process.gpus[0].id);
        process.call(kfd::SetScratchBackingVa { va_addr, gpu_id, pad: 0 }).unwrap();
    });
}

#[test]
fn s3_each_xcc_has_scratch_of_its_own() {
    assert_objection(&["gfx942", "gfx950:dpx"], "S3", |process, scratch| {
        scratch.set_memory(process.buffer(VRAM | WRITABLE, scratch.descriptor[2].into()));
    });
}

#[test]
fn s4_waves_are_those_of_one_xcc_or_from_gfx11_of_one_engine() {
    assert_objection(&["gfx942"], "S4", |process, scratch| scratch.waves *= process.xccs());
    assert_objection(&["gfx1151", "gfx1201"], "S4", |process, scratch| {
        scratch.waves *= process.shader_engines();
    });
}

#[test]
fn s11_a_cooperative_grid_needs_scratch_for_the_largest_engines_groups() {
    let run = |waves_per_engine: u32| {
        // Its 38 compute units lie in engines of 10, 10, 9 and 9, and each has LDS for two groups.
        let process = Process::start("gfx942:cpx", "");
        let (queue, (dispatch, _)) = (process.queue(), spill(&process));
        let queue_id = queue.args.queue_id;
        process.call(kfd::AllocQueueGws { queue_id, num_gws: 1, ..Default::default() }).unwrap();
        let mut scratch = Scratch::new(&process, dispatch.private_segment_size);
        scratch.waves = 4 * waves_per_engine;
        scratch.descriptor[2] = scratch.descriptor[2] / 2 * waves_per_engine;
        scratch.set_memory(process.buffer(VRAM | WRITABLE, scratch.descriptor[2].into()));
        scratch.install(&queue);
        let (workgroup_size, grid_size) = ([1; 3], [76, 1, 1]);
        queue.run(aql::Dispatch {
            workgroup_size,
            grid_size,
            group_segment_size: 32 << 10,
            ..dispatch
        })
    };
    assert_eq!([run(20), run(19)], [Done, Objected("S11")]);
}
