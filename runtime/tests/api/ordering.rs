//! Batches, fences, and waits across queues.

use std::ffi::c_void;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use hsa::{ErrorKind, Out, Runtime};
use kfd_sys::Ioctl;
use kfd_sys::aql::packet_type;
use kfd_sys::kfd::CreateQueue;

use crate::intercepted::Intercepted;
use crate::rig::{CODE, Rig, assert_fails, mixed, single, software_gpu};

#[test]
fn a_batch_completes_once_and_in_order() {
    let rig = Rig::default();
    let (kernel, mut queue, mut state) =
        (rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap(), rig.queue(), rig.word());
    let before = rig.gpu.counters();
    let mut batch = queue.batch();
    for value in 0..50 {
        // SAFETY: it changes one word.
        unsafe { batch.dispatch(&kernel, single(), (&mut state, value)) }.unwrap();
    }
    assert_eq!(rig.gpu.counters().dispatches, before.dispatches);
    batch.submit().wait().unwrap();
    let after = rig.gpu.counters();
    assert_eq!(after.dispatches - before.dispatches, 50);
    // The interrupts of this batch and of the allocation before it may each be counted late.
    assert!(after.interrupts - before.interrupts <= 2);
    assert_eq!(state.to_vec().unwrap(), [mixed(0..50)]);
}

#[test]
fn an_open_batch_has_no_packet_that_the_gpu_could_take() {
    let (gpu, ring) = (software_gpu("gfx1100", ""), Arc::new(AtomicU64::new(0)));
    let latest_ring = ring.clone();
    let answer = move |request, argument: *mut c_void| {
        if request == CreateQueue::REQUEST {
            // SAFETY: that request has this argument.
            latest_ring
                .store(unsafe { (*argument.cast::<CreateQueue>()).ring_base_address }, Relaxed);
        }
        None
    };
    let device = Runtime::with_driver(Intercepted { gpu, answer }).unwrap().device(0).unwrap();
    let (mut word, mut queue) = (device.alloc::<u32>(1).unwrap(), device.queue().unwrap());
    let slots = ring.load(Relaxed) as *mut u32;
    let mut batch = queue.batch();
    (1..=3).for_each(|value| batch.fill(&mut word, value).unwrap());
    // SAFETY: the queue keeps its ring, in which a packet has 16 words and starts with its type.
    let types = [0, 1, 2].map(|index| unsafe { slots.add(16 * index).read_volatile() } as u8);
    assert_eq!(types.map(u16::from), [packet_type::INVALID; 3]);
    drop(batch);
    assert_eq!(word.to_vec().unwrap(), [3]);
}

#[test]
fn a_batch_may_outgrow_the_queue() {
    let rig = Rig::default();
    let (kernel, mut queue, mut state) =
        (rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap(), rig.queue(), rig.word());
    let mut batch = queue.batch();
    for value in 0..9000 {
        // SAFETY: it changes one word.
        unsafe { batch.dispatch(&kernel, single(), (&mut state, value)) }.unwrap();
    }
    drop(batch);
    assert_eq!(state.to_vec().unwrap(), [mixed(0..9000)]);
}

#[test]
fn waiting_for_an_open_batch_is_an_error() {
    let rig = Rig::default();
    let (mut queue, mut other, mut state) = (rig.queue(), rig.queue(), rig.word());
    let mut batch = queue.batch();
    batch.fill(&mut state, 9).unwrap();
    assert_fails(state.to_vec(), ErrorKind::Unsubmitted, "not been submitted");
    assert_fails(other.fill(&mut state, 1), ErrorKind::Unsubmitted, "");
    std::mem::forget(batch);
    queue.synchronize().unwrap();
    assert_eq!(state.to_vec().unwrap(), [9]);
}

#[test]
fn a_queue_waits_for_another_queues_use_of_its_buffers() {
    for rig in Rig::each() {
        let (mut first, mut second, mut state) = (rig.queue(), rig.queue(), rig.word());
        let (gate, _) = rig.gated(&mut first, &mut state);
        let fence = rig.mix(&mut second, &mut state, 2).unwrap();
        assert!(!fence.wait_timeout(Duration::from_millis(20)).unwrap());
        gate.open();
        assert_eq!(state.to_vec().unwrap(), [31 + 2]);
    }
}

