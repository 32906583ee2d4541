//! Copies that are spread over several engines.

use hsa_core::machine::Coherence;
use hsa_core::memory::{Allocation, Usage};
use hsa_core::signal::Notify;
use hsa_core::transfer::{AsyncCopies, Order, Place, Request};

use crate::rig::Rig;

/// Its parts are not all of one length.
const BYTES: usize = (1 << 20) + 4099;

/// Memory on each of two GPUs, which the first reaches.
fn ends(rig: &Rig) -> [Allocation; 2] {
    let [owner, peer] = rig.session.gpus() else { panic!() };
    let ends = [owner, peer].map(|it| it.allocate(Usage::data(Coherence::Coarse), BYTES).unwrap());
    ends[1].object().map([&**owner]).unwrap();
    ends
}

fn contents(allocation: &Allocation) -> *mut [u8; BYTES] {
    allocation.address() as *mut _
}

#[test]
fn a_copy_to_a_peer_takes_an_engine_for_each_lane() {
    // A gfx90a has three engines for xGMI.
    for (options, bytes, engines) in [
        ("xgmi", BYTES, 1),
        ("xgmi,xgmi-lanes=2", BYTES, 2),
        ("xgmi,xgmi-lanes=4", BYTES, 3),
        ("xgmi,xgmi-lanes=4,kfd=1.11", BYTES, 3),
        ("xgmi,xgmi-lanes=4", 64 << 10, 1),
    ] {
        let rig = Rig::new("gfx90a,gfx90a", options);
        let [from, to] = ends(&rig);
        let request = Request::line(Place::of(&to), Place::of(&from), bytes as u64);
        // SAFETY: the CPU reaches both ends through the large BAR, and the copy waits.
        unsafe {
            fastrand::Rng::with_seed(1).fill(&mut *contents(&from));
            rig.session.transfers().copy(&request).unwrap();
            assert!((&*contents(&to))[..bytes] == (&*contents(&from))[..bytes], "{options}");
        }
        let counters = rig.gpu.counters();
        assert_eq!((counters.sdma_queues_used, counters.sdma_bytes), (engines, bytes as u64));
    }
}

/// Each large copy lies between two small ones, on bytes that a helper moves, and names neither.
#[test]
fn a_ganged_copy_keeps_its_place_among_the_others_of_its_route() {
    const ROUNDS: u64 = 5;
    let rig = Rig::new("gfx90a,gfx90a", "xgmi,xgmi-lanes=4");
    let ([source, target], [numbers, seen]) = (ends(&rig), ends(&rig));
    let signals = rig.session.signals();
    let [gate, done] =
        [1, 3 * ROUNDS as i64].map(|it| signals.create(it, Notify::Interrupt).unwrap());
    let (copies, gpu) = (AsyncCopies::new(rig.session.transfers().clone()), &rig.session.gpus()[0]);
    let start = |to: Place, from: Place, bytes, after: &[_]| {
        let (gpu, done) = (Some(gpu.index), done.get());
        let order = Order { gpu, route: None, after, done, timed: false, is_later_part: false };
        // SAFETY: the allocations and the signals outlive the wait below.
        unsafe { copies.start(&mut Request::line(to, from, bytes), &order) }.unwrap();
    };
    // SAFETY: the CPU reaches it through the large BAR, and no copy has started.
    unsafe { (&mut *contents(&seen))[..5].copy_from_slice(&[1, 2, 3, 4, 5]) };
    for round in 0..ROUNDS {
        start(Place::of(&source), Place::of(&seen).offset(round), 1, &[gate.get()]);
        start(Place::of(&target), Place::of(&source), BYTES as u64, &[]);
        start(Place::of(&numbers).offset(round), Place::of(&target), 1, &[]);
    }
    gate.get().store(0);
    signals.events.wait_forever([done.get().event_id()], || (done.get().load() == 0).then_some(()));
    // SAFETY: the CPU reaches it through the large BAR, and the copies are done.
    assert_eq!(unsafe { &(&*contents(&numbers))[..5] }, [1, 2, 3, 4, 5]);
    assert_eq!(rig.gpu.counters().sdma_queues_used, 3);
}
