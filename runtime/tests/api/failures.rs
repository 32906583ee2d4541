//! Whatever goes wrong on the GPU comes back from a wait.

use std::time::Duration;

use hsa::{ErrorKind, Out};

use crate::output::output_of;
use crate::rig::{CODE, Rig, assert_fails, single};

#[test]
fn a_write_out_of_bounds_loses_the_gpu() {
    for rig in Rig::each() {
        let (mut queue, mut other) = (rig.queue(), rig.queue());
        let mut buffer = rig.device.alloc::<u32>(1 << 20).unwrap();
        let poke = rig.module.kernel::<(Out<u32>, u64)>("poke").unwrap();
        // SAFETY: the page after a large buffer is unmapped.
        let fence = unsafe { queue.dispatch(&poke, single(), (&mut buffer, 1 << 20)) }.unwrap();
        assert_fails(fence.wait(), ErrorKind::MemoryFault, "4194304 bytes");
        assert_fails(buffer.to_vec(), ErrorKind::MemoryFault, "memory fault on GPU 0");
        assert_fails(other.fill(&mut buffer, 0), ErrorKind::MemoryFault, "");
        assert_fails(rig.device.queue(), ErrorKind::MemoryFault, "");
        assert_fails(rig.device.upload(&[0_u8]), ErrorKind::MemoryFault, "");
    }
}

#[test]
fn a_fault_leaves_other_gpus_working() {
    let rig = Rig::new("gfx1100,gfx906", "");
    let poke = rig.module.kernel::<(Out<u32>, u64)>("poke").unwrap();
    let mut word = rig.word();
    let to_null = (word.address() / 4).wrapping_neg();
    // SAFETY: address 0 is unmapped.
    let fence = unsafe { rig.queue().dispatch(&poke, single(), (&mut word, to_null)) }.unwrap();
    assert_fails(fence.wait(), ErrorKind::MemoryFault, "0x0");
    let second = rig.device.runtime().device(1).unwrap();
    second.load(CODE).unwrap();
    assert_eq!(second.upload(&[5_u8]).unwrap().to_vec().unwrap(), [5]);
}

#[test]
fn a_trap_or_an_illegal_instruction_loses_only_its_queue() {
    for rig in Rig::each() {
        for (name, kind, words) in [
            ("trap", ErrorKind::Trap, "trap"),
            ("illegal", ErrorKind::IllegalInstruction, "illegal instruction"),
        ] {
            let (mut queue, mut state) = (rig.queue(), rig.word());
            let earlier = rig.mix(&mut queue, &mut state, 5).unwrap();
            // SAFETY: it touches no memory.
            let fence =
                unsafe { queue.dispatch(&rig.module.kernel::<()>(name).unwrap(), single(), ()) };
            assert_fails(fence.unwrap().wait(), kind, words);
            earlier.wait().unwrap();
            assert_fails(rig.mix(&mut queue, &mut state, 6), kind, words);
            rig.mix(&mut rig.queue(), &mut state, 7).unwrap();
            assert_eq!(state.to_vec().unwrap(), [5 * 31 + 7]);
        }
    }
}

#[test]
fn a_breakpoint_goes_on_without_a_debugger() {
    for rig in Rig::each() {
        let (kernel, mut out) =
            (rig.module.kernel::<(Out<u32>,)>("breakpoint").unwrap(), rig.word());
        // SAFETY: it writes one word.
        unsafe { rig.queue().dispatch(&kernel, single(), (&mut out,)) }.unwrap();
        assert_eq!(out.to_vec().unwrap(), [7]);
    }
}

#[test]
fn a_queue_that_waits_for_failed_work_fails_too() {
    let rig = Rig::default();
    let (mut first, mut second, mut third) = (rig.queue(), rig.queue(), rig.queue());
    let (mut out, mut state) = (rig.word(), rig.word());
    let (gate, _) = rig.gated(&mut first, &mut out);
    let dependent = rig.mix(&mut second, &mut out, 1).unwrap();
    third.wait_for(&dependent).unwrap();
    let last = rig.mix(&mut third, &mut state, 1).unwrap();
    gate.trap();
    assert_fails(last.wait(), ErrorKind::Trap, "waited for");
}