#[test]
fn a_queue_waits_for_a_fence_of_another_gpu() {
    let rig = Rig::new("gfx1030,gfx906", "");
    let second = rig.device.runtime().device(1).unwrap();
    let (gate, awaited) = rig.gated(&mut rig.queue(), &mut rig.word());
    let (mut queue, mut out) = (second.queue().unwrap(), rig.device.alloc_host::<u8>(3).unwrap());
    queue.wait_for(&awaited).unwrap();
    let fence = queue.fill(&mut out, 4).unwrap();
    assert!(!fence.wait_timeout(Duration::from_millis(20)).unwrap());
    gate.open();
    assert_eq!(out.read().unwrap(), [4; 3]);
    assert!(awaited.is_done().unwrap());
}

#[test]
fn work_outlives_its_queue_its_module_and_its_buffers() {
    let rig = Rig::default();
    let (mut queue, mut state, mut result) = (rig.queue(), rig.word(), rig.word());
    let (gate, _) = rig.gated(&mut queue, &mut state);
    let kernel = rig.device.load(CODE).unwrap().kernel::<(Out<u32>, u32)>("mix").unwrap();
    // SAFETY: it changes one word.
    unsafe { queue.dispatch(&kernel, single(), (&mut state, 3)) }.unwrap();
    queue.copy(&mut result, &state).unwrap();
    let address = state.address();
    drop((queue, kernel, state));
    assert_ne!(rig.word().address(), address);
    gate.open();
    assert_eq!(result.to_vec().unwrap(), [31 + 3]);
    assert_eq!(rig.word().address(), address);
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

#[test]
fn an_awaited_fence_wakes_its_latest_task() {
    for rig in Rig::each() {
        for fails in [false, true] {
            let (gate, fence) = rig.gated(&mut rig.queue(), &mut rig.word());
            let mut future = pin!(fence.into_future());
            let waker = Waker::from(Arc::new(Unpark(thread::current())));
            assert!(future.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
            assert!(future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending());
            if fails {
                gate.trap()
            } else {
                gate.open()
            }
            let result = loop {
                thread::park();
                if let Poll::Ready(result) = future.as_mut().poll(&mut Context::from_waker(&waker))
                {
                    break result;
                }
            };
            assert_eq!(result.err().map(|error| error.kind()), fails.then_some(ErrorKind::Trap));
        }
    }
}

#[test]
fn each_of_many_awaited_fences_wakes_its_task_and_a_dropped_one_lets_go_of_it() {
    struct Tell(std::sync::mpsc::Sender<u32>, u32);
    impl Wake for Tell {
        fn wake(self: Arc<Self>) {
            self.0.send(self.1).unwrap();
        }
    }
    let (rig, (tell, woken)) = (Rig::default(), std::sync::mpsc::channel());
    let (mut queue, mut word) = (rig.queue(), rig.word());
    let (gate, _) = rig.gated(&mut queue, &mut word);
    let mut futures = Vec::new();
    for number in 0..100 {
        let mut future = queue.fill(&mut word, number).unwrap().into_future();
        let waker = Waker::from(Arc::new(Tell(tell.clone(), number)));
        assert!(pin!(&mut future).poll(&mut Context::from_waker(&waker)).is_pending());
        futures.extend((number % 2 == 0).then_some(future));
    }
    drop(tell);
    gate.open();
    assert_eq!(Vec::from_iter(woken), Vec::from_iter((0..100).step_by(2)));
}

#[test]
fn a_long_wait_sleeps_in_the_driver() {
    let rig = Rig::default();
    let (gate, fence) = rig.gated(&mut rig.queue(), &mut rig.word());
    let before = rig.gpu.counters().ioctls;
    assert!(!fence.wait_timeout(Duration::from_millis(300)).unwrap());
    let calls = rig.gpu.counters().ioctls - before;
    assert!((1..20).contains(&calls), "{calls} calls");
    gate.open();
    fence.wait().unwrap();
}

#[test]
fn threads_with_their_own_queues_share_a_module_and_an_input() {
    let rig = Rig::default();
    let input = rig.device.upload(&[77_u32]).unwrap();
    thread::scope(|scope| {
        for value in 0..4 {
            let (rig, input) = (&rig, &input);
            scope.spawn(move || {
                let (mut queue, mut state) = (rig.queue(), rig.word());
                for _ in 0..20 {
                    queue.copy(&mut state, input).unwrap();
                    rig.mix(&mut queue, &mut state, value).unwrap();
                    assert_eq!(state.to_vec().unwrap(), [77 * 31 + value]);
                }
            });
        }
    });
}
