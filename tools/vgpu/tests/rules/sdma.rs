//! B: SDMA.

use kfd_sys::aql::{self, fence_scope, packet_type};

use crate::harness::packet::{HDP_FLUSH, halves};
use crate::harness::*;

/// Runs `test` on a new SDMA queue of each target, and asserts that it ends in an objection.
#[track_caller]
fn assert_objection(
    targets: &[&str],
    rule: &'static str,
    test: impl Fn(&Process, &Sdma<'_>) -> Outcome,
) {
    for target in targets {
        let process = Process::start(target, "");
        assert_eq!(test(&process, &process.sdma()), Objected(rule));
    }
}

/// A buffer whose words count up from 1.
fn numbered(process: &Process, flags: AllocFlags) -> Buffer {
    let buffer = process.buffer(flags, PAGE);
    buffer.write(0, std::array::from_fn::<u32, 1024, _>(|word| word as u32 + 1));
    buffer
}

#[test]
fn b1_the_doorbell_takes_the_write_pointer_in_bytes() {
    let wrong_rings: [fn(&Sdma<'_>, u64); 6] = [
        |sdma, end| sdma.queue.ring_doorbell(end / 4),
        |sdma, end| sdma.queue.ring_doorbell(end - 4),
        |sdma, end| sdma.queue.ring_doorbell(end % PAGE),
        |sdma, end| sdma.queue.doorbell.write(0, end as u32),
        |sdma, end| {
            sdma.set_write_pointer(end - 16);
            sdma.queue.ring_doorbell(end);
        },
        |sdma, _| sdma.queue.ring_doorbell(sdma.enqueue(&[0; 1020])),
    ];
    for ring in wrong_rings {
        assert_objection(&TARGETS, "B1", |process, sdma| {
            for _ in 0..2 {
                assert_eq!(sdma.run(&[0; 600]), Done);
                sdma.drain();
            }
            ring(sdma, sdma.enqueue(&sdma.fence(process.buffer(SYSTEM, PAGE), 1)));
            process.wait_for_trouble()
        });
    }
}

#[test]
fn b2_the_end_of_the_ring_is_filled_before_it_is_skipped() {
    assert_objection(&TARGETS, "B4", |_, sdma| {
        let words_left = || (PAGE - sdma.write_pointer() % PAGE) / 4;
        // This lap leaves a NOP's operands behind in the ring's second half.
        let mut lap = vec![0x7f; words_left() as usize];
        lap[0] = (lap.len() as u32 - 1) << 16;
        sdma.drain();
        sdma.queue.ring_doorbell(sdma.enqueue(&lap));
        sdma.drain();
        assert_eq!(sdma.run(&[0; 508]), Done);

        sdma.set_write_pointer(sdma.write_pointer() + 4 * words_left());
        sdma.run(&[])
    });
}

#[test]
fn b3_sdma_queues_run_out() {
    for (target, most) in TARGETS.into_iter().zip([16, 32, 12]) {
        let process = Process::start(target, "");
        let args = Plan::sdma(&process).args;
        let on_engine = |sdma_engine_id| kfd::CreateQueue {
            queue_type: kfd::queue_type::SDMA_BY_ENG_ID,
            sdma_engine_id,
            ..args
        };
        let create = |count, args| (0..count).for_each(|_| assert!(process.call(args).is_ok()));
        let per_engine = process.property("num_sdma_queues_per_engine");
        create(per_engine, on_engine(1));
        assert_eq!(process.call(on_engine(1)), Err(ENOMEM));
        create(most - per_engine, args);
        assert_eq!(process.call(args), Err(ENOMEM));
        process.queue();
    }
    let by_engine = Process::start("gfx906", OLD_KERNEL).try_queue(|process, plan| {
        *plan = Plan::sdma(process);
        plan.args.queue_type = kfd::queue_type::SDMA_BY_ENG_ID;
    });
    assert_eq!(by_engine, Refused(524), "the kernel's own ENOTSUPP");
}

#[test]
fn b4_a_copy_stores_its_length_less_one_up_to_a_limit() {
    for (target, most) in TARGETS.into_iter().zip([1 << 22, 1 << 30, 1 << 30]) {
        assert_objection(&[target], "B4", |process, sdma| {
            let (to, from) = (process.buffer(SYSTEM, 8 << 20), process.buffer(SYSTEM, 8 << 20));
            let bytes = most.min(6 << 20);
            from.write(u64::from(bytes) - 1, [7u8, 8]);
            assert_eq!(sdma.transfer(&packet::copy(to, from, bytes)), Done);
            assert_eq!(to.read::<[u8; 2]>(u64::from(bytes) - 1), [7, 0]);
            sdma.transfer(&packet::copy(to, from, most + 1))
        });
    }
    assert_objection(&TARGETS, "B4", |_, sdma| sdma.run(&[0x7f]));
}

#[test]
fn b5_a_fill_is_in_words_up_to_a_limit() {
    // The fill size, the address and the count.
    let changes: [fn(&mut [u32]); 3] =
        [|fill| fill[0] = 11, |fill| fill[1] += 2, |fill| fill[4] += 4];
    for change in changes {
        assert_objection(&TARGETS, "B5", |process, sdma| {
            let to = process.buffer(SYSTEM, 4 << 20);
            let mut fill = packet::fill(to, 0x1234_5678, 0x3f_ffe0);
            assert_eq!((sdma.transfer(&fill), to.read(0x3f_ffdc)), (Done, [0x1234_5678u32, 0]));
            change(&mut fill);
            sdma.transfer(&fill)
        });
    }
}

#[test]
fn b7_a_poll_compares_one_word_and_retries_forever() {
    assert_objection(&TARGETS, "B7", |process, sdma| {
        let gate = process.signal();
        let value = gate.0.from(8);
        let signal = sdma.submit(&packet::poll(value, 0, 0xfff));
        process.let_queues_run();
        assert_eq!(signal.get(), 1);
        // A poll of the low half alone passes while the signal is not 0.
        gate.set(1 << 32);
        assert_eq!(process.completion(signal), Done);
        sdma.run(&packet::poll(value.from(4), 0, 0xffe))
    });
}

#[test]
fn b7_a_poll_cannot_wait_before_gfx90a() {
    let wait = |target| {
        let process = Process::start(target, "early-polls");
        let (sdma, gate) = (process.sdma(), process.signal());
        assert_eq!(sdma.run(&packet::poll(gate.0.from(8), 1, 0xfff)), Done);
        let before = process.driver.counters().sdma_packets;
        let signal = sdma.submit(&packet::poll(gate.0.from(8), 0, 0xfff));
        wait_until(|| process.driver.counters().sdma_packets > before);
        // An ioctl on a queue waits for the step in which the poll is first tried.
        sdma.queue.update(|_| ()).unwrap();
        gate.set(0);
        process.completion(signal)
    };
    assert_eq!(["gfx900", "gfx906", "gfx908", "gfx90c"].map(wait), [Objected("B7"); 4]);
    assert_eq!(["gfx90a", "gfx942", "gfx1010", "gfx1100"].map(wait), [Done; 4]);
}

#[test]
fn b8_completion_by_atomic_needs_a_link_with_atomics() {
    for target in TARGETS {
        let decrement = |options| {
            let process = Process::start(target, options);
            let signal = process.signal();
            (process.sdma().run(&packet::decrement(signal.0.from(8))), signal.get())
        };
        assert_eq!([decrement(""), decrement("no-atomics")], [(Done, 0), (Objected("B8"), 1)]);
    }
}

#[test]
fn b8_a_fence_is_uncached_from_gfx10_on() {
    let fence_with_type_0 = |target| {
        let process = Process::start(target, "");
        process.sdma().run(&packet::fence(process.buffer(SYSTEM, PAGE), 1, 0))
    };
    assert_eq!(TARGETS.map(fence_with_type_0), [Done, Objected("B8"), Objected("B8")]);

    let process = Process::start("gfx1201", "");
    let word = process.buffer(SYSTEM, PAGE);
    let mut with_system_bit = packet::fence(word, 7, 3);
    with_system_bit[0] |= 1 << 20;
    assert_eq!((process.sdma().run(&with_system_bit), word.read(0)), (Done, 7_u32));
}

#[test]
fn b9_cache_packets_surround_a_copy_from_gfx10_on() {
    let (before, after) = (&packet::GCR_WRITE_BACK_AND_INVALIDATE[..], &packet::GCR_WRITE_BACK[..]);
    let test = |targets, before: &[u32], after: &[u32]| {
        assert_objection(targets, "B9", |process, sdma| {
            let to = process.buffer(COARSE, PAGE);
            let copy = packet::copy(to, numbered(process, SYSTEM), 8);
            assert_eq!((sdma.transfer(&copy), to.read(0)), (Done, [1u32, 2]));
            sdma.run(&[&HDP_FLUSH, before, &copy, after].concat())
        });
    };
    test(&TARGETS[1..], &[], after);
    test(&TARGETS[1..], after, after);
    test(&TARGETS[1..], before, &[]);
    test(&TARGETS[..1], before, after);
}

#[test]
fn b9_only_later_chips_copy_what_is_still_in_l2() {
    let copied = |target| {
        let process = Process::start(target, "");
        let (to, from) = (process.buffer(SYSTEM, PAGE), process.buffer(COARSE, PAGE));
        from.write(0, 0u64);
        let header = header(packet_type::KERNEL_DISPATCH, fence_scope::SYSTEM, fence_scope::AGENT);
        let store =
            aql::Dispatch { header, ..process.code().dispatch("store", &[from.address, 7]) };
        let sdma = process.sdma();
        assert_eq!(
            [process.queue().run(store), sdma.transfer(&packet::copy(to, from, 8))],
            [Done; 2]
        );
        to.read::<u64>(0)
    };
    assert_eq!(TARGETS.map(copied), [0, 7, 7]);
}

#[test]
fn b10_the_hdp_is_flushed_before_a_copy_from_vram() {
    for flush in [&[][..], &[8, 0, 0, 0, 0, 0]] {
        assert_objection(&TARGETS, "B10", |process, sdma| {
            let to = process.buffer(SYSTEM, PAGE);
            let copy = packet::copy(to, numbered(process, COARSE | PUBLIC), 8);
            assert_eq!((sdma.transfer(&copy), to.read(0)), (Done, [1u32, 2]));
            let [before, after] = sdma.cache_packets();
            sdma.run(&[flush, before, &copy, after].concat())
        });
    }
}

#[test]
fn b11_a_rectangle_has_aligned_bases_and_pitches() {
    // Two rows of 4 bytes, from rows of `pitch` bytes at (4, 1) to packed rows.
    let rectangle = |to: Buffer, from: Buffer, pitch: u32| {
        let source = [&halves(from)[..], &[1 << 16 | 4, (pitch - 1) << 13, 255]].concat();
        let target = [&halves(to)[..], &[0, 3 << 13, 255]].concat();
        [&[0x401][..], &source, &target, &[1 << 16 | 3, 0]].concat()
    };
    for (offset, pitch) in [(2, 16), (0, 18)] {
        assert_objection(&TARGETS, "B11", |process, sdma| {
            let (to, from) = (process.buffer(SYSTEM, PAGE), numbered(process, SYSTEM));
            assert_eq!(
                (sdma.transfer(&rectangle(to, from, 16)), to.read(0)),
                (Done, [6u32, 10, 0])
            );
            sdma.transfer(&rectangle(to, from.from(offset), pitch))
        });
    }
}
