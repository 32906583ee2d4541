//! Creating, changing and destroying queues.

use kfd_sys::kfd::{self, queue_limit, queue_type};

use super::coherence;
use super::offsets::Window;
use super::queue_buffers::{self, kernel_checks, span};
use crate::device::{Doorbell, QueueKind, QueueSetup, UnitMask};
use crate::host::{self, ADDRESS_LIMIT, Errno, ensure};
use crate::kernel::memory::Gpu;
use crate::kernel::state::process::{Process, lowest_free};
use crate::kernel::state::queue::QueueRecord;
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::report::{Stop, count, log, objection, uncount};

/// The kernel's internal error number, which leaks out of `CREATE_QUEUE`.
const ENOTSUPP: Errno = 524;

/// The queues of a process on all GPUs together.
const MOST_QUEUE_IDS: u32 = 1024;

/// SDMA doorbells have fixed places, from this index on (D1).
const FIRST_SDMA_DOORBELL: u32 = 0x100;

/// Q1. A ring that is too small is raised to the minimum.
fn check_properties(
    system: &System,
    percentage: u32,
    priority: u32,
    ring: u64,
    size: &mut u32,
) -> Result<(), Errno> {
    // Newer kernels keep something else in the upper bits.
    let percentage = if kernel_checks(system) { percentage & 0xff } else { percentage };
    ensure(percentage <= queue_limit::MAX_QUEUE_PERCENTAGE, libc::EINVAL)?;
    ensure(priority <= queue_limit::MAX_QUEUE_PRIORITY, libc::EINVAL)?;
    ensure(ring < ADDRESS_LIMIT, libc::EFAULT)?;
    ensure(*size == 0 || size.is_power_of_two(), libc::EINVAL)?;
    *size = queue_limit::MIN_QUEUE_RING_SIZE.max(*size);
    Ok(())
}

/// The doorbell of a new queue, which for SDMA also stands for one of the few hardware queues (B3).
fn choose_doorbell(
    process: &Process,
    gpu: &Gpu,
    args: &kfd::CreateQueue,
    id: u32,
) -> Result<u32, Errno> {
    let on_gpu = process.queues.values().filter(|queue| queue.gpu == gpu.index);
    let taken: Vec<u32> = on_gpu.map(|queue| queue.doorbell).collect();
    ensure(taken.len() < gpu.chip.most_queues && id < MOST_QUEUE_IDS, libc::ENOSPC)?;
    if gpu.chip.is_legacy() {
        return Ok(id);
    }
    let sdma = &gpu.chip.sdma;
    let is_free = |doorbell: &u32| !taken.contains(doorbell);
    let engines = match args.queue_type {
        queue_type::SDMA => 0..sdma.engines,
        queue_type::SDMA_XGMI => sdma.engines..sdma.engines + sdma.xgmi_engines,
        queue_type::SDMA_BY_ENG_ID => args.sdma_engine_id..args.sdma_engine_id + 1,
        _ => return (0..FIRST_SDMA_DOORBELL).find(is_free).ok_or(libc::ENOMEM),
    };
    let of_queue = |place: u32| {
        let queue = gpu.chip.reserved_sdma_queues() + place;
        let first = FIRST_SDMA_DOORBELL + (queue & 1) * 512 + queue / 2;
        engines.clone().map(move |engine| first + 10 * engine)
    };
    (0..sdma.queues_per_engine).flat_map(of_queue).find(is_free).ok_or(libc::ENOMEM)
}

