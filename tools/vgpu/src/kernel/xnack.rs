//! XNACK: GPUs retry an access that faults, and the driver maps the process's memory for them.

use kfd_sys::{Ioctl, kfd};

use super::process::Process;
use crate::host::{Errno, ensure};
use crate::machine::Options;
use crate::machine::chip::Xnack;
use crate::memory::Retry;
use crate::system::{Gpu, System};

/// Whether a GPU lets the process have XNACK, from the start or once it `asks` (P5).
pub(crate) fn allows(gpu: &Gpu, options: &Options, asks: bool) -> bool {
    match gpu.chip.xnack {
        Xnack::Absent => gpu.chip.is_legacy(),
        Xnack::Boot => options.retry,
        Xnack::PerProcess => options.retry || asks,
    }
}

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
    let is_allowed = system.allowed_gpus().all(|gpu| allows(gpu, system.options(), true));
    ensure(args.xnack_enabled == 0 || is_allowed, libc::EPERM)?;
    process.xnack = args.xnack_enabled != 0;
    system.gpus.iter().for_each(|gpu| gpu.space.write().retry = None);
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
        gpu.space.write().retry = Some(Retry::new(buffers.chain(closed)));
    }
}
