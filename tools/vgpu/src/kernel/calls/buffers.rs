//! Buffer objects: allocating them, and mapping them to GPUs.

use std::ops::Range;
use std::sync::Arc;

use kfd_sys::kfd::{self, AllocFlags};

use super::offsets::{Window, buffer_offset, userptr_offset};
use super::{coherence, userptr};
use crate::device::Doorbell;
use crate::host::{self, ADDRESS_LIMIT, Errno, PAGE, ensure};
use crate::kernel::memory::{Backing, Entry, Gpu, Pages};
use crate::kernel::state::buffer::{Buffer, BufferKind, copies};
use crate::kernel::state::gem::Object;
use crate::kernel::state::process::Process;
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::range_map::overlap;
use crate::report::{count, log, objection, uncount};

/// `AVAILABLE_MEMORY` counts VRAM, and each buffer in it, in pieces of this size (M10).
const AVAILABILITY_UNIT: u64 = 2 << 20;

/// VRAM is sure of fragments this long only if its size and its address are multiples (M19).
const FRAGMENT: u64 = 2 << 20;

/// A fast machine reuses freed VRAM, since a card's takes the host no time to allocate and clear.
const MOST_REUSED: usize = 4;
const LARGEST_REUSED: u64 = 64 << 20;

/// Counts new VRAM or GTT against its limits. An APU's VRAM may be GTT as well (M10, M14).
fn check_room(
    system: &System,
    process: &Process,
    gpu: &Gpu,
    kind: BufferKind,
    bytes: u64,
) -> Result<(), Errno> {
    let is_gtt = kind == BufferKind::Gtt;
    let room = if is_gtt { free_gtt(system, process) } else { free_vram(system, process, gpu) };
    ensure(bytes <= room, libc::ENOMEM)
}

fn free_vram(system: &System, process: &Process, gpu: &Gpu) -> u64 {
    let own = gpu.chip.vram_bytes - process.per_gpu[gpu.index].vram_used;
    if gpu.card.vram_is_gtt { own.min(free_gtt(system, process)) } else { own }
}

fn free_gtt(system: &System, process: &Process) -> u64 {
    let borrowers = system.gpus.iter().filter(|gpu| gpu.card.vram_is_gtt);
    let borrowed: u64 = borrowers.map(|gpu| process.per_gpu[gpu.index].vram_used).sum();
    system.options().gtt_bytes() - process.gtt_used - borrowed
}

/// Whether `gpu` has a way to a buffer that was allocated with `owner` (M13).
fn is_within_reach(gpu: &Gpu, owner: &Gpu, kind: BufferKind) -> bool {
    let by_pcie = gpu.card.reaches_by_pcie(owner.index, &owner.card);
    let is_near = gpu.card.package == owner.card.package || by_pcie;
    match kind {
        BufferKind::Gtt | BufferKind::Userptr => true,
        BufferKind::Vram => {
            is_near || owner.card.vram_is_gtt || gpu.card.shares_a_hive_with(&owner.card)
        }
        BufferKind::Doorbells | BufferKind::Registers => is_near,
    }
}