#[test]
fn failed_work_spoils_what_it_writes_and_releases_what_it_reads() {
    let rig = Rig::default();
    let (mut queue, mut out) = (rig.queue(), rig.word());
    let (mut source, mut copy) = (rig.device.alloc_host::<u32>(1).unwrap(), rig.word());
    let (gate, _) = rig.gated(&mut queue, &mut out);
    let fence = queue.copy(&mut copy, &source).unwrap();
    gate.trap();
    assert_fails(fence.wait(), ErrorKind::Trap, "");
    assert_fails(source.write(), ErrorKind::Trap, "");
    drop(queue);
    assert_eq!(source.write().unwrap(), [0]);
    assert_fails(copy.to_vec(), ErrorKind::Trap, "");
}

#[test]
fn a_reset_ends_every_wait() {
    for rig in Rig::each() {
        let (_gate, fence) = rig.gated(&mut rig.queue(), &mut rig.word());
        assert!(!fence.wait_timeout(Duration::from_millis(5)).unwrap());
        std::thread::scope(|scope| {
            let waiters = [(); 3].map(|()| scope.spawn(|| fence.wait()));
            rig.gpu.reset(0);
            for waiter in waiters {
                assert_fails(waiter.join().unwrap(), ErrorKind::Reset, "was reset");
            }
        });
    }
}

#[test]
fn the_event_thread_sleeps_again_after_a_failure_and_hears_of_the_next() {
    let rig = Rig::new("gfx1100,gfx1100", "");
    for device in rig.device.runtime().devices() {
        let poke = device.load(CODE).unwrap().kernel::<(Out<u32>, u64)>("poke").unwrap();
        let mut buffer = device.alloc::<u32>(1 << 20).unwrap();
        // SAFETY: the page after a large buffer is unmapped.
        let fence =
            unsafe { device.queue().unwrap().dispatch(&poke, single(), (&mut buffer, 1 << 20)) };
        assert_fails(fence.unwrap().wait(), ErrorKind::MemoryFault, &device.to_string());
    }
    let before = rig.gpu.counters().ioctls;
    std::thread::sleep(Duration::from_millis(200));
    let calls = rig.gpu.counters().ioctls - before;
    assert!(calls < 50, "{calls} calls");
}

#[test]
fn a_full_queue_reports_a_failure_instead_of_blocking() {
    let rig = Rig::default();
    let (mut queue, mut state) = (rig.queue(), rig.word());
    let (gate, _) = rig.gated(&mut queue, &mut rig.word());
    let refusal = (0..100_000).find_map(|count| {
        if count == 2000 {
            gate.trap();
        }
        queue.fill(&mut state, 0).err()
    });
    assert_eq!(refusal.unwrap().kind(), ErrorKind::Trap);
}

#[test]
fn dropping_everything_ends_a_kernel_that_never_would_and_says_so() {
    let (_, errors) = output_of(|| {
        let rig = Rig::default();
        let gpu = rig.gpu.clone();
        let (gate, fence) = rig.gated(&mut rig.queue(), &mut rig.word());
        drop((fence, rig, gate));
        assert_eq!(gpu.counters().live_queues, 0);
        assert_eq!(gpu.objections(), []);
    });
    assert!(errors.contains("still running when its runtime was dropped"), "{errors}");
}

#[test]
fn memory_is_kept_after_a_copy_that_failed() {
    let allocate = |rig: &Rig| [(); 3].map(|()| rig.device.alloc::<u8>(3 << 20).unwrap());
    // Dispatches zero the allocations, and the copy is the next.
    let trial = Rig::default();
    allocate(&trial);
    let copy = trial.gpu.counters().dispatches + 1;
    let rig = Rig::new("gfx1100", &format!("reset-at={copy}"));
    let [mut to, from, unused] = allocate(&rig);
    assert_fails(to.copy_from_buffer(&from), ErrorKind::Reset, "");
    assert_eq!(rig.gpu.counters().dispatches, copy);
    let freed_by_dropping = |buffer| {
        let before = rig.gpu.counters().live_buffers;
        drop(buffer);
        before - rig.gpu.counters().live_buffers
    };
    assert_eq!([to, from, unused].map(freed_by_dropping), [0, 0, 1]);
}
