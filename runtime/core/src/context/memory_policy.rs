//! Tells a GPU how to treat the process's addresses: what it caches, and where scratch starts.

use kfd_sys::kfd::{SetMemoryPolicy, SetScratchBackingVa, cache_policy};

use crate::driver::{Adapter, Connection, Zone};
use crate::error::Result;

/// The GPU reads these when it next takes up the process, so they precede every queue (V4, S6).
pub(super) fn set(connection: &Connection, gpu: &Adapter, precise_matrices: bool) -> Result<()> {
    let is_precise = precise_matrices && gpu.chip.family.has_precise_matrices;
    let gpu_id = gpu.gpu_id();
    let coherent = connection.low_addresses.as_ref().map_or(0..0, |low| low.zone(Zone::Coherent));
    // This also sets the alignment mode that compiled code expects.
    connection.kfd.ask(SetMemoryPolicy {
        gpu_id,
        default_policy: cache_policy::NONCOHERENT,
        alternate_policy: cache_policy::COHERENT,
        alternate_aperture_base: coherent.start,
        alternate_aperture_size: coherent.end - coherent.start,
        misc_process_flag: if is_precise { SetMemoryPolicy::MFMA_HIGH_PRECISION } else { 0 },
    })?;
    if let Some(base) = connection.scratch_base(gpu) {
        let mut request = SetScratchBackingVa { va_addr: base >> 16, gpu_id, pad: 0 };
        // SAFETY: the GPU adds to it only the offsets of scratch that its queues own.
        unsafe { connection.kfd.call(&mut request) }?;
    }
    Ok(())
}
