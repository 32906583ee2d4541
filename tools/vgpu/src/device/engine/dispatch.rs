//! Checks a kernel dispatch packet, and hands its work-groups to the scheduler.

use std::sync::Arc;

use hsa_vgpu_shader::{Dispatch, Launch, LaunchError, Scratch, Target};
use kfd_sys::aql;

use super::context::Context;
use super::packet::{PacketError, Start};
use super::scheduler::Job;
use super::scratch::{self, Supply};
use crate::device::kernel_name::blame;
use crate::report::{Stop, count, require};

/// Where a packet is: the addresses of its `amd_queue_t` and of its slot, and its index.
pub(super) struct PacketAddresses {
    pub queue: u64,
    pub packet: u64,
    pub index: u64,
}

fn check_launch(dispatch: Dispatch) -> Result<Result<Launch, PacketError>, Stop> {
    Ok(match Launch::new(dispatch) {
        Ok(launch) => Ok(launch),
        Err(LaunchError::GroupSize(_)) => Err(PacketError::GROUP_SIZE),
        Err(LaunchError::LdsSize(_)) => Err(PacketError::LDS),
        Err(LaunchError::Registers { .. }) => Err(PacketError::REGISTERS),
        Err(other) => return Err(Stop::unruled(other.to_string())),
    })
}

pub(super) fn start(
    context: &Context<'_>,
    packet: &aql::Dispatch,
    place: PacketAddresses,
    acquires: bool,
) -> Result<Start, Stop> {
    check_and_submit(context, packet, place, acquires)
        .map_err(|stop| blame(stop, context.gpu, packet.kernel_object))
}

fn check_and_submit(
    context: &Context<'_>,
    packet: &aql::Dispatch,
    place: PacketAddresses,
    acquires: bool,
) -> Result<Start, Stop> {
    let (hardware, gpu) = (context.hardware, context.gpu);
    let (object, arguments) = (packet.kernel_object, packet.kernarg_address);
    if packet.setup & 3 == 0 {
        return Ok(Start::Invalid(PacketError::DIMENSIONS));
    }
    if object == 0 {
        return Ok(Start::Invalid(PacketError::CODE));
    }
    let is_countable = |axis: usize| {
        u64::from(packet.grid_size[axis]) <= u64::from(packet.workgroup_size[axis]) << 16
    };
    require!(
        "A7",
        !gpu.chip.has_short_group_ids()
            || packet.workgroup_size.contains(&0)
            || is_countable(1) && is_countable(2),
        "the grid {:?} has more than 65536 groups of {:?} along y or z, so their ids wrap",
        packet.grid_size,
        packet.workgroup_size
    );
    if hardware.options.fast {
        count(&hardware.counters.dispatches, 1);
        return Ok(Start::Done);
    }
    require!(
        "A4",
        object.is_multiple_of(64),
        "the kernel descriptor at {object:#x} is not 64-byte aligned"
    );
    require!(
        "A4",
        arguments.is_multiple_of(16),
        "the kernel arguments at {arguments:#x} are not 16-byte aligned"
    );

    let descriptor = context.space()?.read(object)?;
    let target = Target::from_name(gpu.chip.name).ok_or_else(|| {
        Stop::unruled(format!("the code of {} is not interpreted", gpu.chip.name))
    })?;
    let [shared_aperture, private_aperture] = gpu.chip.apertures();
    let dispatch = Dispatch {
        target,
        has_sram_ecc: gpu.chip.has_sram_ecc(),
        descriptor,
        descriptor_address: object,
        packet_address: place.packet,
        queue_address: place.queue,
        kernarg_address: arguments,
        dispatch_id: place.index,
        grid: packet.grid_size,
        group: packet.workgroup_size.map(u32::from),
        lds_bytes: packet.group_segment_size,
        private_bytes: packet.private_segment_size,
        scratch: Scratch::default(),
        shared_aperture,
        private_aperture,
        trap_handler: *gpu.trap_handler.lock(),
    };
    let mut launch = match check_launch(dispatch)? {
        Ok(launch) => launch,
        Err(error) => return Ok(Start::Invalid(error)),
    };
    let units = context.status.units.lock().clone();
    require!("Q14", !units.is_empty(), "queue {} has no compute unit to run on", context.setup.id);
    let mut resident_waves = units.len() as u32 * gpu.chip.waves_per_unit();
    if packet.private_segment_size != 0 {
        let (scratch, slots) = match scratch::supply(context, place.queue, &launch)? {
            Supply::Enough { scratch, slots } => (scratch, slots),
            Supply::TooLittle { request } => return Ok(Start::NeedsScratch(request)),
        };
        scratch::check_groups_fit(context, &launch, slots)?;
        resident_waves = resident_waves.min(slots);
        launch = Launch::new(Dispatch { scratch, ..launch.dispatch().clone() })
            .map_err(|error| Stop::unruled(error.to_string()))?;
    }
    check_code(context, launch.entry())?;

    gpu.fence(false, acquires);
    // While other waves run, the set of cached pages has to stay as it is.
    if let Some(mut space) = gpu.space.try_write() {
        space.l2.make_room();
    }
    context.space()?.l2.start_dispatch();
    if Some(count(&hardware.counters.dispatches, 1)) == hardware.options.reset_at {
        hardware.reset(gpu);
        return Ok(Start::Blocked);
    }
    let job = Arc::new(Job::new(
        launch,
        gpu.index,
        context.status.clone(),
        units,
        resident_waves,
        &hardware.options,
        hardware.checks.as_ref(),
    ));
    context.scheduler.submit(job.clone());
    Ok(Start::Running(job))
}

fn check_code(context: &Context<'_>, entry: u64) -> Result<(), Stop> {
    require!(
        "A4",
        entry.is_multiple_of(256),
        "the kernel's entry at {entry:#x} is not 256-byte aligned"
    );
    if context.gpu.chip.invalidates_code_unasked() {
        context.gpu.code.invalidate(0..u64::MAX);
    }
    let space = context.space()?;
    space.check_executable(entry)?;
    let stale = context.gpu.code.find_stale(&space, entry);
    require!(
        "L5",
        stale.is_none(),
        "the code at {:#x} has changed since it last ran, and the instruction cache was not invalidated",
        stale.unwrap_or(entry)
    );
    Ok(())
}
