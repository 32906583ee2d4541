//! The calls that set a process up.

use std::sync::atomic::Ordering;

use hsa_vgpu_shader::TrapHandler;
use kfd_sys::{DeviceFile, kfd};
use nix::time::ClockId;

use crate::host::{self, Errno, ensure};
use crate::kernel::memory::Gpu;
use crate::kernel::state::process::Process;
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::machine::tiling::Tiling;
use crate::report::objection;

pub(super) fn version(system: &System, args: &mut kfd::GetVersion) -> Result<(), Errno> {
    *args = kfd::GetVersion { major_version: 1, minor_version: system.options().kfd.minor() };
    Ok(())
}

pub(super) fn acquire_vm(
    system: &System,
    process: &mut Process,
    args: &mut kfd::AcquireVm,
) -> Result<(), Errno> {
    let file_id = host::file_id(args.drm_fd as i32).map_err(|_| libc::EINVAL)?;
    let gpu = system.gpu_by_id(args.gpu_id)?;
    if let Some(acquired) = process.per_gpu[gpu.index].render_file {
        return ensure(acquired == file_id, libc::EBUSY);
    }
    let file = system.files.find(args.drm_fd as i32).map_err(|_| libc::EINVAL)?;
    let client = process.gem.by_file.get(&file.id);
    let has_mappings = client.is_some_and(|it| it.mappings.overlaps(&(0..u64::MAX)));
    ensure(!has_mappings || system.options().kfd > KfdVersion::V1_11, libc::EINVAL)?;
    let taken = process.per_gpu.iter().any(|device| device.render_file == Some(file.id));
    ensure(file.device != DeviceFile::Kfd && !taken, libc::EINVAL)?;
    if file.device != DeviceFile::Render(gpu.card.render_minor) {
        system.stop(gpu, objection!("P1", "ACQUIRE_VM was given another GPU's {}", file.device));
    }
    process.per_gpu[gpu.index].render_file = Some(file.id);
    Ok(())
}

pub(super) fn apertures(system: &System, args: &mut kfd::GetProcessApertures) -> Result<(), Errno> {
    let wanted = args.num_of_nodes as usize;
    let is_old = system.options().kfd == KfdVersion::V1_11;
    ensure(is_old || wanted <= system.topology.node_count(), libc::EINVAL)?;
    let mut list: Vec<_> = system
        .allowed_gpus()
        .map(|gpu| (gpu, gpu.chip.apertures()))
        .map(|(gpu, [lds_base, scratch_base])| kfd::Apertures {
            lds_base,
            lds_limit: lds_base | 0xffff_ffff,
            scratch_base,
            scratch_limit: scratch_base | 0xffff_ffff,
            gpuvm_base: system.options().kfd.lowest_address(),
            gpuvm_limit: gpu.card.address_limit(system.options()) - 1,
            gpu_id: gpu.id,
            pad: 0,
        })
        .collect();
    if wanted == 0 {
        args.num_of_nodes = list.len() as u32;
        return Ok(());
    }
    list.truncate(wanted);
    args.num_of_nodes = list.len() as u32;
    host::write_user(args.apertures_ptr, &list[..])
}

pub(super) fn clock_counters(
    system: &System,
    args: &mut kfd::GetClockCounters,
) -> Result<(), Errno> {
    args.gpu_clock_counter = system.gpu_by_id(args.gpu_id).map_or(0, Gpu::timestamp);
    args.cpu_clock_counter = host::nanoseconds(ClockId::CLOCK_MONOTONIC_RAW);
    args.system_clock_counter = host::nanoseconds(ClockId::CLOCK_BOOTTIME);
    args.system_clock_freq = 1_000_000_000;
    Ok(())
}

/// Only gfx8 adds the base to scratch addresses (S6).
pub(super) fn set_scratch_backing(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetScratchBackingVa,
) -> Result<(), Errno> {
    let gpu = system.bound_gpu(process, args.gpu_id, libc::ENODEV)?;
    gpu.scratch_base.store(u64::from(args.va_addr as u32) << 16, Ordering::Relaxed);
    Ok(())
}

pub(super) fn tile_config(system: &System, args: &mut kfd::GetTileConfig) -> Result<(), Errno> {
    let chip = &system.gpu_by_id(args.gpu_id)?.chip;
    let tiling = Tiling::of(chip);
    (args.gb_addr_config, args.num_banks, args.num_ranks) =
        (chip.address_config, tiling.banks, tiling.ranks);
    for (address, count, table) in [
        (args.tile_config_ptr, &mut args.num_tile_configs, &tiling.modes[..]),
        (args.macro_tile_config_ptr, &mut args.num_macro_tile_configs, &tiling.macro_modes),
    ] {
        *count = (table.len() as u32).min(*count);
        host::write_user(address, &table[..*count as usize]).inspect_err(|_| *count = 0)?;
    }
    Ok(())
}

pub(super) fn set_trap_handler(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetTrapHandler,
) -> Result<(), Errno> {
    let gpu = system.bound_gpu(process, args.gpu_id, libc::ESRCH)?;
    let handler = TrapHandler {
        address: args.tba_addr,
        memory: args.tma_addr,
        is_debugged: system.options().debugger,
        is_direct: system.options().no_cwsr,
    };
    gpu.set_trap_handler((args.tba_addr != 0).then_some(handler));
    Ok(())
}

pub(super) fn runtime_enable(
    system: &System,
    process: &mut Process,
    args: &mut kfd::RuntimeEnable,
) -> Result<(), Errno> {
    let enable = args.mode_mask.contains(kfd::RuntimeMode::ENABLE_MASK);
    if enable {
        ensure(!system.interrupts.runtime_enabled.load(Ordering::Acquire), libc::EBUSY)?;
        ensure(process.queues.is_empty(), libc::EEXIST)?;
    }
    system.interrupts.runtime_enabled.store(enable, Ordering::Release);
    Ok(())
}