pub(super) fn create(
    system: &System,
    process: &mut Process,
    args: &mut kfd::CreateQueue,
) -> Result<(), Errno> {
    check_properties(
        system,
        args.queue_percentage,
        args.queue_priority,
        args.ring_base_address,
        &mut args.ring_size,
    )?;
    ensure(queue_buffers::metadata_bytes(system, args).count_ones() <= 1, libc::EINVAL)?;
    let pointers = args.read_pointer_address | args.write_pointer_address;
    ensure(
        pointers | args.eop_buffer_address | args.ctx_save_restore_address < ADDRESS_LIMIT,
        libc::EFAULT,
    )?;
    let is_compute = match args.queue_type {
        queue_type::COMPUTE | queue_type::COMPUTE_AQL => true,
        queue_type::SDMA | queue_type::SDMA_XGMI => false,
        queue_type::SDMA_BY_ENG_ID if system.options().kfd >= KfdVersion::V1_17 => false,
        _ => return Err(ENOTSUPP),
    };
    let gpu = system.bound_gpu(process, args.gpu_id, libc::ESRCH)?;
    let picks_engine = args.queue_type == queue_type::SDMA_BY_ENG_ID;
    let engines = gpu.chip.sdma.engines + gpu.chip.sdma.xgmi_engines;
    ensure(!picks_engine || args.sdma_engine_id < engines, libc::EINVAL)?;
    let doorbells = process.doorbells(gpu)?;
    queue_buffers::kernel_check(system, process, gpu, args, is_compute)?;
    let id = lowest_free(0, process.queues.keys().map(|&id| id.into())) as u32;
    let doorbell = choose_doorbell(process, gpu, args, id)?;
    system.engines.start()?;

    let if_compute = |range| if is_compute { range } else { 0..0 };
    let record = QueueRecord {
        gpu: gpu.index,
        doorbell,
        ring: span(args.ring_base_address, args.ring_size),
        others: [
            span(args.read_pointer_address, 8u64),
            span(args.write_pointer_address, 8u64),
            if_compute(span(args.eop_buffer_address, args.eop_buffer_size)),
        ],
        save_area: if_compute(queue_buffers::save_area(gpu, args)),
        is_aql: args.queue_type == queue_type::COMPUTE_AQL,
        has_gws: false,
        failed_to_end: None,
    };
    let setup = QueueSetup {
        id,
        kind: if is_compute { QueueKind::Aql } else { QueueKind::Sdma },
        gpu: gpu.index,
        doorbell: Doorbell::new(&gpu.chip, doorbells, doorbell),
        ring: record.ring.clone(),
        read_pointer: args.read_pointer_address,
        write_pointer: args.write_pointer_address,
        may_be_in_use: false,
    };
    let checked = coherence::check_policy_is_set(system, process, gpu, is_compute)
        .and_then(|()| queue_buffers::hardware_check(system, gpu, args, is_compute));
    system.interrupts.add_queue(id, &record);
    let added = checked.and_then(|()| match args.queue_type {
        queue_type::COMPUTE => {
            Err(Stop::unruled("compute queues of raw PM4 are not emulated".into()))
        }
        _ => system.engines.add_queue(setup, args.queue_percentage & 0xff != 0),
    });
    if let Err(stop) = added {
        system.stop(gpu, stop);
    }
    process.queues.insert(id, record);
    count(&system.counters.live_queues, 1);
    args.queue_id = id;
    // A legacy chip's doorbell follows from the queue's id (D3).
    let place = if gpu.chip.is_legacy() { 0 } else { u64::from(doorbell * 8) };
    args.doorbell_offset = Window::Doorbells.offset(gpu.id) | place;
    Ok(())
}

/// Objects to a call on a queue that the kernel has taken apart.
fn check_is_whole(system: &System, process: &Process, id: u32) -> Result<(), Errno> {
    let Some(&QueueRecord { gpu, failed_to_end: Some(errno), .. }) = process.queues.get(&id) else {
        return Ok(());
    };
    let error = host::errno_name(errno);
    let stop = objection!("Q11", "queue {id} is named after DESTROY_QUEUE failed with {error}");
    system.stop(&system.gpus[gpu], stop);
    Err(libc::EINVAL)
}

/// `admitted` is the failure that the user chose for this call, if any.
pub(super) fn destroy(
    system: &System,
    process: &mut Process,
    args: &mut kfd::DestroyQueue,
    admitted: Result<(), Errno>,
) -> Result<(), Errno> {
    check_is_whole(system, process, args.queue_id)?;
    if let Some(record) = process.queues.get_mut(&args.queue_id) {
        let comes_late =
            |errno: &Errno| !matches!(*errno, libc::EINTR | libc::EAGAIN | libc::EBUSY);
        record.failed_to_end = admitted.err().filter(comes_late);
    }
    admitted?;
    let record = process.queues.remove(&args.queue_id).ok_or(libc::EINVAL)?;
    let gpu = &system.gpus[record.gpu];
    system.engines.remove_queue(gpu.index, args.queue_id);
    system.interrupts.remove_queue(&record);
    if process.queues.values().all(|queue| queue.gpu != gpu.index) {
        // The process leaves the GPU, and with it the caches.
        gpu.code.invalidate(0..u64::MAX);
        gpu.fence(true, true);
    }
    uncount(&system.counters.live_queues, 1);
    Ok(())
}

