//! Asynchronous copies, in the cases that clients seldom meet.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use hsa_core::Session;
use hsa_core::context::Hooks;
use hsa_core::driver::Connection;
use hsa_core::machine::config::Config;
use hsa_core::machine::{Coherence, GpuIndex};
use hsa_core::memory::Usage;
use hsa_core::signal::Notify;
use hsa_core::transfer::{AsyncCopies, Order, Place, Request, Route};
use hsa_vgpu::{Machine, SoftwareGpu};
use kfd_sys::Ioctl;
use kfd_sys::kfd::DestroyQueue;

use crate::intercepted::Intercepted;
use crate::rig::{HOST, Rig};

#[test]
fn an_engine_is_not_asked_of_the_gpu_that_stands_in_for_the_named_one() {
    // Only the first has engines for xGMI, and only the second reaches its own memory.
    let Rig { session, .. } = &Rig::new("gfx90a,gfx1100", "");
    let [named, owner] = session.gpus() else { panic!() };
    let [to, from] = [(); 2].map(|()| owner.allocate(Usage::data(Coherence::Coarse), 4).unwrap());
    let done = session.signals().create(1, Notify::Interrupt).unwrap();
    let route = Some(Route::Xgmi(2));
    let order = Order {
        gpu: Some(named.index),
        route,
        after: &[],
        done: done.get(),
        timed: false,
        is_later_part: false,
    };
    let (copies, mut arrived) = (AsyncCopies::new(session.transfers().clone()), [0; 4]);
    // SAFETY: both allocations have four bytes, and they and the signal outlive the wait.
    unsafe {
        owner.write(from.address(), &[1, 2, 3, 4]).unwrap();
        copies.start(&mut Request::line(Place::of(&to), Place::of(&from), 4), &order).unwrap();
        let is_done = || (done.get().load() == 0).then_some(());
        session.signals().events.wait_forever([done.get().event_id()], is_done);
        owner.read(to.address(), &mut arrived).unwrap();
    }
    assert_eq!(arrived, [1, 2, 3, 4]);
}

/// Without atomics, an engine stores the number of each copy in a signal of the core's.
#[test]
fn an_engine_that_cannot_be_stopped_stores_to_no_later_signal() {
    let answer = |request, _| {
        (request == DestroyQueue::REQUEST).then(|| Err(io::Error::from_raw_os_error(libc::ETIME)))
    };
    let gpu = SoftwareGpu::new(Machine::default().with_options("no-atomics").unwrap());
    let connection =
        Connection::open(Arc::new(Intercepted { gpu, answer }), &Default::default()).unwrap();
    let session = Session::start(connection, Config::default(), Hooks::default());
    let signals = session.signals().clone();
    let [gate, done] = [1, 2].map(|value| signals.create(value, Notify::Interrupt).unwrap());
    let memory = session.memory().allocate(HOST, 12).unwrap();
    // SAFETY: the allocation has three words, and outlives these references.
    let words = unsafe { &*(memory.address() as *const [AtomicU32; 3]) };
    words.iter().zip([7, 0, 0]).for_each(|(word, value)| word.store(value, Ordering::Relaxed));

    let copies = AsyncCopies::new(session.transfers().clone());
    let (gpu, route) = (Some(GpuIndex::FIRST), Some(Route::ToHost));
    let order = Order {
        gpu,
        route,
        after: &[gate.get()],
        done: done.get(),
        timed: false,
        is_later_part: false,
    };
    for offset in [4, 8] {
        let mut request = Request::line(Place::of(&memory).offset(offset), Place::of(&memory), 4);
        // SAFETY: the memory and the signals outlive the wait below.
        unsafe { copies.start(&mut request, &order) }.unwrap();
    }
    drop((copies, session));

    // The event thread lets go of its signals a moment later, as it ends.
    let mut later = Vec::new();
    for _ in 0..32 {
        later.push(signals.create(5, Notify::Interrupt).unwrap());
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    gate.get().store(0);
    // The second copy follows the first one's store.
    while words[2].load(Ordering::Acquire) == 0 {
        std::thread::yield_now();
    }
    assert_eq!(later.iter().map(|signal| signal.get().load()).collect::<Vec<_>>(), [5; 32]);
}
