//! The runtime's AQL and SDMA rings, filled to the brim and wrapped at arbitrary places.

use std::sync::Arc;
use std::thread;
use std::time::Duration;

use hsa::raw::builtins::Transfer;
use hsa::raw::copy::{Completion, Route};
use hsa::raw::signal::Notify;
use hsa::raw::{Config, Connection, Runtime};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::rig::{TARGETS, software_gpu};

const WORDS: usize = 16;

/// The words that a copy moves from and to, and how many signals it waits for, which sets its size.
fn copies(most_signals: usize) -> impl Strategy<Value = Vec<(usize, usize, usize)>> {
    prop::collection::vec((0..WORDS, 0..WORDS, most_signals / 4..most_signals), 40..60)
}

/// Each copy reads what earlier ones wrote, so one that is lost, repeated or late shows.
fn copy_in_order(target: &str, route: Route, copies: &[(usize, usize, usize)]) {
    let gpu = software_gpu(target, "");
    let connection = Connection::open(Arc::new(gpu.clone())).unwrap();
    let runtime = Runtime::start(connection, Config::default(), None);
    let engines = runtime.engines(runtime.visible().next().unwrap());
    let signal = |value| runtime.signals().create(value, Notify::Interrupt).unwrap();
    let (gate, done) = (signal(1), signal(copies.len() as i64));

    let mut expected: [u32; WORDS] = std::array::from_fn(|word| word as u32);
    let memory =
        runtime.allocate_staging(&runtime.process().gpus[0], size_of_val(&expected)).unwrap();
    let words = memory.address() as *mut [u32; WORDS];
    // SAFETY: the memory is new, and this large.
    unsafe { words.write(expected) };

    thread::scope(|scope| {
        // Until then the ring fills up, and the producer has to wait for room.
        scope.spawn(|| {
            thread::sleep(Duration::from_millis(200));
            gate.get().store(0);
        });
        for &(from, to, signals) in copies {
            expected[to] = expected[from];
            let [from, to] = [from, to].map(|word| memory.address() + 4 * word as u64);
            let after = vec![gate.get(); signals];
            let completion = Completion { after: &after, done: done.get(), timestamps: false };
            // SAFETY: the memory and the signals outlive the wait below.
            unsafe { engines.start(route, Transfer::Copy { to, from, bytes: 4 }, &completion) }
                .unwrap();
        }
    });
    runtime.signals().events.wait_forever([done.get().event_id()], || {
        assert_eq!(gpu.objections(), []);
        (done.get().load() <= 0).then_some(())
    });
    // SAFETY: the GPU is done with it.
    assert_eq!(unsafe { words.read() }, expected);
    assert_eq!(done.get().load(), 0);

    // A ring has 1,024 packets, or 1 MiB, in which a poll takes 24 bytes.
    let counters = gpu.counters();
    assert!(counters.aql_packets > 1024 || counters.sdma_packets * 24 > 1 << 20, "{counters:?}");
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
    fn an_aql_ring_keeps_its_order(target in select(&TARGETS[..]), copies in copies(400)) {
        copy_in_order(target, Route::Shader, &copies);
    }

    #[test]
    fn an_sdma_ring_keeps_its_order(target in select(&TARGETS[..]), copies in copies(1600)) {
        copy_in_order(target, Route::ToDevice, &copies);
    }
}
