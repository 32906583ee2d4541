//! E: events and signals.

use std::thread;

use kfd_sys::kfd::{WAIT_FOREVER, event_type};
use kfd_sys::{amd, aql};

use crate::harness::*;

#[test]
fn e1_the_event_page_is_given_once_and_never_freed() {
    for kernel in KERNELS {
        let process = Process::acquired("gfx1100", kernel);
        let adopt = |page| process.judge(process.adopt_event_page(page));
        let page = process.allocate(SYSTEM, 8 * PAGE).unwrap();
        let wrong = [
            process.buffer(SYSTEM, 7 * PAGE),
            process.buffer(SYSTEM ^ GTT | USERPTR, 8 * PAGE),
            Buffer { handle: page.address, ..page },
        ];
        assert_eq!(wrong.map(adopt), [Refused(EINVAL); 3]);
        assert_eq!([adopt(page), adopt(page)], [Done, Refused(EINVAL)]);
        assert_eq!(process.driver.counters().kernel_log_errors, 0);
        assert_eq!(process.free(page), Err(EPERM));
        assert_eq!(process.driver.counters().kernel_log_errors, 1);
    }
    let process = Process::acquired("gfx1100", "");
    let cached = process.buffer(GTT | WRITABLE, 8 * PAGE);
    assert_eq!(process.judge(process.adopt_event_page(cached)), Objected("E1"));
}

/// Creates signal events until that fails, and returns their ids and the error.
fn exhaust_events(process: &Process) -> (Vec<u32>, Errno) {
    let mut ids = Vec::new();
    loop {
        match process.create_event(event_type::SIGNAL, true) {
            Ok(id) => ids.push(id),
            Err(errno) => return (ids, errno),
        }
    }
}

#[test]
fn e2_only_older_kernels_make_an_event_page() {
    let mmap = |process: &Process| {
        process.mmap_device(process.host_memory(8 * PAGE), process.kfd, 2 << 62)
    };
    let older = Process::acquired("gfx1100", "kfd=1.17");
    assert_eq!(exhaust_events(&older), ((1..256).collect(), ENOSPC));
    assert_eq!((mmap(&older), older.signal_event()), (Ok(()), 256));

    let newest = Process::acquired("gfx1100", "");
    assert_eq!((exhaust_events(&newest), mmap(&newest)), ((vec![], ENOMEM), Err(EINVAL)));
}

#[test]
fn e3_there_are_4095_signal_events() {
    let process = Process::start("gfx1100", "");
    let queue = process.queue();
    assert_eq!(queue.error_event, 1);
    assert_eq!(exhaust_events(&process), ((2..4096).collect(), ENOSPC));
    // A signal with no mailbox needs none.
    assert_eq!(queue.run(barrier()), Done);
    process.destroy_event(77);
    assert_eq!(process.signal_event(), 77);
}

#[test]
fn e4_a_signal_is_aligned_and_has_its_kind() {
    for target in TARGETS {
        let complete = |offset, kind| {
            let process = Process::start(target, "");
            let signal = Signal::at(process.buffer(SYSTEM, PAGE).from(offset));
            signal.0.write(0, kind);
            process.queue().complete(signal)
        };
        assert_eq!(complete(64, amd::signal_kind::USER), Done);
        assert_eq!(complete(32, amd::signal_kind::USER), Objected("E4"));
        assert_eq!(complete(64, amd::signal_kind::INVALID), Objected("E4"));
    }
}

#[test]
fn e5_an_interrupt_needs_its_events_mailbox() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (queue, (signal, event)) = (process.queue(), process.interrupting_signal());
        queue.submit(aql::Barrier { completion_signal: signal.address(), ..barrier() });
        assert_eq!(process.outcome(|| process.poll_event(event).is_some()), Done);
        assert_eq!((signal.get(), process.mailbox(event).read(0)), (0, u64::MAX));

        let (signal, event) = process.interrupting_signal();
        signal.event_mailbox_ptr.store(process.mailbox(event + 1).address, SeqCst);
        assert_eq!(queue.complete(signal), Objected("E5"));

        let process = Process::start(target, "");
        let (sdma, event) = (process.sdma(), process.signal_event());
        let mail = sdma.fence(process.mailbox(event), event);
        assert_eq!(sdma.run(&[&mail[..], &[6, event]].concat()), Done);
        assert!(process.poll_event(event).is_some());
        assert_eq!(sdma.run(&[6, event]), Objected("E5"));
    }
}

#[test]
fn e6_a_second_waiter_misses_the_wake_up_without_ages() {
    // What two waiters, one after the other, get back from an event that was set once.
    let waits = |kernel, age| {
        let process = Process::start("gfx1100", kernel);
        let event = process.signal_event();
        let wait =
            || process.wait_event(event_data(event, age), 0).unwrap().map(|data| data.payload[0]);
        assert_eq!(wait(), None);
        process.set_event(event).unwrap();
        [wait(), wait()]
    };
    for kernel in RECENT_KERNELS {
        assert_eq!(waits(kernel, 1), [Some(2); 2]);
        assert_eq!(waits(kernel, 0), [Some(0), None]);
    }
    assert_eq!(waits(OLD_KERNEL, 1), [Some(1), None]);
}

