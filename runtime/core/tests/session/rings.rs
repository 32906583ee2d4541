//! The runtime's AQL and SDMA rings, filled to the brim and wrapped at arbitrary places.

use hsa_core::machine::{Coherence, GpuIndex};
use hsa_core::memory::{Location, Pool, Usage};
use hsa_core::signal::Notify;
use hsa_core::transfer::{AsyncCopies, Order, Place, Request, Route};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::rig::{Rig, TARGETS};

const WORDS: usize = 16;

/// The words that a copy moves from and to, and how many signals it waits for, which sets its size.
fn copies(most_signals: usize) -> impl Strategy<Value = Vec<(usize, usize, usize)>> {
    prop::collection::vec((0..WORDS, 0..WORDS, most_signals / 4..most_signals), 40..60)
}

/// Each copy reads what earlier ones wrote, so one that is lost, repeated or late shows.
fn copy_in_order(target: &str, route: Route, copies: &[(usize, usize, usize)]) {
    let Rig { gpu, session } = &Rig::new(target, "");
    let queue = AsyncCopies::new(session.transfers().clone());
    let signal = |value| session.signals().create(value, Notify::Interrupt).unwrap();
    let (gate, done) = (signal(0), signal(0));

    let mut expected: [u32; WORDS] = std::array::from_fn(|word| word as u32);
    let memory = session
        .memory()
        .allocate(Pool { location: Location::Host, usage: Usage::data(Coherence::Fine) }, 4 * WORDS)
        .unwrap();
    let words = memory.address() as *mut [u32; WORDS];
    // SAFETY: the memory is new, and this large.
    unsafe { words.write(expected) };

    // The ring fills up, and the rest wait in the backlog. In the second round the ring wraps.
    for _ in 0..2 {
        gate.get().store(1);
        done.get().store(copies.len() as i64);
        for &(from, to, signals) in copies {
            expected[to] = expected[from];
            let [from, to] = [from, to].map(|word| Place::of(&memory).offset(4 * word as u64));
            let after = &vec![gate.get(); signals];
            let order = Order {
                gpu: Some(GpuIndex::FIRST),
                route: Some(route),
                after,
                done: done.get(),
                timed: false,
                is_later_part: false,
            };
            // SAFETY: the memory and the signals outlive the wait below.
            unsafe { queue.start(&mut Request::line(to, from, 4), &order) }.unwrap();
        }
        gate.get().store(0);
        session.signals().events.wait_forever([done.get().event_id()], || {
            assert_eq!(gpu.objections(), []);
            (done.get().load() <= 0).then_some(())
        });
        // SAFETY: the GPU is done with it.
        assert_eq!(unsafe { words.read() }, expected);
        assert_eq!(done.get().load(), 0);
    }

    // A ring has 16,384 packets, or 1 MiB, in which a poll takes 24 bytes.
    let counters = gpu.counters();
    assert!(counters.aql_packets > 16384 || counters.sdma_packets * 24 > 1 << 20, "{counters:?}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 6,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_aql_ring_keeps_its_order(target in select(&TARGETS[..]), copies in copies(3200)) {
        copy_in_order(target, Route::Shader, &copies);
    }

    // gfx906's engines cannot wait for signals, so nothing would fill their rings.
    #[test]
    fn an_sdma_ring_keeps_its_order(target in select(&TARGETS[1..]), copies in copies(1600)) {
        copy_in_order(target, Route::ToDevice, &copies);
    }
}
