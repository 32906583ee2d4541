//! The handshake by which firmware gives back a queue's scratch at any time (S8).
//!
//! The command processor works from a copy of the queue's scratch fields. It reads them when the queue
//! comes onto the GPU or has been given scratch, and writes its own when the queue leaves.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use kfd_sys::amd;

use super::ring::Ring;

/// Bits of `caps`.
const FIRMWARE_CAN: u32 = 1 << 0;
const RUNTIME_CAN: u32 = 1 << 1;

/// The index of the last packet that may use the scratch. ROCm 6.3's header has an older name for it.
fn last_allowed(abi: &amd::Queue) -> &AtomicU64 {
    &abi.scratch_last_used_index
}

/// Tells the firmware that the queue's struct has the longer form.
pub fn offer(abi: &amd::Queue) {
    // Relaxed: the first doorbell publishes these. The first is the same limit for a second kind of
    // scratch, which no queue is given.
    abi.alternate_scratch[0].store(u64::MAX, Relaxed);
    abi.caps.fetch_or(RUNTIME_CAN, Relaxed);
}

/// Whether the firmware has agreed. It has had its say once the queue asks for scratch.
pub fn is_agreed(abi: &amd::Queue) -> bool {
    abi.caps.load(Relaxed) & (FIRMWARE_CAN | RUNTIME_CAN) == FIRMWARE_CAN | RUNTIME_CAN
}

/// Lets every later dispatch use the scratch. The queue is new, or stalled.
pub fn allow_use(abi: &amd::Queue) {
    // Relaxed: whatever starts the queue publishes it.
    last_allowed(abi).store(u64::MAX, Relaxed);
}

/// Lets no further dispatch use the scratch, and returns the index of the last that does. The queue is
/// off the GPU.
///
/// # Safety
///
/// The ring's `amd_queue_t` starts a page of its own.
pub unsafe fn forbid_use(ring: &Ring, xccs: u32) -> u64 {
    // After the struct comes a pair for each XCC. Its first is the last dispatch that used the scratch.
    let pairs = ring.abi_address() + size_of::<amd::Queue>() as u64;
    // SAFETY: the page has room for 128 pairs, which are atomics.
    let pairs = unsafe { &*(pairs as *const [[AtomicU64; 2]; 128]) };
    // Relaxed: the system calls that take the queue off and put it back order these.
    let last = pairs.iter().take(xccs as usize).fold(0, |last, it| it[0].load(Relaxed).max(last));
    last_allowed(ring.abi()).store(last, Relaxed);
    last
}

/// Whether the dispatch with this index has ended. Such firmware moves the read index only then.
pub fn has_ended(abi: &amd::Queue, index: u64) -> bool {
    // Acquire: its use of the scratch comes before the scratch is freed.
    abi.read_dispatch_id.load(Acquire) > index
}
