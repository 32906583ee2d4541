//! Buffer objects: allocating them, and mapping them to GPUs.

use std::ops::Range;

use kfd_sys::kfd::{self, alloc_flag};

use super::mmap::{self, Window};
use super::process::{Process, gpu_by_id, lowest_free};
use crate::KfdVersion;
use crate::engine::Doorbell;
use crate::host::{self, ADDRESS_LIMIT, Errno, PAGE, ensure};
use crate::memory::{Entry, Pages};
use crate::report::{count, log, objection, uncount};
use crate::system::{Gpu, System};

/// `AVAILABLE_MEMORY` counts VRAM in pieces of this size.
const AVAILABILITY_UNIT: u64 = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Vram,
    Gtt,
    Userptr,
    Doorbells,
    Registers,
}

pub(super) struct Buffer {
    pub kind: Kind,
    pub flags: u32,
    /// The index of the GPU that it was allocated with.
    pub owner: usize,
    pub address: u64,
    pub bytes: u64,
    pub pages: Pages,
    /// A bit for each GPU that has it mapped.
    mapped: u64,
}

impl Buffer {
    fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes)
    }

    pub fn is_coherent(&self) -> bool {
        self.flags & (alloc_flag::COHERENT | alloc_flag::UNCACHED | alloc_flag::EXT_COHERENT) != 0
    }

    /// The process's memory that a userptr stands for.
    pub fn user_range(&self) -> Option<Range<u64>> {
        match self.pages {
            Pages::Process(start) => Some(start..start + self.bytes),
            _ => None,
        }
    }
}

/// The first of these flags decides (M1).
fn kind(flags: u32) -> Option<Kind> {
    let kinds = [
        (alloc_flag::VRAM, Kind::Vram),
        (alloc_flag::GTT, Kind::Gtt),
        (alloc_flag::USERPTR, Kind::Userptr),
        (alloc_flag::DOORBELL, Kind::Doorbells),
        (alloc_flag::MMIO_REMAP, Kind::Registers),
    ];
    kinds.into_iter().find(|(flag, _)| flags & flag != 0).map(|(_, kind)| kind)
}

pub(super) fn allocate(
    system: &System,
    process: &mut Process,
    args: &mut kfd::AllocMemory,
) -> Result<(), Errno> {
    let (options, kind) = (system.options(), kind(args.flags));
    ensure(args.size != 0, libc::EINVAL)?;
    let is_svm = |start: u64| process.svm.overlaps(&(start..start.saturating_add(args.size)));
    ensure(args.va_addr == 0 || !is_svm(args.va_addr), libc::EADDRINUSE)?;
    let checks_pages = kind == Some(Kind::Userptr) && options.kfd >= KfdVersion::V1_17;
    ensure(!(checks_pages && is_svm(args.mmap_offset)), libc::EADDRINUSE)?;
    let public_vram = kind == Some(Kind::Vram) && args.flags & alloc_flag::PUBLIC != 0;
    ensure(!(public_vram && options.small_bar), libc::EINVAL)?;
    let gpu = process.bound_gpu(system, args.gpu_id, libc::ENODEV)?;
    let kind = kind.ok_or(libc::EINVAL)?;
    let bytes = args.size.checked_next_multiple_of(PAGE).ok_or(libc::EINVAL)?;
    ensure(bytes < ADDRESS_LIMIT, libc::ENOMEM)?;

    if args.flags & alloc_flag::AQL_QUEUE_MEM != 0 {
        system.stop(
            gpu,
            objection!(
                "Q16",
                "a ring that is mapped twice is for gfx7 and gfx8, and is not emulated"
            ),
        );
    }

    let pages = match kind {
        Kind::Vram => {
            let used = process.devices[gpu.index].vram_used;
            ensure(used + bytes <= system.machine.vram_bytes(gpu.index), libc::ENOMEM)?;
            let backing = process.allocate_pages(bytes)?;
            backing.dirty()?;
            process.devices[gpu.index].vram_used += bytes;
            count(&system.tally.live_vram_bytes, bytes);
            Pages::Vram(backing, gpu.index)
        }
        Kind::Gtt => {
            let cap = options.gtt.unwrap_or_else(|| host::ram_bytes() / 2);
            ensure(process.gtt_used + bytes <= cap, libc::ENOMEM)?;
            let backing = process.allocate_pages(bytes)?;
            process.gtt_used += bytes;
            Pages::Driver(backing)
        }
        Kind::Userptr => user_pages(system, gpu, args.mmap_offset, bytes)?,
        Kind::Doorbells => {
            ensure(args.size == Doorbell::SLICE_BYTES, libc::EINVAL)?;
            Pages::Driver(process.doorbells(gpu)?)
        }
        Kind::Registers => {
            ensure(args.size == PAGE, libc::EINVAL)?;
            ensure(!options.no_hdp, libc::ENOMEM)?;
            Pages::Driver(process.registers(gpu)?)
        }
    };

    if kind == Kind::Registers {
        args.mmap_offset = Window::Registers.offset(gpu.id);
    } else if let Some(backing) = pages.backing() {
        args.mmap_offset = mmap::buffer_offset(backing);
    }
    let first = u64::from(gpu.id) << 32;
    args.handle = lowest_free(first, process.buffers.range(first..).map(|(&handle, _)| handle));
    let (flags, address) = (args.flags, args.va_addr);
    let buffer = Buffer { kind, flags, owner: gpu.index, address, bytes, pages, mapped: 0 };
    process.buffers.insert(args.handle, buffer);
    count(&system.tally.live_buffers, 1);
    Ok(())
}