#[test]
fn e7_the_newest_kernel_waits_for_4096_events_at_most() {
    let wait = |kernel, num_events| {
        let process = Process::start("gfx1100", kernel);
        let mut list = vec![event_data(process.signal_event(), 0); num_events as usize];
        let events_ptr = list.as_mut_ptr() as u64;
        process.call(kfd::WaitEvents { events_ptr, num_events, ..Default::default() }).err()
    };
    assert_eq!(
        [wait("", 4096), wait("", 4097), wait("kfd=1.17", 4097)],
        [None, Some(ENOMEM), None]
    );
}

#[test]
fn e7_only_the_driver_ends_a_wait() {
    let process = Process::start("gfx1100", "");
    let (signal, event) = process.interrupting_signal();
    let wait =
        |timeout| process.wait_event(event_data(event, 0), timeout).map(|data| data.is_some());
    let wait_during = |action: &dyn Fn()| {
        thread::scope(|scope| {
            let before = process.driver.counters().ioctls;
            let waiter = scope.spawn(|| wait(WAIT_FOREVER));
            wait_until(|| process.driver.counters().ioctls > before);
            action();
            waiter.join().unwrap()
        })
    };
    assert_eq!(wait_during(&|| process.set_event(event).unwrap()), Ok(true));

    signal.set(0);
    process.mailbox(event).write(0, u64::from(event));
    assert_eq!(wait(1), Ok(false));

    let destroy = || process.destroy_event(event);
    // It is EINVAL if the event goes just before the waiter finds it.
    assert!(matches!(wait_during(&destroy), Err(EIO | EINVAL)));
}

#[test]
fn e8_a_fault_stops_every_queue_and_needs_a_memory_event() {
    for target in TARGETS {
        let (process, nowhere) =
            (Process::start(&format!("{target},gfx906"), ""), unused_address(PAGE));
        let (bystander, second_event) =
            (process.queue(), process.create_event(event_type::MEMORY, true));
        assert_eq!(process.gpu_store(nowhere + 8, 1), NotPresent(nowhere));
        let fault = *process.poll_event(second_event.unwrap()).unwrap().memory_exception();
        assert_eq!((fault.va, fault.gpu_id), (nowhere, process.gpus[0].id));
        assert_never_completes(&bystander);

        let mut deaf = Process::start(target, "");
        deaf.destroy_event(deaf.memory_event.unwrap());
        deaf.memory_event = None;
        assert_eq!(deaf.gpu_store(nowhere, 1), Objected("E8"));
    }
}

fn assert_never_completes(queue: &Queue<'_>) {
    let signal = queue.submit(barrier());
    queue.process.let_queues_run_beside_a_stopped_gpu();
    assert_eq!(signal.get(), 1);
}

#[test]
fn e9_a_reset_sets_its_event_and_completes_nothing() {
    for kernel in KERNELS {
        let process = Process::start("gfx1100,gfx906", kernel);
        let (queue, event) =
            (process.queue(), process.create_event(event_type::HW_EXCEPTION, false).unwrap());
        assert!(event >= 1 << 30);
        assert_eq!((process.set_event(event), process.poll_event(event)), (Err(EINVAL), None));

        process.driver.reset(0);
        let report = process.poll_event(event).unwrap().hw_exception();
        // Linux 6.1 sets the event and copies nothing out.
        let expected = if kernel == OLD_KERNEL { (0, 0) } else { (1, process.gpus[0].id) };
        assert_eq!((report.memory_lost, report.gpu_id), expected);
        assert_never_completes(&queue);
    }
}

#[test]
fn e9_a_copy_engine_touches_nothing_after_the_reset() {
    let process = Process::start("gfx906,gfx906", "");
    let (sdma, target) = (process.sdma(), process.buffer(SYSTEM, 1 << 20));
    let progress = process.buffer(SYSTEM, PAGE);
    let round =
        |number| [packet::fill(target, number, 1 << 20), sdma.fence(progress, number)].concat();
    sdma.submit(&(1..=100).flat_map(round).collect::<Vec<_>>());
    wait_until(|| progress.read::<u32>(0) != 0);
    process.driver.reset(0);
    let written = || (progress.read::<u32>(0), target.read::<u32>(0), sdma.queue.read_index());
    let at_the_reset = written();
    process.let_queues_run_beside_a_stopped_gpu();
    assert_eq!(written(), at_the_reset);
}

#[test]
fn e10_a_bad_opcode_sets_the_event_for_resets_without_data() {
    let process = Process::start("gfx803", "");
    let event = process.create_event(event_type::HW_EXCEPTION, false).unwrap();
    assert_eq!(process.poll_event(event), None);
    process.driver.report_bad_opcode();
    assert_eq!(process.poll_event(event).unwrap().hw_exception().gpu_id, 0);
}
