//! A forked child, and its parent.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hsa::ErrorKind;

use crate::rig::{CODE, Rig, assert_fails};

#[test]
fn a_child_reads_host_memory_and_gets_errors_and_the_parent_goes_on() {
    let rig = Rig::default();
    let (mut queue, mut state) = (rig.queue(), rig.word());
    let mut host = rig.device.alloc_host::<u32>(1).unwrap();
    host.write().unwrap()[0] = 42;
    let (gate, fence) = rig.gated(&mut queue, &mut state);

    // SAFETY: the child only uses the runtime and the allocator, which glibc keeps usable.
    let child = unsafe { libc::fork() };
    if child == 0 {
        let checks = catch_unwind(AssertUnwindSafe(|| {
            // SAFETY: a host buffer has the same address for the CPU.
            assert_eq!(unsafe { (host.address() as *const u32).read() }, 42);
            // SAFETY: as above, and nothing borrows it.
            unsafe { (host.address() as *mut u32).write(7) };
            let (forked, words) = (ErrorKind::Forked, "parent process");
            assert_fails(fence.wait(), forked, words);
            assert_fails(fence.is_done(), forked, words);
            assert_fails(queue.fill(&mut state, 0), forked, words);
            assert_fails(queue.synchronize(), forked, words);
            assert_fails(state.to_vec(), forked, words);
            assert_fails(host.write(), forked, words);
            assert_fails(rig.device.queue(), forked, words);
            assert_fails(rig.device.alloc::<u8>(1), forked, words);
            assert_fails(rig.device.load(CODE), forked, words);
            assert_fails(rig.device.available_memory(), forked, words);
            drop((fence, queue, state, host, gate));
        }));
        // SAFETY: it ends the child without running the parent's exit handlers.
        unsafe { libc::_exit(checks.is_err().into()) };
    }

    let mut status = -1;
    // SAFETY: the child is ours, and `status` is writable.
    assert_eq!((unsafe { libc::waitpid(child, &mut status, 0) }, status), (child, 0));
    assert_eq!(host.write().unwrap()[0], 42);
    gate.open();
    rig.mix(&mut queue, &mut state, 2).unwrap();
    assert_eq!(state.to_vec().unwrap(), [31 + 2]);
    assert!(rig.gpu.0.as_ref().is_none_or(|gpu| gpu.counters().evictions == 0));
}