fn user_pages(system: &System, gpu: &Gpu, start: u64, bytes: u64) -> Result<Pages, Errno> {
    ensure(start != 0, libc::EINVAL)?;
    let first = host::page_floor(start);
    let end = first.checked_add(bytes).ok_or(libc::EFAULT)?;
    // The kernel faults in every page for writing. Trying the two ends keeps large buffers cheap.
    let ends_writable = [first, end - 1].iter().all(|&at| host::is_accessible(&(at..at + 1), true));
    ensure(ends_writable && host::is_reserved(&(first..end)), libc::EFAULT)?;
    if start != first {
        system.stop(gpu, objection!("M7", "the userptr {start:#x} does not start on a page"));
    }
    Ok(Pages::Process(first))
}

pub(super) fn free(
    system: &System,
    process: &mut Process,
    args: &mut kfd::FreeMemory,
) -> Result<(), Errno> {
    ensure(process.event_page != Some(args.handle), libc::EPERM)?;
    let buffer = process.buffers.get(&args.handle).ok_or(libc::EINVAL)?;
    ensure(buffer.mapped == 0, libc::EBUSY)?;
    match buffer.kind {
        Kind::Vram => {
            process.devices[buffer.owner].vram_used -= buffer.bytes;
            uncount(&system.tally.live_vram_bytes, buffer.bytes);
        }
        Kind::Gtt => process.gtt_used -= buffer.bytes,
        Kind::Userptr | Kind::Doorbells | Kind::Registers => {}
    }
    process.buffers.remove(&args.handle);
    uncount(&system.tally.live_buffers, 1);
    Ok(())
}

pub(super) fn available(
    system: &System,
    process: &mut Process,
    args: &mut kfd::AvailableMemory,
) -> Result<(), Errno> {
    let gpu = gpu_by_id(system, args.gpu_id)?.index;
    let free = system.machine.vram_bytes(gpu) - process.devices[gpu].vram_used;
    args.available = free - free % AVAILABILITY_UNIT;
    Ok(())
}

type Step = fn(&System, &mut Process, u64, &Gpu) -> Result<(), Errno>;

