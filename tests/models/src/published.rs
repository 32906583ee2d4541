//! The C library's `Published`, through which calls hold it while it is shut down.

#[path = "../../../runtime/capi/src/published.rs"]
#[allow(unused, reason = "the scenarios never read the value, which a broken run has freed")]
mod real;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use loom::thread::{JoinHandle, spawn, yield_now};

use self::real::Published;
use crate::sync::SHARD;
use crate::sync::modelled::UNFENCED;

/// Loom runs one thread at a time, so these are exact, and add no ordering of their own.
#[derive(Default)]
struct Tally {
    alive: AtomicUsize,
    dropped_while_held: AtomicBool,
}

struct Value(Arc<Tally>);

impl Drop for Value {
    fn drop(&mut self) {
        self.0.alive.fetch_sub(1, Relaxed);
    }
}

#[derive(Default)]
struct Rig {
    published: Arc<Published<Value>>,
    tally: Arc<Tally>,
}

impl Rig {
    fn publish(&self) {
        self.tally.alive.fetch_add(1, Relaxed);
        self.published.publish(Value(self.tally.clone()));
    }

    fn call(&self, lane: usize) -> JoinHandle<()> {
        let (published, tally) = (self.published.clone(), self.tally.clone());
        spawn(move || {
            SHARD.with(|own| own.set(lane));
            if let Some(_held) = published.hold() {
                yield_now();
                tally.dropped_while_held.fetch_or(tally.alive.load(Relaxed) == 0, Relaxed);
            }
        })
    }
}

/// Whether any interleaving drops a value that is held, or keeps one that is withdrawn and is not.
fn can_fail(scenario: fn(&Rig), unfenced: Option<&'static str>) -> bool {
    UNFENCED.set(unfenced);
    let failed = Arc::new(AtomicBool::new(false));
    let seen = failed.clone();
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(2);
    model.check(move || {
        let rig = Rig::default();
        rig.publish();
        scenario(&rig);
        let Tally { alive, dropped_while_held } = &*rig.tally;
        seen.fetch_or(alive.load(Relaxed) != 0 || dropped_while_held.load(Relaxed), Relaxed);
    });
    failed.load(Relaxed)
}

fn assert_needs_sequential_consistency(scenario: fn(&Rig)) {
    assert!(!can_fail(scenario, None));
    assert!(can_fail(scenario, Some("published.rs")));
}

fn withdraw_during_two_calls<const SECOND_LANE: usize>(rig: &Rig) {
    let calls = [0, SECOND_LANE].map(|lane| rig.call(lane));
    rig.published.withdraw();
    calls.into_iter().for_each(|call| call.join().unwrap());
}

#[test]
fn the_last_of_two_holders_drops_a_withdrawn_value() {
    assert_needs_sequential_consistency(withdraw_during_two_calls::<1>);
}

#[test]
fn holders_may_share_a_count() {
    assert_needs_sequential_consistency(withdraw_during_two_calls::<0>);
}

#[test]
fn a_late_call_does_no_harm_to_the_next_value() {
    assert_needs_sequential_consistency(|rig| {
        let call = rig.call(0);
        rig.published.withdraw();
        if rig.tally.alive.load(Relaxed) == 0 {
            rig.publish();
            rig.published.withdraw();
        }
        call.join().unwrap();
    });
}
