//! The driver's record of the process, and the calls that set it up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hsa_vgpu_shader::TrapHandler;
use kfd_sys::{DeviceFile, kfd};

use super::buffers::Buffer;
use super::queues::QueueRecord;
use super::svm;
use crate::engine::Doorbell;
use crate::host::{self, ADDRESS_LIMIT, Errno, FileId, ensure};
use crate::machine::render_minor;
use crate::memory::{Arena, Backing};
use crate::range_map::RangeMap;
use crate::report::objection;
use crate::system::{Gpu, LDS_APERTURE, SCRATCH_APERTURE, System};

/// `gpuvm_base` (V1).
pub(super) const LOWEST_ADDRESS: u64 = 64 << 10;

/// The process's hold on one GPU.
#[derive(Default)]
pub(super) struct Device {
    /// The open render node whose address space was acquired (P1).
    pub render_file: Option<FileId>,
    doorbells: Option<Arc<Backing>>,
    registers: Option<Arc<Backing>>,
    pub vram_used: u64,
}

pub(crate) struct Process {
    arena: Option<Arena>,
    pub(super) devices: Vec<Device>,
    pub(super) buffers: BTreeMap<u64, Buffer>,
    pub(super) gtt_used: u64,
    /// The handle of the event page, if it is a buffer (E1).
    pub(super) event_page: Option<u64>,
    pub(super) queues: BTreeMap<u32, QueueRecord>,
    pub(super) svm: RangeMap<svm::Attributes>,
    /// The process's mappings of device files, which keep their pages alive.
    pub(super) device_mappings: RangeMap<Arc<Backing>>,
}

/// The lowest number from `first` on that is not in `taken`, which is sorted and has none below `first`.
pub(super) fn lowest_free(first: u64, taken: impl Iterator<Item = u64>) -> u64 {
    first + taken.zip(first..).take_while(|(number, expected)| number == expected).count() as u64
}

impl Process {
    pub(crate) fn new(gpus: usize) -> Self {
        Self {
            arena: None,
            devices: (0..gpus).map(|_| Device::default()).collect(),
            buffers: BTreeMap::new(),
            gtt_used: 0,
            event_page: None,
            queues: BTreeMap::new(),
            svm: RangeMap::default(),
            device_mappings: RangeMap::default(),
        }
    }

    pub(super) fn allocate_pages(&mut self, bytes: u64) -> Result<Arc<Backing>, Errno> {
        let arena = self.arena.take().map_or_else(Arena::new, Ok)?;
        self.arena.insert(arena).allocate(bytes)
    }

    pub(super) fn doorbells(&mut self, gpu: &Gpu) -> Result<Arc<Backing>, Errno> {
        let slice = match self.devices[gpu.index].doorbells.take() {
            Some(slice) => slice,
            None => self.allocate_pages(Doorbell::SLICE_BYTES)?,
        };
        Ok(self.devices[gpu.index].doorbells.insert(slice).clone())
    }

    /// The page with the HDP flush registers (D8).
    pub(super) fn registers(&mut self, gpu: &Gpu) -> Result<Arc<Backing>, Errno> {
        let page = match self.devices[gpu.index].registers.take() {
            Some(page) => page,
            None => self.allocate_pages(host::PAGE)?,
        };
        Ok(self.devices[gpu.index].registers.insert(page).clone())
    }

    /// The GPU with this id. If its address space has not been acquired, the error is `unbound` (P1).
    pub(super) fn bound_gpu<'a>(
        &self,
        system: &'a System,
        id: u32,
        unbound: Errno,
    ) -> Result<&'a Gpu, Errno> {
        let gpu = gpu_by_id(system, id)?;
        ensure(self.devices[gpu.index].render_file.is_some(), unbound)?;
        Ok(gpu)
    }
}

pub(super) fn gpu_by_id(system: &System, id: u32) -> Result<&Gpu, Errno> {
    system.allowed_gpus().find(|gpu| gpu.id == id).ok_or(libc::EINVAL)
}

pub(super) fn version(system: &System, args: &mut kfd::GetVersion) -> Result<(), Errno> {
    *args = kfd::GetVersion { major_version: 1, minor_version: system.options().kfd.minor() };
    Ok(())
}

pub(super) fn acquire_vm(
    system: &System,
    process: &mut Process,
    args: &mut kfd::AcquireVm,
) -> Result<(), Errno> {
    let file = system.files.find(args.drm_fd as i32).map_err(|_| libc::EINVAL)?;
    let gpu = gpu_by_id(system, args.gpu_id)?;
    if let Some(acquired) = process.devices[gpu.index].render_file {
        return ensure(acquired == file.id, libc::EBUSY);
    }
    let taken = process.devices.iter().any(|device| device.render_file == Some(file.id));
    ensure(file.device != DeviceFile::Kfd && !taken, libc::EINVAL)?;
    if file.device != DeviceFile::Render(render_minor(gpu.index)) {
        system.stop(gpu, objection!("P1", "ACQUIRE_VM was given another GPU's {}", file.device));
    }
    process.devices[gpu.index].render_file = Some(file.id);
    Ok(())
}

