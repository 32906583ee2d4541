//! Reads from a stopped queue's ring which kernels it may have been running.
//!
//! The read index lags, so it does not identify them (A3). Every dispatch from it to the write index
//! is a candidate, and so is the packet before it, which the GPU may have taken and not finished.

use std::sync::atomic::Ordering;

use kfd_sys::aql::{Dispatch, packet_type};
use zerocopy::transmute;

use super::ring::Ring;
use crate::context::GpuContext;

/// The most kernels that are named for one queue. The oldest are the likeliest.
const MOST_NAMED: usize = 8;

pub(super) fn describe(ring: &Ring, gpu: &GpuContext) -> Vec<String> {
    let abi = ring.abi();
    let queue = abi.id.load(Ordering::Relaxed);
    // Acquire: a producer's packets come before its write index.
    let [read, end] =
        [&abi.read_dispatch_id, &abi.write_dispatch_id].map(|it| it.load(Ordering::Acquire));
    let first =
        if end.saturating_sub(read) < ring.packets() { read.saturating_sub(1) } else { read };
    let packets = (first..end).take(ring.packets() as usize);
    let packets =
        packets.map(|index| -> (u64, Dispatch) { (index, transmute!(ring.read(index).0)) });
    let mut dispatches = packets.filter(|(index, packet)| match packet.header & 0xff {
        packet_type::KERNEL_DISPATCH => true,
        // The GPU clears the type of a packet that it has taken, and leaves the rest.
        packet_type::INVALID => {
            *index < read.saturating_add(MOST_NAMED as u64)
                && kernel_name(gpu, packet.kernel_object).is_some()
        }
        _ => false,
    });
    let describe = |(index, packet): (u64, Dispatch)| {
        let Dispatch { kernel_object, grid_size: [x, y, z], .. } = packet;
        let name = kernel_name(gpu, kernel_object);
        let name = name.unwrap_or_else(|| format!("an unknown kernel at {kernel_object:#x}"));
        let taken = if index < read { ", perhaps finished" } else { "" };
        format!("{name}, grid {x}x{y}x{z} (queue {queue}, packet {index}{taken})")
    };
    let mut lines: Vec<String> = dispatches.by_ref().take(MOST_NAMED).map(describe).collect();
    if let more @ 1.. = dispatches.count() {
        lines.push(format!("and {more} later ones in queue {queue}"));
    }
    lines
}

fn kernel_name(gpu: &GpuContext, descriptor: u64) -> Option<String> {
    if let Some(purpose) = gpu.traps().ok()?.builtins.purpose(descriptor) {
        return Some(format!("the runtime's own {purpose}"));
    }
    let (image, object) = gpu
        .context
        .memory
        .with_entry(descriptor, |it| (it.placement.address, it.notes.code.upgrade()))?;
    let object = object?;
    let kernel = object.kernels().find(|kernel| image + kernel.offset == descriptor)?;
    Some(format!("{:?}", kernel.name))
}
