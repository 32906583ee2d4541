//! Shared virtual memory: ranges of the process's own memory that GPUs see at the same address.
//!
//! Pages never migrate. Locations are recorded and reported, which is all that a program can tell.

use std::ops::Range;

use kfd_sys::kfd::{self, SvmAttribute, SvmFlags, svm_attribute, svm_location, svm_op};
use kfd_sys::sysfs::Capabilities;

use super::xnack;
use crate::host::{self, Errno, PAGE, ensure};
use crate::kernel::memory::{Entry, Gpu, Pages};
use crate::kernel::state::process::Process;
use crate::kernel::state::svm::Attributes;
use crate::kernel::system::System;
use crate::range_map::overlap;
use crate::report::{count, log, objection};

fn has_svm(gpu: &Gpu) -> bool {
    Capabilities::from_bits_retain(gpu.chip.capability).contains(Capabilities::SVMAPI_SUPPORTED)
}

/// With XNACK, every GPU has access from the start (M18).
fn initial(system: &System, process: &Process) -> Attributes {
    let users = system.allowed_gpus().filter(|gpu| process.xnack && has_svm(gpu));
    Attributes {
        preferred: svm_location::UNDEFINED,
        prefetched: svm_location::UNDEFINED,
        flags: SvmFlags::HOST_ACCESS | SvmFlags::COHERENT,
        granularity: 9,
        access: users.map(|gpu| 1 << gpu.index).sum(),
        in_place: 0,
    }
}

fn changed(
    system: &System,
    mut range: Attributes,
    changes: &[SvmAttribute],
) -> Result<Attributes, Errno> {
    for &SvmAttribute { kind, value } in changes {
        let gpu_bit = system
            .gpu_by_id(value)
            .and_then(|gpu| ensure(has_svm(gpu), libc::EINVAL).map(|()| 1 << gpu.index));
        let is_place = value == svm_location::SYSMEM || gpu_bit.is_ok();
        match kind {
            svm_attribute::PREFERRED_LOC if is_place || value == svm_location::UNDEFINED => {
                range.preferred = value;
            }
            svm_attribute::PREFETCH_LOC if is_place => range.prefetched = value,
            svm_attribute::ACCESS | svm_attribute::ACCESS_IN_PLACE | svm_attribute::NO_ACCESS => {
                let bit: u64 = gpu_bit?;
                let bit_if = |wanted| if kind == wanted { bit } else { 0 };
                range.access = range.access & !bit | bit_if(svm_attribute::ACCESS);
                range.in_place = range.in_place & !bit | bit_if(svm_attribute::ACCESS_IN_PLACE);
            }
            svm_attribute::SET_FLAGS => range.flags |= SvmFlags::from_bits_retain(value),
            svm_attribute::CLR_FLAGS => range.flags -= SvmFlags::from_bits_retain(value),
            svm_attribute::GRANULARITY => range.granularity = value.min(0x3f),
            _ => return Err(libc::EINVAL),
        }
    }
    Ok(range)
}

/// The attributes follow the struct at `address`, and `size` must count them (M15).
pub(super) fn ioctl(
    system: &System,
    process: &mut Process,
    args: &mut kfd::Svm,
    address: u64,
    size: usize,
) -> Result<(), Errno> {
    let needed = size_of::<kfd::Svm>() + args.nattr as usize * size_of::<SvmAttribute>();
    ensure(needed <= size, libc::EINVAL)?;
    ensure(!system.options().no_svm, libc::EPERM)?;
    let aligned = (args.start_addr | args.size).is_multiple_of(PAGE);
    ensure(aligned && args.start_addr != 0 && args.size != 0, libc::EINVAL)?;
    let list = address + size_of::<kfd::Svm>() as u64;
    let mut attributes: Vec<SvmAttribute> = host::read_user_array(list, args.nattr)?;
    log!(system, "attributes {attributes:x?}");

    let range = args.start_addr..args.start_addr.checked_add(args.size).ok_or(libc::EOVERFLOW)?;
    ensure(host::is_reserved(&range) && !process.device_mappings.overlaps(&range), libc::EFAULT)?;
    let has_buffer = system.gpus.iter().any(|gpu| {
        gpu.space
            .read()
            .entries()
            .overlapping(&range)
            .any(|(_, entry)| entry.handle.is_some() || entry.pages.backing().is_some())
    });
    ensure(!has_buffer, libc::EADDRINUSE)?;
    match args.op {
        svm_op::SET_ATTR => set(system, process, range, &attributes),
        svm_op::GET_ATTR => {
            get(system, process, &range, &mut attributes)?;
            host::write_user(list, &attributes[..])
        }
        _ => Err(libc::EINVAL),
    }
}

