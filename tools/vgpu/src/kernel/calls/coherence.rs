//! Which memory a GPU keeps out of its cache: by a buffer's flags (M3), or on gfx8 by address (V4).

use std::ops::Range;

use kfd_sys::kfd::{self, AllocFlags, cache_policy};

use crate::host::{ADDRESS_LIMIT, Errno, ensure};
use crate::kernel::memory::{Entry, Gpu};
use crate::kernel::state::buffer::COHERENCE_FLAGS;
use crate::kernel::state::policy::Policy;
use crate::kernel::state::process::Process;
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::report::{Stop, require};

const APERTURE_UNIT: u64 = 64 << 10;

pub(super) fn is_coherent(
    gpu: &Gpu,
    policy: Option<&Policy>,
    range: &Range<u64>,
    flags: AllocFlags,
) -> bool {
    if gpu.chip.is_legacy() {
        policy.is_none_or(|policy| policy.is_coherent(range))
    } else {
        flags.intersects(COHERENCE_FLAGS)
    }
}

/// From gfx9 on the page table decides coherence, so the policy only counts as having been set.
pub(super) fn set_policy(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetMemoryPolicy,
) -> Result<(), Errno> {
    let highest = args.default_policy.max(args.alternate_policy);
    ensure(highest <= cache_policy::NONCOHERENT, libc::EINVAL)?;
    let gpu = system.bound_gpu(process, args.gpu_id, libc::ESRCH)?;
    process.per_gpu[gpu.index].has_apertures = true;
    if !gpu.chip.is_legacy() {
        return Ok(());
    }
    let (base, bytes) = (args.alternate_aperture_base, args.alternate_aperture_size);
    let aperture = if bytes == 0 { 0..0 } else { base..base.saturating_add(bytes) };
    let is_aligned = (aperture.start | aperture.end).is_multiple_of(APERTURE_UNIT);
    ensure(is_aligned && aperture.end <= ADDRESS_LIMIT, libc::EINVAL)?;
    let policy = Policy {
        aperture,
        is_coherent_inside: args.alternate_policy == cache_policy::COHERENT,
        is_coherent_outside: args.default_policy == cache_policy::COHERENT,
    };

    gpu.fence(true, true);
    let mut space = gpu.space.write();
    let mapped = space.entries().overlapping(&(0..u64::MAX));
    let mapped: Vec<_> = mapped.map(|(range, entry)| (range, entry.clone())).collect();
    for (range, entry) in mapped {
        let coherent = policy.is_coherent(&range);
        space.map(range, Entry { coherent, ..entry });
    }
    process.per_gpu[gpu.index].policy = Some(policy);
    Ok(())
}

/// Later kernels program the LDS and scratch apertures and the alignment mode of gfx8 and gfx10 only
/// together with the policy. A copy engine uses none of them.
pub(super) fn check_policy_is_set(
    system: &System,
    process: &Process,
    gpu: &Gpu,
    is_compute: bool,
) -> Result<(), Stop> {
    let uses_them = gpu.chip.is_legacy() || is_compute && gpu.chip.computes_with_memory_policy();
    let is_needed = uses_them && system.options().kfd >= KfdVersion::V1_17;
    require!(
        "V4",
        process.per_gpu[gpu.index].has_apertures || !is_needed,
        "a queue is created before SET_MEMORY_POLICY, so the GPU has no apertures"
    );
    Ok(())
}
