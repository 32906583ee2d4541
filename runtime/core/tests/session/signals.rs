//! The driver events behind signals, and what waiting and watching cost.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use hsa_core::driver::Connection;
use hsa_core::queue::QueueOptions;
use hsa_core::signal::{Next, Notify, SignalPool, Trigger, Watcher};
use hsa_vgpu::{Machine, SoftwareGpu};

use crate::rig::Rig;

#[test]
fn no_event_is_asked_for_past_the_last_that_interrupts_reach() {
    let gpu = SoftwareGpu::new(Machine::default().keep_log());
    let signals = SignalPool::new(
        Connection::open(Arc::new(gpu.clone()), &Default::default()).unwrap().into(),
    );
    let _all: Vec<_> = (0..4100).map(|_| signals.create(0, Notify::Interrupt).unwrap()).collect();
    assert_eq!(gpu.log().iter().filter(|line| line.contains("CREATE_EVENT")).count(), 4095);
}

/// The driver would oversleep by up to two ticks (E7).
#[test]
fn a_wait_that_must_poll_does_not_sleep_in_the_driver() {
    let Rig { gpu, session } = &Rig::new("gfx1100", "");
    let signal = session.signals().create(1, Notify::Interrupt).unwrap();
    let sleeps_with = |ids: &[u32]| {
        let (before, deadline) =
            (gpu.counters().sleeps, Instant::now() + Duration::from_millis(50));
        session.signals().events.wait(ids.iter().copied(), Some(deadline), || None::<()>);
        gpu.counters().sleeps - before
    };
    assert_eq!(sleeps_with(&[signal.get().event_id(), 0]), 0);
    assert!((0..100).any(|_| sleeps_with(&[signal.get().event_id()]) > 0));
}

#[test]
fn a_store_leads_to_a_look_only_at_the_watches_that_it_concerns() {
    const WATCHES: i64 = 500;
    let Rig { session, .. } = &Rig::new("gfx1100", "");
    let signal = session.signals().create(WATCHES, Notify::Interrupt).unwrap();
    let watcher = Watcher::start("test", session.signals(), ()).unwrap();
    let (looks, (ran, has_run)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
    for limit in 1..=WATCHES {
        let (looks, ran) = (looks.clone(), ran.clone());
        watcher.watch_for(signal.clone(), Trigger::Below(limit), move |value| {
            looks.fetch_add(1, Relaxed);
            if value < limit && ran.send(limit).is_ok() { Next::Done } else { Next::Wait }
        });
    }
    for limit in (1..=WATCHES).rev() {
        signal.get().store(limit - 1);
        assert_eq!(has_run.recv(), Ok(limit));
    }
    // One when it is added, and one when it is due.
    assert!(looks.load(Relaxed) <= 2 * WATCHES as usize, "{looks:?}");
}

#[test]
fn queues_that_come_and_go_need_no_event_and_wake_no_thread() {
    let gpu = SoftwareGpu::new(Machine::default().keep_log());
    let connection = Connection::open(Arc::new(gpu.clone()), &Default::default()).unwrap();
    let session = hsa_core::Session::start(connection, Default::default(), Default::default());
    let cycle = || drop(session.gpus()[0].create_queue(QueueOptions::new(64)).unwrap());
    cycle();
    let before = gpu.log().len();
    (0..200).for_each(|_| cycle());
    let is_wasted = |line: &&String| line.contains("CREATE_EVENT") || line.contains("SET_EVENT");
    assert_eq!(gpu.log()[before..].iter().find(is_wasted), None);
}