pub(super) fn apertures(system: &System, args: &mut kfd::GetProcessApertures) -> Result<(), Errno> {
    let wanted = args.num_of_nodes as usize;
    let nodes = system.gpus.len() + 1;
    ensure(wanted <= nodes, libc::EINVAL)?;
    let mut list: Vec<_> = system
        .allowed_gpus()
        .map(|gpu| kfd::Apertures {
            lds_base: LDS_APERTURE,
            lds_limit: LDS_APERTURE | 0xffff_ffff,
            scratch_base: SCRATCH_APERTURE,
            scratch_limit: SCRATCH_APERTURE | 0xffff_ffff,
            gpuvm_base: LOWEST_ADDRESS,
            gpuvm_limit: ADDRESS_LIMIT - 1,
            gpu_id: gpu.id,
            pad: 0,
        })
        .collect();
    if wanted != 0 {
        list.truncate(wanted);
        host::write_user(args.apertures_ptr, &list[..])?;
    }
    args.num_of_nodes = list.len() as u32;
    Ok(())
}

/// From gfx9 on the page table decides coherence, so the policy is checked and has no effect.
pub(super) fn set_memory_policy(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetMemoryPolicy,
) -> Result<(), Errno> {
    let highest = args.default_policy.max(args.alternate_policy);
    ensure(highest <= kfd::cache_policy::NONCOHERENT, libc::EINVAL)?;
    process.bound_gpu(system, args.gpu_id, libc::ESRCH).map(drop)
}

pub(super) fn clock_counters(
    system: &System,
    args: &mut kfd::GetClockCounters,
) -> Result<(), Errno> {
    args.gpu_clock_counter = gpu_by_id(system, args.gpu_id).map_or(0, Gpu::timestamp);
    args.cpu_clock_counter = host::nanoseconds(libc::CLOCK_MONOTONIC_RAW);
    args.system_clock_counter = host::nanoseconds(libc::CLOCK_BOOTTIME);
    args.system_clock_freq = 1_000_000_000;
    Ok(())
}

/// Only gfx8 adds the base to scratch addresses (S6).
pub(super) fn set_scratch_backing(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetScratchBackingVa,
) -> Result<(), Errno> {
    process.bound_gpu(system, args.gpu_id, libc::ENODEV).map(drop)
}

pub(super) fn tile_config(system: &System, args: &mut kfd::GetTileConfig) -> Result<(), Errno> {
    args.gb_addr_config = gpu_by_id(system, args.gpu_id)?.chip.address_config;
    (args.num_banks, args.num_ranks) = (0, 0);
    // From gfx9 on, the kernel leaves both tables zero.
    for (address, count, most) in [
        (args.tile_config_ptr, &mut args.num_tile_configs, 32),
        (args.macro_tile_config_ptr, &mut args.num_macro_tile_configs, 16),
    ] {
        *count = most.min(*count);
        host::write_user(address, &[0u32; 32][..*count as usize])?;
    }
    Ok(())
}

pub(super) fn set_trap_handler(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetTrapHandler,
) -> Result<(), Errno> {
    let gpu = process.bound_gpu(system, args.gpu_id, libc::ESRCH)?;
    let handler = TrapHandler { address: args.tba_addr, memory: args.tma_addr };
    *gpu.trap_handler.lock() = (args.tba_addr != 0).then_some(handler);
    Ok(())
}

/// XNACK stays off: gfx10 and gfx11 lack it, and gfx906 boots with `noretry` (P5).
pub(super) fn set_xnack_mode(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetXnackMode,
) -> Result<(), Errno> {
    ensure(!system.options().no_svm, libc::EPERM)?;
    if args.xnack_enabled < 0 {
        args.xnack_enabled = 0;
        return Ok(());
    }
    ensure(process.queues.is_empty(), libc::EBUSY)?;
    ensure(args.xnack_enabled == 0, libc::EPERM)
}

pub(super) fn runtime_enable(
    system: &System,
    process: &mut Process,
    args: &mut kfd::RuntimeEnable,
) -> Result<(), Errno> {
    let enable = args.mode_mask & kfd::runtime_mode::ENABLE_MASK != 0;
    if enable {
        ensure(!system.runtime_enabled.load(Ordering::Acquire), libc::EBUSY)?;
        ensure(process.queues.is_empty(), libc::EEXIST)?;
    }
    system.runtime_enabled.store(enable, Ordering::Release);
    Ok(())
}
