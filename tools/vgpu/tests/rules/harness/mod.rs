//! Just enough of a runtime to get work onto a GPU, with every step open to a test's meddling.
//!
//! It is written from the contract and shares no logic with the runtime or the software GPU.

mod aql;
mod code;
mod events;
mod memory;
mod process;
mod scratch;
mod sdma;

use std::thread;
use std::time::{Duration, Instant};

pub use aql::{Plan, Queue, SaveArea, barrier, header};
pub use code::{Code, TrapOrders};
pub use events::{Signal, event_data};
pub use memory::{
    Buffer, CACHED_ADDRESSES, COARSE, COHERENT_ADDRESSES, FINE, PAGE, SYSTEM, unused_address,
};
pub use process::{Errno, Process, errno};
pub use scratch::Scratch;
pub use sdma::{Sdma, packet};

pub use Outcome::*;
pub use kfd_sys::kfd::{self, AllocFlags};
pub use libc::{
    EACCES, EADDRINUSE, EBADF, EBUSY, EEXIST, EFAULT, EINTR, EINVAL, EIO, ENODEV, ENOENT, ENOMEM,
    ENOSPC, ENOTTY, EPERM, ESRCH,
};
pub use std::sync::atomic::Ordering::SeqCst;

pub const VRAM: AllocFlags = AllocFlags::VRAM;
pub const GTT: AllocFlags = AllocFlags::GTT;
pub const USERPTR: AllocFlags = AllocFlags::USERPTR;
pub const DOORBELL: AllocFlags = AllocFlags::DOORBELL;
pub const MMIO_REMAP: AllocFlags = AllocFlags::MMIO_REMAP;
pub const UNCACHED: AllocFlags = AllocFlags::UNCACHED;
pub const COHERENT: AllocFlags = AllocFlags::COHERENT;
pub const AQL_QUEUE_MEM: AllocFlags = AllocFlags::AQL_QUEUE_MEM;
pub const PUBLIC: AllocFlags = AllocFlags::PUBLIC;
pub const EXECUTABLE: AllocFlags = AllocFlags::EXECUTABLE;
pub const WRITABLE: AllocFlags = AllocFlags::WRITABLE;

pub const TARGETS: [&str; 3] = ["gfx906", "gfx1030", "gfx1100"];

/// The options that give Linux 6.1, 6.12 and the newest.
pub const KERNELS: [&str; 3] = [OLD_KERNEL, "kfd=1.17", "kfd=newest"];
pub const OLD_KERNEL: &str = "kfd=1.11";
pub const RECENT_KERNELS: [&str; 2] = [KERNELS[1], KERNELS[2]];

/// What came of a call, or of work given to a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Refused(Errno),
    /// An objection with this rule's id, or with `""` if it names no rule.
    Objected(&'static str),
    /// Memory faults, with the page that the memory event names.
    NotPresent(u64),
    ReadOnly(u64),
    NoExecute(u64),
}

/// Polls until `look` finds something. The time limit only turns a hang into a failure.
#[track_caller]
pub fn wait_for<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "the awaited state never came");
        thread::sleep(Duration::from_micros(200));
    }
}

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    wait_for(|| condition().then_some(()));
}

/// Runs `check` in a forked child. It must neither allocate nor lock, as other threads are not copied.
pub fn holds_in_a_child(check: impl FnOnce() -> bool) -> bool {
    let mut status = -1;
    // SAFETY: the child makes only system calls, and leaves without running destructors.
    unsafe {
        match libc::fork() {
            0 => libc::_exit((!check()).into()),
            child => assert_eq!(libc::waitpid(child, &raw mut status, 0), child),
        }
    }
    status == 0
}