/// The first of these flags decides (M1).
fn kind(flags: AllocFlags) -> Option<BufferKind> {
    let kinds = [
        (AllocFlags::VRAM, BufferKind::Vram),
        (AllocFlags::GTT, BufferKind::Gtt),
        (AllocFlags::USERPTR, BufferKind::Userptr),
        (AllocFlags::DOORBELL, BufferKind::Doorbells),
        (AllocFlags::MMIO_REMAP, BufferKind::Registers),
    ];
    kinds.into_iter().find(|&(flag, _)| flags.contains(flag)).map(|(_, kind)| kind)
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
    let checks_pages = kind == Some(BufferKind::Userptr) && options.kfd >= KfdVersion::V1_17;
    ensure(!(checks_pages && is_svm(args.mmap_offset)), libc::EADDRINUSE)?;
    let public_vram = kind == Some(BufferKind::Vram) && args.flags.contains(AllocFlags::PUBLIC);
    ensure(!(public_vram && system.gpu_by_id(args.gpu_id)?.chip.has_small_bar), libc::EINVAL)?;
    let gpu = system.bound_gpu(process, args.gpu_id, libc::ENODEV)?;
    let kind = kind.ok_or(libc::EINVAL)?;
    let bytes = (args.size / copies(args.flags)).checked_next_multiple_of(PAGE).unwrap_or(0);
    ensure(bytes != 0, if options.kfd == KfdVersion::V1_11 { libc::ENOSPC } else { libc::EINVAL })?;
    ensure(bytes < ADDRESS_LIMIT, libc::ENOMEM)?;

    let pages = match kind {
        BufferKind::Vram => {
            check_room(system, process, gpu, kind, bytes)?;
            let is_free = |it: &mut Arc<Backing>| it.bytes() == bytes && Arc::strong_count(it) == 1;
            let freed = process.freed_vram.extract_if(.., is_free).next();
            let backing = freed.map_or_else(|| process.allocate_pages(bytes), Ok)?;
            if !options.fast {
                backing.fill_with_garbage()?;
            }
            process.per_gpu[gpu.index].vram_used += bytes;
            count(&system.counters.live_vram_bytes, bytes);
            if bytes > FRAGMENT / 2 && !(bytes | args.va_addr).is_multiple_of(FRAGMENT) {
                count(&system.counters.small_fragment_bytes, bytes);
            }
            Pages::Vram(backing, gpu.index)
        }
        BufferKind::Gtt => {
            check_room(system, process, gpu, kind, bytes)?;
            let backing = process.allocate_pages(bytes)?;
            process.gtt_used += bytes;
            Pages::Driver(backing)
        }
        BufferKind::Userptr => {
            let pages = userptr::pages(system, process, gpu, args.mmap_offset, bytes)?;
            count(&system.counters.registered_bytes, bytes);
            count(&system.counters.live_userptr_bytes, bytes);
            pages
        }
        BufferKind::Doorbells => {
            ensure(args.size == Doorbell::slice_bytes(&gpu.chip), libc::EINVAL)?;
            Pages::Driver(process.doorbells(gpu)?)
        }
        BufferKind::Registers => {
            ensure(args.size == PAGE, libc::EINVAL)?;
            ensure(!options.no_hdp && !gpu.chip.is_legacy(), libc::ENOMEM)?;
            Pages::Driver(process.registers(gpu)?)
        }
    };

    let (flags, address, owner) = (args.flags, args.va_addr, gpu.index);
    let backing = pages.backing().cloned();
    let offset = backing.as_deref().map(buffer_offset);
    let object = backing.map(|backing| Object { backing, owner, flags, metadata: Vec::new() });
    let buffer = Buffer {
        kind,
        flags,
        owner,
        address,
        bytes,
        pages,
        mapped: 0,
        imported: false,
        gem_handle: process.per_gpu[owner].gem_handles.add(object),
        dmabuf: None,
    };
    args.handle = add(system, process, buffer);
    args.mmap_offset = match kind {
        BufferKind::Registers => Window::Registers.offset(gpu.id),
        _ => offset.unwrap_or(userptr_offset(args.handle)),
    };
    Ok(())
}

/// Gives a new buffer its handle.
pub(super) fn add(system: &System, process: &mut Process, buffer: Buffer) -> u64 {
    count(&system.counters.live_buffers, 1);
    process.add_buffer(system.gpus[buffer.owner].id, buffer)
}

pub(super) fn free(
    system: &System,
    process: &mut Process,
    args: &mut kfd::FreeMemory,
) -> Result<(), Errno> {
    if process.event_page == Some(args.handle) {
        return Err(system.refuse_loudly(libc::EPERM, "the event page is freed"));
    }
    let buffer = process.buffers.get(&args.handle).ok_or(libc::EINVAL)?;
    ensure(buffer.mapped == 0, libc::EBUSY)?;
    match buffer.kind {
        _ if buffer.imported => {}
        BufferKind::Vram => {
            process.per_gpu[buffer.owner].vram_used -= buffer.bytes;
            uncount(&system.counters.live_vram_bytes, buffer.bytes);
            if system.options().fast && buffer.bytes <= LARGEST_REUSED {
                let pages = buffer.pages.backing().filter(|it| !it.is_exported());
                process.freed_vram.splice(..0, pages.cloned());
                process.freed_vram.truncate(MOST_REUSED);
            }
        }
        BufferKind::Gtt => process.gtt_used -= buffer.bytes,
        BufferKind::Userptr => uncount(&system.counters.live_userptr_bytes, buffer.bytes),
        BufferKind::Doorbells | BufferKind::Registers => {}
    }
    process.per_gpu[buffer.owner].gem_handles.delete(buffer.gem_handle);
    process.remove_buffer(args.handle);
    uncount(&system.counters.live_buffers, 1);
    Ok(())
}

