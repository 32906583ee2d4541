//! The mailbox of a GPU that has no atomics on host memory, and so cannot call the host.
//!
//! A kernel that only may call the host runs there too. If it does call, a null mailbox would lose
//! the GPU. This one lies in VRAM, where atomics work, and its doorbell reaches the host with the
//! plain store that announces an interrupt. The wave then waits until its queue is ended.

use std::mem::offset_of;

use hsa_core::machine::Coherence;
use hsa_core::memory::{Allocation, Location, Pool, Usage};
use hsa_core::signal::Signal;
use kfd_sys::amd::{self, signal_kind};
use zerocopy::IntoBytes;

use super::mailbox::{PacketHeader, Payload, Root};
use crate::Device;
use crate::Result;

const DOORBELL: usize = size_of::<Root>();
const PAYLOAD: usize = DOORBELL + size_of::<amd::Signal>();
const HEADER: usize = PAYLOAD + size_of::<Payload>();
const BYTES: usize = HEADER + size_of::<PacketHeader>();

/// A call makes `called` nonzero. Every link is zero, so all waves share the one packet.
pub fn mailbox(device: &Device, called: &Signal) -> Result<Allocation> {
    let location = Location::Gpu(device.gpu().index);
    let pool = Pool { location, usage: Usage::data(Coherence::Coarse) };
    let memory = device.runtime().session().memory().allocate(pool, BYTES)?;
    let (start, called) = (memory.address(), called.get());
    let mut words = [0_u64; BYTES / 8];
    for (offset, value) in [
        (offset_of!(Root, headers), start + HEADER as u64),
        (offset_of!(Root, payloads), start + PAYLOAD as u64),
        (offset_of!(Root, doorbell), start + DOORBELL as u64),
        (DOORBELL + offset_of!(amd::Signal, kind), signal_kind::USER as u64),
        (DOORBELL + offset_of!(amd::Signal, event_mailbox_ptr), called.value().as_ptr() as u64),
        (DOORBELL + offset_of!(amd::Signal, event_id), called.event_id().max(1).into()),
    ] {
        words[offset / 8] = value;
    }
    // SAFETY: the memory is new, and this long.
    unsafe { device.gpu().write(start, words.as_bytes()) }?;
    Ok(memory)
}