pub(super) fn update(
    system: &System,
    process: &mut Process,
    args: &mut kfd::UpdateQueue,
) -> Result<(), Errno> {
    check_properties(
        system,
        args.queue_percentage,
        args.queue_priority,
        args.ring_base_address,
        &mut args.ring_size,
    )?;
    check_is_whole(system, process, args.queue_id)?;
    let record = process.queues.get_mut(&args.queue_id).ok_or(libc::EFAULT)?;
    let (gpu, ring) = (&system.gpus[record.gpu], span(args.ring_base_address, args.ring_size));
    let is_doubled = record.is_aql && gpu.chip.is_legacy();
    if ring.start != 0 && kernel_checks(system) {
        // The kernel forgets here that a legacy ring counts twice, so it refuses a right one (Q13).
        ensure(queue_buffers::is_whole_mapping(&gpu.space.read(), &ring), libc::EFAULT)?;
    }
    let is_active = ring.start != 0 && args.queue_percentage & 0xff != 0;
    let checked = if is_active {
        queue_buffers::check_ring(&gpu.space.read(), &ring, is_doubled)
    } else {
        Ok(())
    };
    if let Err(stop) = checked {
        system.stop(gpu, stop);
    }
    if ring.start != 0 {
        record.ring = ring;
    }
    system.engines.update_queue(gpu.index, args.queue_id, record.ring.clone(), is_active);
    Ok(())
}

/// The mask is checked and logged. Waves are not tied to compute units, so it limits nothing.
pub(super) fn set_cu_mask(
    system: &System,
    process: &mut Process,
    args: &mut kfd::SetCuMask,
) -> Result<(), Errno> {
    ensure(args.num_cu_mask != 0 && args.num_cu_mask.is_multiple_of(32), libc::EINVAL)?;
    let mask: Vec<u32> = host::read_user_array(args.cu_mask_ptr, args.num_cu_mask.min(1024) / 32)?;
    log!(system, "cu-mask {mask:x?}");
    check_is_whole(system, process, args.queue_id)?;
    let gpu = &system.gpus[process.queues.get(&args.queue_id).ok_or(libc::EFAULT)?.gpu];
    let in_pairs = mask.iter().all(|bits| (bits ^ bits >> 1) & 0x5555_5555 == 0);
    ensure(in_pairs || !gpu.chip.is_rdna(), libc::EINVAL)?;
    let bits = mask.iter().flat_map(|word| (0..32).map(move |bit| word >> bit & 1 != 0));
    let chosen = gpu.chip.units().zip(bits).filter_map(|(unit, is_set)| is_set.then_some(unit));
    system.engines.set_unit_mask(args.queue_id, chosen.collect::<UnitMask>());
    system.engines.reconnect_queue(args.queue_id);
    Ok(())
}

pub(super) fn allocate_gws(
    system: &System,
    process: &mut Process,
    args: &mut kfd::AllocQueueGws,
) -> Result<(), Errno> {
    let gpu = process.queues.get(&args.queue_id).ok_or(libc::EINVAL)?.gpu;
    ensure(system.gpus[gpu].chip.has_gws, libc::ENODEV)?;
    args.first_gws = 0;
    let is_taken = process.queues.values().any(|queue| queue.gpu == gpu && queue.has_gws);
    let wanted = args.num_gws != 0;
    ensure(wanted != is_taken, if wanted { libc::EBUSY } else { libc::EINVAL })?;
    for (&id, queue) in process.queues.iter_mut().filter(|(_, queue)| queue.gpu == gpu) {
        queue.has_gws = wanted && id == args.queue_id;
        system.engines.grant_wave_sync(id, queue.has_gws);
    }
    Ok(())
}
