//! Many callers at once, and handlers that call back in.

use std::sync::Barrier;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use crate::client::*;

static CALLS: AtomicU32 = AtomicU32::new(0);

#[test]
fn many_threads_start_and_stop_at_once() {
    isolated(&[], || {
        let together = Barrier::new(8);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    together.wait();
                    for _ in 0..5 {
                        let agents = start();
                        compute(agents[0], agents[1]);
                        ok!(hsa_shut_down());
                    }
                });
            }
        });
        assert_eq!(status!(hsa_shut_down()), NOT_INITIALIZED);
    });
}

#[test]
fn a_handler_may_use_the_gpu_add_handlers_and_start_anew() {
    extern "C" fn first(_: i64, trigger: u64) -> bool {
        let agents = start();
        compute(agents[0], agents[1]);
        ok!(hsa_shut_down());
        ok!(hsa_amd_signal_async_handler(trigger, 0, 0, second as *const (), 0));
        false
    }
    extern "C" fn second() -> bool {
        ok!(hsa_shut_down());
        let agents = start();
        compute(agents[0], agents[1]);
        CALLS.fetch_add(1, SeqCst);
        true
    }
    isolated(&[], || {
        start();
        let trigger = signal(1);
        ok!(hsa_amd_signal_async_handler(trigger, 0, 0, first as *const (), trigger));
        value!(hsa_signal_store_screlease(trigger, 0));
        eventually(|| CALLS.load(SeqCst) == 1);
        ok!(hsa_shut_down());
    });
}

#[test]
fn a_shutdown_waits_for_a_handler_that_starts_the_runtime_again() {
    extern "C" fn handler() {
        CALLS.store(1, SeqCst);
        eventually(|| status!(hsa_memory_free(0)) == NOT_INITIALIZED);
        ok!(hsa_init());
        CALLS.store(2, SeqCst);
    }
    isolated(&[], || {
        start();
        ok!(hsa_amd_async_function(handler as *const (), 0));
        eventually(|| CALLS.load(SeqCst) == 1);
        ok!(hsa_shut_down());
        assert_eq!(CALLS.load(SeqCst), 2);
    });
}

#[test]
fn far_more_handlers_than_driver_events_all_run_and_leave_queues_working() {
    const COUNT: u32 = 20_000;
    extern "C" fn count() -> bool {
        CALLS.fetch_add(1, SeqCst);
        false
    }
    isolated(&[], || {
        let agents = start();
        let signals: Vec<u64> = (0..COUNT).map(|_| signal(1)).collect();
        for &signal in &signals {
            ok!(hsa_amd_signal_async_handler(signal, 0, 0, count as *const (), 0));
        }
        compute(agents[0], agents[1]);
        assert_eq!(CALLS.load(SeqCst), 0);
        for signal in signals {
            value!(hsa_signal_store_screlease(signal, 0));
            // The handler keeps the signal.
            ok!(hsa_signal_destroy(signal));
        }
        eventually(|| CALLS.load(SeqCst) == COUNT);
    });
}

#[test]
fn an_active_wait_sleeps_only_if_the_signal_can_wake_it() {
    const GPU_ONLY: u64 = 1;
    fn sleeps() -> i64 {
        // SAFETY: all zeros is a value of the struct, which the call fills.
        unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
            usage.ru_nvcsw
        }
    }
    isolated(&[], || {
        start();
        let wait = symbol("hsa_signal_wait_scacquire");
        let sleeps_in = |signal, is_active: bool| {
            let before = sleeps();
            assert_eq!(call_at(wait, &[signal, 0, 0, 20_000_000, is_active.into()]), 1);
            sleeps() - before
        };
        let without_event = get!(hsa_amd_signal_create(1, 0, 0, GPU_ONLY));
        // The first call may have to wait for the library's pages.
        eventually(|| sleeps_in(without_event, false) > 0);
        assert_eq!(sleeps_in(without_event, true), 0);
        eventually(|| sleeps_in(signal(1), true) > 0);
    });
}