/// Applies `step` to a buffer on each listed GPU, resuming at `done` (M11). An interruption comes
/// before the last.
fn for_each_gpu(
    system: &System,
    process: &mut Process,
    handle: u64,
    (list, length, done): (u64, u32, &mut u32),
    interrupted: bool,
    step: Step,
) -> Result<(), Errno> {
    ensure(length != 0 && *done <= length, libc::EINVAL)?;
    let ids: Vec<u32> = host::read_user_array(list, length)?;
    log!(system, "devices {ids:x?}");
    gpu_by_id(system, (handle >> 32) as u32)?;
    ensure(process.buffers.contains_key(&handle), libc::ENOMEM)?;
    for &id in &ids[*done as usize..] {
        ensure(!interrupted || *done + 1 < length, libc::EINTR)?;
        step(system, process, handle, gpu_by_id(system, id)?)?;
        *done += 1;
    }
    Ok(())
}

pub(super) fn map(
    system: &System,
    process: &mut Process,
    args: &mut kfd::MapMemory,
    interrupted: bool,
) -> Result<(), Errno> {
    let gpus = (args.device_ids_array_ptr, args.n_devices, &mut args.n_success);
    for_each_gpu(system, process, args.handle, gpus, interrupted, map_to)
}

pub(super) fn unmap(
    system: &System,
    process: &mut Process,
    args: &mut kfd::UnmapMemory,
    interrupted: bool,
) -> Result<(), Errno> {
    let gpus = (args.device_ids_array_ptr, args.n_devices, &mut args.n_success);
    for_each_gpu(system, process, args.handle, gpus, interrupted, unmap_from)
}

fn map_to(system: &System, process: &mut Process, handle: u64, gpu: &Gpu) -> Result<(), Errno> {
    process.bound_gpu(system, gpu.id, libc::ENODEV)?;
    let buffer = process.buffers.get_mut(&handle).ok_or(libc::ENOMEM)?;
    if buffer.mapped >> gpu.index & 1 != 0 {
        return Ok(());
    }
    let range = buffer.range();
    let on_peer = buffer.owner != gpu.index && !matches!(buffer.kind, Kind::Gtt | Kind::Userptr);
    ensure(range.start != 0 && !(on_peer && system.options().small_bar), libc::EINVAL)?;
    ensure(range.start.is_multiple_of(PAGE) && range.end <= 2 * ADDRESS_LIMIT, libc::EINVAL)?;
    ensure(!gpu.space.read().table().overlaps(&range), libc::EINVAL)?;

    if range.start < super::process::LOWEST_ADDRESS || range.end > ADDRESS_LIMIT {
        system
            .stop(gpu, objection!("V1", "the buffer at {range:#x?} is outside the GPU's aperture"));
    } else if !host::is_reserved(&range) {
        let message = "is not reserved in the CPU's address space";
        system.stop(gpu, objection!("V2", "the buffer at {range:#x?} {message}"));
    }
    let entry = Entry {
        pages: buffer.pages.clone(),
        origin: range.start,
        handle: Some(handle),
        writable: buffer.flags & alloc_flag::WRITABLE != 0,
        executable: buffer.flags & alloc_flag::EXECUTABLE != 0,
        coherent: buffer.is_coherent(),
    };
    gpu.space.write().map(range, entry);
    buffer.mapped |= 1 << gpu.index;
    Ok(())
}

fn unmap_from(system: &System, process: &mut Process, handle: u64, gpu: &Gpu) -> Result<(), Errno> {
    let buffer = process.buffers.get_mut(&handle).ok_or(libc::ENOMEM)?;
    ensure(buffer.mapped >> gpu.index & 1 != 0, libc::EINVAL)?;
    let range = buffer.range();
    let user =
        process.queues.iter().find(|(_, queue)| queue.gpu == gpu.index && queue.uses(&range));
    if let Some((id, _)) = user {
        ensure(!super::queue_buffers::kernel_checks(system), libc::EBUSY)?;
        system.stop(
            gpu,
            objection!("Q11", "the buffer at {range:#x?} was unmapped under queue {id}"),
        );
    }
    gpu.space.write().unmap(&range);
    buffer.mapped &= !(1 << gpu.index);
    Ok(())
}
