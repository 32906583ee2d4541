//! The driver's record of the process, and the calls that set it up.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use hsa_vgpu_shader::TrapHandler;
use kfd_sys::{DeviceFile, kfd};

use super::buffers::Buffer;
use super::coherence::Policy;
use super::queues::QueueRecord;
use super::{dmabuf, gem, svm};
use crate::engine::Doorbell;
use crate::host::{self, Errno, FileId, ensure};
use crate::machine::tiling::Tiling;
use crate::memory::{Arena, Backing};
use crate::range_map::RangeMap;
use crate::report::objection;
use crate::system::{Gpu, System};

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
    pub policy: Option<Policy>,
    /// Whether `SET_MEMORY_POLICY` has been called (V4).
    pub has_apertures: bool,
    /// The buffers that a `MAP` has yet to wait and flush for, which the GPU does not see (M11).
    pub unflushed: Vec<u64>,
}

pub(crate) struct Process {
    arena: Option<Arena>,
    pub(super) devices: Vec<Device>,
    pub(super) buffers: BTreeMap<u64, Buffer>,
    pub(super) gtt_used: u64,
    /// Empty unless the machine is fast. The newest is first.
    pub(super) freed_vram: Vec<Arc<Backing>>,
    pub(super) dmabufs: dmabuf::Known,
    pub(super) gem: gem::Clients,
    /// The handle of the event page, if it is a buffer (E1).
    pub(super) event_page: Option<u64>,
    pub(super) queues: BTreeMap<u32, QueueRecord>,
    pub(super) svm: RangeMap<svm::Attributes>,
    pub(super) xnack: bool,
    /// The process's mappings of device files, which keep their pages alive.
    pub(super) device_mappings: RangeMap<Arc<Backing>>,
}

/// The lowest number from `first` on that is not in `taken`, which is sorted and has none below `first`.
pub(super) fn lowest_free(first: u64, taken: impl Iterator<Item = u64>) -> u64 {
    first + taken.zip(first..).take_while(|(number, expected)| number == expected).count() as u64
}

impl Process {
    pub(crate) fn new(gpus: usize, xnack: bool) -> Self {
        Self {
            arena: None,
            devices: (0..gpus).map(|_| Device::default()).collect(),
            buffers: BTreeMap::new(),
            gtt_used: 0,
            freed_vram: Vec::new(),
            dmabufs: dmabuf::Known::default(),
            gem: gem::Clients::default(),
            event_page: None,
            queues: BTreeMap::new(),
            svm: RangeMap::default(),
            xnack,
            device_mappings: RangeMap::default(),
        }
    }

    pub(super) fn arena(&mut self) -> Result<&mut Arena, Errno> {
        let arena = self.arena.take().map_or_else(Arena::new, Ok)?;
        Ok(self.arena.insert(arena))
    }

    pub(super) fn allocate_pages(&mut self, bytes: u64) -> Result<Arc<Backing>, Errno> {
        self.arena()?.allocate(bytes)
    }

    pub(super) fn doorbells(&mut self, gpu: &Gpu) -> Result<Arc<Backing>, Errno> {
        let slice = match self.devices[gpu.index].doorbells.take() {
            Some(slice) => slice,
            None => self.allocate_pages(Doorbell::slice_bytes(&gpu.chip))?,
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
    if file.device != DeviceFile::Render(gpu.card.render_minor) {
        system.stop(gpu, objection!("P1", "ACQUIRE_VM was given another GPU's {}", file.device));
    }
    process.devices[gpu.index].render_file = Some(file.id);
    Ok(())
}

pub(super) fn apertures(system: &System, args: &mut kfd::GetProcessApertures) -> Result<(), Errno> {
    let wanted = args.num_of_nodes as usize;
    ensure(wanted <= system.topology.node_count(), libc::EINVAL)?;
    let mut list: Vec<_> = system
        .allowed_gpus()
        .map(|gpu| (gpu, gpu.chip.apertures()))
        .map(|(gpu, [lds_base, scratch_base])| kfd::Apertures {
            lds_base,
            lds_limit: lds_base | 0xffff_ffff,
            scratch_base,
            scratch_limit: scratch_base | 0xffff_ffff,
            gpuvm_base: LOWEST_ADDRESS,
            gpuvm_limit: gpu.card.address_limit(system.options()) - 1,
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
    let gpu = process.bound_gpu(system, args.gpu_id, libc::ENODEV)?;
    gpu.scratch_base.store(u64::from(args.va_addr as u32) << 16, Ordering::Relaxed);
    Ok(())
}

pub(super) fn tile_config(system: &System, args: &mut kfd::GetTileConfig) -> Result<(), Errno> {
    let chip = &gpu_by_id(system, args.gpu_id)?.chip;
    let tiling = Tiling::of(chip);
    (args.gb_addr_config, args.num_banks, args.num_ranks) =
        (chip.address_config, tiling.banks, tiling.ranks);
    for (address, count, table) in [
        (args.tile_config_ptr, &mut args.num_tile_configs, &tiling.modes[..]),
        (args.macro_tile_config_ptr, &mut args.num_macro_tile_configs, &tiling.macro_modes),
    ] {
        *count = (table.len() as u32).min(*count);
        host::write_user(address, &table[..*count as usize])?;
    }
    Ok(())
}

pub(super) fn set_trap_handler(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetTrapHandler,
) -> Result<(), Errno> {
    let gpu = process.bound_gpu(system, args.gpu_id, libc::ESRCH)?;
    let handler = TrapHandler {
        address: args.tba_addr,
        memory: args.tma_addr,
        is_debugged: system.options().debugger,
        is_direct: system.options().no_cwsr,
    };
    *gpu.trap_handler.lock() = (args.tba_addr != 0).then_some(handler);
    Ok(())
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