fn set(
    system: &System,
    process: &mut Process,
    range: Range<u64>,
    changes: &[SvmAttribute],
) -> Result<(), Errno> {
    let fresh = changed(system, initial(system, process), changes)?;
    let existing = process.svm.remove(&range);
    let known: u64 = existing.iter().map(|(part, _)| part.end - part.start).sum();
    count(&system.counters.registered_bytes, range.end - range.start - known);
    let opens = |it: &&SvmAttribute| {
        matches!(it.kind, svm_attribute::ACCESS | svm_attribute::ACCESS_IN_PLACE)
    };
    count(&system.counters.grants, changes.iter().filter(opens).count() as u64);
    process.svm.insert(range.clone(), fresh);
    for (part, attributes) in existing {
        process.svm.insert(part, changed(system, attributes, changes)?);
    }
    for gpu in &system.gpus {
        let mut space = gpu.space.write();
        space.unmap(&range);
        for (part, attributes) in process.svm.overlapping(&range) {
            if attributes.is_visible_to(gpu.index) {
                let entry = Entry {
                    pages: Pages::Process(part.start),
                    origin: part.start,
                    handle: None,
                    writable: !attributes.flags.contains(SvmFlags::GPU_RO),
                    executable: attributes.flags.contains(SvmFlags::GPU_EXEC),
                    coherent: attributes
                        .flags
                        .intersects(SvmFlags::COHERENT | SvmFlags::EXT_COHERENT),
                };
                space.map(part, entry);
            }
        }
    }
    xnack::publish(system, process);
    Ok(())
}

/// Answers each question with what holds for all the registered parts of `range`.
fn get(
    system: &System,
    process: &Process,
    range: &Range<u64>,
    questions: &mut [SvmAttribute],
) -> Result<(), Errno> {
    let mut parts: Vec<_> = process.svm.overlapping(range).map(|(_, part)| *part).collect();
    if parts.is_empty() {
        parts.push(initial(system, process));
    }
    let agreed = |field: fn(&Attributes) -> u32| {
        let same = parts.iter().all(|part| field(part) == field(&parts[0]));
        if same { field(&parts[0]) } else { svm_location::UNDEFINED }
    };
    for SvmAttribute { kind, value } in questions {
        match *kind {
            svm_attribute::PREFERRED_LOC => *value = agreed(|part| part.preferred),
            svm_attribute::PREFETCH_LOC => *value = agreed(|part| part.prefetched),
            svm_attribute::SET_FLAGS => {
                *value = parts.iter().fold(!0, |all, part| all & part.flags.bits())
            }
            svm_attribute::CLR_FLAGS => {
                *value = parts.iter().fold(!0, |all, part| all & !part.flags.bits())
            }
            svm_attribute::GRANULARITY => {
                *value = parts.iter().fold(0xff, |least, part| part.granularity.min(least));
            }
            svm_attribute::ACCESS => {
                let bit = 1 << system.gpu_by_id(*value)?.index;
                if !parts.iter().all(|part| part.access & bit != 0) {
                    let in_place = parts.iter().all(|part| part.in_place & bit != 0);
                    *kind = if in_place {
                        svm_attribute::ACCESS_IN_PLACE
                    } else {
                        svm_attribute::NO_ACCESS
                    };
                }
            }
            _ => return Err(libc::EINVAL),
        }
    }
    Ok(())
}

/// Ends the SVM ranges in memory that the process has unmapped (M16).
pub(super) fn end(system: &System, process: &mut Process, range: &Range<u64>) {
    for (part, _) in process.svm.remove(range) {
        for (id, queue) in &process.queues {
            if overlap(&queue.save_area, &part) {
                let stop = objection!("Q11", "the save area of queue {id} was unmapped under it");
                system.stop(&system.gpus[queue.gpu], stop);
            }
        }
        for gpu in &system.gpus {
            gpu.space.write().unmap(&part);
        }
    }
    xnack::publish(system, process);
}
