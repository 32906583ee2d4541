//! Each scenario returns whether a wake-up was lost.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::driver::{Connection, Driver, Interface};
use crate::signal::events::Events;
use crate::signal::pool::{Notify, SignalPool};
use crate::signal::watcher::{Next, Watcher};
use crate::sync::modelled::UNFENCED;

/// Whether any interleaving with up to `preemptions` forced switches loses a wake-up.
fn can_lose(
    scenario: Scenario,
    ages: bool,
    preemptions: usize,
    unfenced: Option<&'static str>,
) -> bool {
    UNFENCED.set(unfenced);
    let lost = Arc::new(AtomicBool::new(false));
    let seen = lost.clone();
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        let connection = Arc::new(Connection {
            kfd: Driver::default(),
            gpus: [()],
            interface: Interface { ages },
        });
        seen.fetch_or(scenario(&Arc::new(SignalPool { events: Events::new(connection) })), Relaxed);
    });
    lost.load(Relaxed)
}

type Scenario = fn(&Arc<SignalPool>) -> bool;

fn assert_needs_both_fences(scenario: Scenario, ages: bool, preemptions: usize) {
    assert!(!can_lose(scenario, ages, preemptions, None));
    assert!(can_lose(scenario, ages, preemptions, Some("events.rs")), "the waker's fence");
    assert!(can_lose(scenario, ages, preemptions, Some("sleep.rs")), "the sleeper's fence");
}

/// The signal counts up to `STORES`, and each waiter waits for that.
fn waiters<const WAITERS: usize, const STORES: i64>(pool: &Arc<SignalPool>) -> bool {
    let signal = pool.create(0, Notify::Interrupt).unwrap();
    let threads = [(); WAITERS].map(|()| {
        let signal = signal.clone();
        loom::thread::spawn(move || {
            let pool = signal.pool();
            pool.events
                .wait_forever([signal.event_id()], || (signal.load() == STORES).then_some(()));
            pool.connection().kfd.finish();
        })
    });
    (1..=STORES).for_each(|value| signal.store(value));
    let lost = pool.connection().kfd.settle(WAITERS) > 0;
    pool.connection().kfd.time_out();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    lost
}

/// A handler is added while its thread may be falling asleep, and then its signal changes.
fn handler(pool: &Arc<SignalPool>) -> bool {
    let signal = pool.create(0, Notify::Interrupt).unwrap();
    let watcher = Watcher::start("handlers", pool, ()).unwrap();
    let ran = Arc::new(AtomicBool::new(false));
    let running = ran.clone();
    watcher.watch(signal.clone(), move |value| {
        running.store(value == 1, Relaxed);
        if value == 1 { Next::Done } else { Next::Wait }
    });
    signal.store(1);
    pool.connection().kfd.settle(1);
    let lost = !ran.load(Relaxed);
    watcher.stop();
    pool.connection().kfd.time_out();
    lost
}

#[test]
fn one_waiter_sees_the_last_store() {
    assert_needs_both_fences(waiters::<1, 2>, true, 4);
}

#[test]
fn one_waiter_sees_the_last_store_without_event_ages() {
    assert_needs_both_fences(waiters::<1, 2>, false, 4);
}

#[test]
fn two_waiters_both_wake() {
    assert_needs_both_fences(waiters::<2, 1>, true, 2);
}

#[test]
fn a_new_handler_sees_its_signal_change() {
    assert_needs_both_fences(handler, true, 3);
    assert_needs_both_fences(handler, false, 3);
}
