//! XNACK: GPUs retry an access that faults, and the driver maps the process's memory for them.

use kfd_sys::{Ioctl, kfd};

use crate::host::{Errno, ensure};
use crate::kernel::state::process::Process;
use crate::kernel::system::{System, allows_xnack};
use crate::machine::chip::Xnack;
use crate::range_map::RangeMap;

pub(super) fn set_mode(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetXnackMode,
) -> Result<(), Errno> {
    ensure(!system.options().no_svm, libc::EPERM)?;
    if args.xnack_enabled < 0 {
        args.xnack_enabled = process.xnack.into();
        return Ok(());
    }
    ensure(process.queues.is_empty(), libc::EBUSY)?;
    let is_allowed = system.allowed_gpus().all(|gpu| allows_xnack(gpu, system.options(), true));
    ensure(args.xnack_enabled == 0 || is_allowed, libc::EPERM)?;
    process.xnack = args.xnack_enabled != 0;
    system.gpus.iter().for_each(|gpu| gpu.space.write().page_table.barred_from_retry = None);
    publish(system, process);
    Ok(())
}

/// Keeps the GPUs in step with a call that has succeeded.
pub(super) fn follow(system: &System, request: u32) {
    if [kfd::AllocMemory::NUMBER, kfd::FreeMemory::NUMBER].contains(&(request as u8)) {
        publish(system, &system.process.lock());
    }
}

/// Tells each GPU where a retry fails: in any buffer, and in the SVM ranges that are closed to it (M18).
pub(super) fn publish(system: &System, process: &Process) {
    for gpu in system.gpus.iter().filter(|gpu| process.xnack && gpu.chip.xnack != Xnack::Absent) {
        let placed = process.buffers.values().filter(|buffer| buffer.address != 0);
        let buffers =
            placed.flat_map(|buffer| [Some(buffer.range()), buffer.user_range()]).flatten();
        let ranges = process.svm.overlapping(&(0..u64::MAX));
        let closed = ranges.filter(|(_, it)| !it.is_visible_to(gpu.index)).map(|(range, _)| range);
        let mut barred = RangeMap::default();
        for range in buffers.chain(closed).filter(|range| !range.is_empty()) {
            barred.insert(range, ());
        }
        gpu.space.write().page_table.barred_from_retry = Some(barred);
    }
}
