//! X: queue errors and traps.

use kfd_sys::aql;
use kfd_sys::kfd::exception;

use crate::harness::*;

/// A chip of each trap handler's layout, but for gfx8's.
const TRAPPING: [&str; 6] = ["gfx906", "gfx942", "gfx1010", "gfx1030", "gfx1151", "gfx1201"];

type Spoil = fn(&mut aql::Dispatch);

/// Ways to spoil a dispatch, each with its bit of the inactive signal and its exception code.
const BAD_PACKETS: [(Spoil, i64, u32); 6] = [
    (|packet| packet.setup = 0, 2, 16),
    (|packet| packet.group_segment_size = 65540, 4, 17),
    (|packet| packet.kernel_object = 0, 8, 18),
    (|packet| packet.header |= 0x7f, 32, 20),
    (|packet| packet.workgroup_size = [1025, 1, 1], 64, 21),
    (|packet| (packet.header, packet.setup) = (0, 0x7f), 256, 23),
];

/// A queue that has run a good dispatch, and then been given a spoiled one.
fn spoiled(process: &Process, spoil: Spoil) -> (Queue<'_>, Signal) {
    let queue = process.queue();
    let mut dispatch = process.code().dispatch("store", &[process.buffer(SYSTEM, PAGE).address, 1]);
    assert_eq!(queue.run(dispatch), Done);
    spoil(&mut dispatch);
    let signal = queue.submit(dispatch);
    (queue, signal)
}

#[test]
fn x1_a_bad_packet_sets_a_bit_of_the_inactive_signal() {
    for target in TARGETS {
        let process = Process::start(target, OLD_KERNEL);
        for (spoil, bit, _) in BAD_PACKETS {
            let (queue, signal) = spoiled(&process, spoil);
            assert_eq!(process.outcome(|| queue.inactive.get() != 0), Done);
            process.let_queues_run();
            assert_eq!(
                (queue.inactive.get(), signal.get(), queue.error_word.read(0)),
                (bit, 1, 0u64)
            );
        }
    }
}

#[track_caller]
fn reported_bits(queue: &Queue<'_>) -> Result<u64, Outcome> {
    match queue.process.outcome(|| queue.process.poll_event(queue.error_event).is_some()) {
        Done => Ok(queue.error_word.read(0)),
        trouble => Err(trouble),
    }
}

#[test]
fn x2_with_runtime_enable_errors_reach_the_error_word() {
    for target in TARGETS {
        let process = Process::start(target, "");
        process.enable_runtime(true).unwrap();
        for (spoil, _, code) in BAD_PACKETS {
            let (queue, signal) = spoiled(&process, spoil);
            assert_eq!((reported_bits(&queue), signal.get()), (Ok(1 << (code - 1)), 1));
        }
    }
}

#[test]
fn x3_without_a_handler_traps_are_skipped_and_exceptions_hang() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (queue, code, after) = (process.queue(), process.code(), process.buffer(SYSTEM, PAGE));
        assert_eq!(
            (queue.run(code.dispatch("trap", &[after.address])), after.read(0)),
            (Done, 1u64)
        );
        assert_eq!(queue.run(code.dispatch("illegal", &[after.address])), Objected("X3"));
    }
}

#[test]
fn x3_the_first_gfx11_chips_skip_traps_even_with_a_handler() {
    let enters_handler = |target, kernel| {
        let process = Process::start(target, kernel);
        let (code, after) = (process.code(), process.buffer(SYSTEM, PAGE));
        let memory = code.install_trap_handler(TrapOrders::RESUME);
        assert_eq!(process.queue().run(code.dispatch("trap", &[after.address])), Done);
        memory.read::<u64>(16) != 0
    };
    for kernel in KERNELS {
        let targets = ["gfx1100", "gfx1103", "gfx1150"];
        assert_eq!(targets.map(|target| enters_handler(target, kernel)), [false, false, true]);
    }
}