pub(super) fn available(
    system: &System,
    process: &mut Process,
    args: &mut kfd::AvailableMemory,
) -> Result<(), Errno> {
    let gpu = system.gpu_by_id(args.gpu_id)?;
    let free = if gpu.card.vram_is_gtt {
        free_vram(system, process, gpu)
    } else {
        let counts = |it: &&Buffer| it.kind == BufferKind::Vram && !it.imported;
        let buffers = process.buffers.values().filter(counts).filter(|it| it.owner == gpu.index);
        let used = buffers.map(|it| it.bytes.next_multiple_of(AVAILABILITY_UNIT)).sum();
        gpu.chip.vram_bytes.saturating_sub(used)
    };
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
    system.gpu_by_id((handle >> 32) as u32)?;
    ensure(process.buffers.contains_key(&handle), libc::ENOMEM)?;
    for &id in &ids[*done as usize..] {
        ensure(!interrupted || *done + 1 < length, libc::EINTR)?;
        step(system, process, handle, system.gpu_by_id(id)?)?;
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
    if let Ok(owner) = system.gpu_by_id((args.handle >> 32) as u32) {
        system.bound_gpu(process, owner.id, libc::ENODEV)?;
    }
    let gpus = (args.device_ids_array_ptr, args.n_devices, &mut args.n_success);
    for_each_gpu(system, process, args.handle, gpus, interrupted, map_to)?;
    let ids: Vec<u32> = host::read_user_array(args.device_ids_array_ptr, args.n_devices)?;
    ids.into_iter()
        .try_for_each(|id| system.gpu_by_id(id).map(|gpu| flush(process, args.handle, gpu)))
}

/// Shows a GPU a buffer that has been mapped on it. Only a call that succeeds gets this far (M11).
fn flush(process: &mut Process, handle: u64, gpu: &Gpu) {
    let (device, buffer) = (&mut process.per_gpu[gpu.index], &process.buffers[&handle]);
    if device.unflushed.extract_if(.., |other| *other == handle).count() == 0 {
        return;
    }
    let range = buffer.range();
    let entry = Entry {
        pages: buffer.pages.clone(),
        origin: range.start,
        handle: Some(handle),
        writable: buffer.flags.contains(AllocFlags::WRITABLE),
        executable: buffer.flags.contains(AllocFlags::EXECUTABLE),
        coherent: coherence::is_coherent(gpu, device.policy.as_ref(), &range, buffer.flags),
    };
    for origin in range.step_by(buffer.bytes as usize) {
        gpu.space.write().map(origin..origin + buffer.bytes, Entry { origin, ..entry.clone() });
    }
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
    system.bound_gpu(process, gpu.id, libc::ENODEV)?;
    let buffer = process.buffers.get(&handle).ok_or(libc::ENOMEM)?;
    process.gem.evicted.remove(&gpu.index);
    if buffer.mapped >> gpu.index & 1 != 0 {
        return Ok(());
    }
    let range = buffer.range();
    ensure(range.start != 0, libc::EINVAL)?;
    if !is_within_reach(gpu, &system.gpus[buffer.owner], buffer.kind) {
        // The kernel skips this check for such an APU.
        if !gpu.card.vram_is_gtt {
            return Err(system.refuse_loudly(libc::EINVAL, "a peer without a link maps a buffer"));
        }
        if buffer.kind == BufferKind::Vram {
            let message = "is mapped on an APU that has no link to it, and so leaves VRAM";
            system.stop(gpu, objection!("M13", "the buffer at {range:#x?} {message}"));
        }
    }
    // From gfx9 on, the page table also covers a half that the aperture leaves out.
    let end = gpu.card.address_limit(system.options()) << u32::from(!gpu.chip.is_legacy());
    ensure(range.start.is_multiple_of(PAGE) && range.end <= end, libc::EINVAL)?;
    // Linux 6.1 keeps its own buffers below the aperture.
    let is_old = system.options().kfd == KfdVersion::V1_11;
    ensure(!is_old || range.start >= KfdVersion::V1_11.lowest_address(), libc::EINVAL)?;
    ensure(!gpu.space.read().entries().overlaps(&range), libc::EINVAL)?;
    let mut unflushed = process.per_gpu[gpu.index].unflushed.iter();
    ensure(!unflushed.any(|other| overlap(&process.buffers[other].range(), &range)), libc::EINVAL)?;

    check_addresses(system, gpu, &range);
    count(&system.counters.grants, 1);
    process.per_gpu[gpu.index].unflushed.push(handle);
    process.buffers.entry(handle).and_modify(|buffer| buffer.mapped |= 1 << gpu.index);
    Ok(())
}

/// Objects to addresses that the kernel lets a buffer have, and that cannot work.
pub(super) fn check_addresses(system: &System, gpu: &Gpu, range: &Range<u64>) {
    if range.start < system.options().kfd.lowest_address() || range.end > ADDRESS_LIMIT {
        system
            .stop(gpu, objection!("V1", "the buffer at {range:#x?} is outside the GPU's aperture"));
    } else if !host::is_reserved(range) {
        let message = "is not reserved in the CPU's address space";
        system.stop(gpu, objection!("V2", "the buffer at {range:#x?} {message}"));
    }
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
    process.per_gpu[gpu.index].unflushed.retain(|&other| other != handle);
    gpu.space.write().unmap(&range);
    buffer.mapped &= !(1 << gpu.index);
    Ok(())
}