#[test]
fn x3_there_a_compiled_abort_is_heard_only_with_runtime_enable() {
    let report = |kernel, name| {
        let process = Process::start("gfx1100", kernel);
        assert_eq!(process.enable_runtime(true).is_err(), kernel == OLD_KERNEL);
        let (queue, code) = (process.queue(), process.code());
        code.install_trap_handler(TrapOrders::report(exception::WAVE_ILLEGAL_INSTRUCTION));
        queue.submit(code.dispatch(name, &[0]));
        reported_bits(&queue)
    };
    let aborts = KERNELS.map(|kernel| report(kernel, "abort_as_compiled"));
    assert_eq!(aborts, [Err(Objected("X3")), Ok(1), Ok(1)]);
    assert_eq!(report("", "illegal"), Ok(8), "exceptions still reach the handler");
}

#[test]
fn x4_the_handler_steps_past_the_trap() {
    for target in TRAPPING {
        let process = Process::start(target, "");
        let instruction = if process.generation() >= 11 { 0xbf90_0002 } else { 0xbf92_0002 };
        let id_bit = if process.generation() >= 12 { 60 } else { 48 };
        let (queue, code, after) = (process.queue(), process.code(), process.buffer(SYSTEM, PAGE));
        let memory = code.install_trap_handler(TrapOrders::RESUME);
        let dispatch = code.dispatch("trap", &[after.address]);
        assert_eq!(queue.run(dispatch), Done);
        let ttmp: u64 = memory.read(16);
        let at_pc: u32 = code.image.read(ttmp % (1 << 48) - code.image.address);
        assert_eq!((ttmp >> id_bit & 0xff, at_pc), (2, instruction));

        TrapOrders { step: 0, ..TrapOrders::RESUME }.give(memory);
        let signal = queue.submit(dispatch);
        wait_until(|| process.driver.counters().instructions > 10_000);
        assert_eq!(signal.get(), 1);
        TrapOrders::RESUME.give(memory);
        assert_eq!(process.completion(signal), Done);
    }
}

#[test]
fn x5_a_report_names_its_queue_by_doorbell() {
    for target in TRAPPING {
        let report = |kernel, orders| {
            let process = Process::start(target, "");
            process.enable_runtime(true).unwrap();
            // The queues before it make its id differ from its doorbell's, and both from 0.
            let (_, _, queue, code) =
                (process.sdma(), process.queue(), process.queue(), process.code());
            code.install_trap_handler(orders);
            queue.submit(code.dispatch(kernel, &[0]));
            reported_bits(&queue)
        };
        let abort = TrapOrders::report(exception::WAVE_ABORT);
        assert_eq!(report("trap", abort), Ok(1));
        assert_eq!(
            report("illegal", TrapOrders::report(exception::WAVE_ILLEGAL_INSTRUCTION)),
            Ok(8)
        );
        assert_eq!(
            report("trap", TrapOrders { report: abort.report | 8, ..abort }),
            Err(Objected("X5"))
        );
        assert_eq!(report("trap", TrapOrders { report: 0, ..abort }), Err(Objected("X5")));
    }
}

#[test]
fn x6_the_handler_restores_the_status() {
    for target in TRAPPING {
        let process = Process::start(target, "");
        let (queue, code, after) = (process.queue(), process.code(), process.buffer(SYSTEM, PAGE));
        let condition_code = |restores_status| {
            code.install_trap_handler(TrapOrders { restores_status, ..TrapOrders::RESUME });
            assert_eq!(queue.run(code.dispatch("trap", &[after.address])), Done);
            after.read::<u64>(0) - 1
        };
        assert_eq!([condition_code(true), condition_code(false)], [0, 1]);
    }
}

#[test]
fn x7_without_cwsr_the_handler_is_not_given_its_memory() {
    for target in TRAPPING {
        let resume = |options| {
            let process = Process::start(target, options);
            let (code, after) = (process.code(), process.buffer(SYSTEM, PAGE));
            code.install_trap_handler(TrapOrders::RESUME);
            process.queue().run(code.dispatch("trap", &[after.address]))
        };
        assert_eq!([resume(""), resume("no-cwsr")], [Done, NotPresent(0x1000)], "{target}");
    }
}
