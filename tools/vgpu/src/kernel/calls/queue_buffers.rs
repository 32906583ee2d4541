//! The memory that a queue is made of: what the kernel checks, and what it leaves to go wrong.

use std::ops::Range;

use kfd_sys::kfd::{CreateQueue, SaveAreaHeader, queue_type};

use crate::host::{Errno, PAGE, ensure, page_floor};
use crate::kernel::memory::{Entry, Gpu, Pages, Space};
use crate::kernel::state::process::Process;
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::report::{Stop, log, require};

const EOP_BYTES: u64 = 4096;

/// Whether the kernel checks a queue's buffers and holds on to them (Q2, Q11).
pub(super) fn kernel_checks(system: &System) -> bool {
    system.options().kfd >= KfdVersion::V1_17
}

/// The newest kernels read the struct's padding as the size of a second ring that follows the first.
pub(super) fn metadata_bytes(system: &System, args: &CreateQueue) -> u32 {
    if system.options().kfd >= KfdVersion::V1_23 { args.pad } else { 0 }
}

pub(super) fn span(start: u64, bytes: impl Into<u64>) -> Range<u64> {
    start..start.saturating_add(bytes.into())
}

pub(super) fn save_area(gpu: &Gpu, args: &CreateQueue) -> Range<u64> {
    let bytes = u64::from(args.ctx_save_restore_size) + u64::from(gpu.chip.save_area().debugger);
    span(args.ctx_save_restore_address, (bytes * u64::from(gpu.chip.xccs)).next_multiple_of(PAGE))
}

fn has_doubled_ring(gpu: &Gpu, args: &CreateQueue) -> bool {
    gpu.chip.is_legacy() && args.queue_type == queue_type::COMPUTE_AQL
}

/// Whether one buffer is mapped at exactly the pages of `range`. Less than a page matches any size.
pub(super) fn is_whole_mapping(space: &Space, range: &Range<u64>) -> bool {
    let (start, bytes) = (page_floor(range.start), page_floor(range.end - range.start));
    space.entries().get(start).is_some_and(|(found, entry)| {
        let is_buffer = entry.handle.is_some() || entry.pages.backing().is_some();
        is_buffer && found.start == start && (bytes == 0 || found.end == start + bytes)
    })
}

/// Q2 to Q6 and Q9, as far as this kernel checks them.
pub(super) fn kernel_check(
    system: &System,
    process: &Process,
    gpu: &Gpu,
    args: &CreateQueue,
    is_compute: bool,
) -> Result<(), Errno> {
    let space = gpu.space.read();
    let whole = |range: Range<u64>| ensure(is_whole_mapping(&space, &range), libc::EINVAL);
    let write_pointer = span(args.write_pointer_address, PAGE);
    if gpu.chip.has_mes() {
        whole(write_pointer.clone())?;
        let handle = space.entries().get(write_pointer.start).and_then(|(_, entry)| entry.handle);
        let buffer = &process.buffers[&handle.ok_or(libc::EINVAL)?];
        ensure(buffer.owner == gpu.index || !kernel_checks(system), libc::EINVAL)?;
        // The kernel pins it, which a userptr does not allow.
        ensure(buffer.user_range().is_none(), libc::EPERM)?;
    }
    if !kernel_checks(system) {
        return Ok(());
    }
    whole(write_pointer)?;
    whole(span(args.read_pointer_address, PAGE))?;
    let mut ring_bytes = u64::from(args.ring_size);
    if has_doubled_ring(gpu, args) {
        ring_bytes /= 2;
    } else if system.options().kfd >= KfdVersion::V1_23 {
        let metadata = if args.queue_type == queue_type::COMPUTE_AQL {
            metadata_bytes(system, args)
        } else {
            0
        };
        ring_bytes = (ring_bytes + u64::from(metadata)).next_multiple_of(PAGE);
    }
    whole(span(args.ring_base_address, ring_bytes))?;
    if !is_compute {
        return Ok(());
    }
    if args.eop_buffer_address != 0 {
        ensure(args.eop_buffer_size >= EOP_BYTES, libc::EINVAL)?;
        whole(span(args.eop_buffer_address, args.eop_buffer_size.saturating_add(PAGE - 1)))?;
    }
    let sizes = gpu.chip.save_area();
    ensure(args.ctl_stack_size == sizes.control_stack, libc::EINVAL)?;
    ensure(args.ctx_save_restore_size >= sizes.context, libc::EINVAL)?;
    let area = save_area(gpu, args);
    if process.svm.covers(&area, |range| range.is_pinned_for(gpu.index)) {
        Ok(())
    } else {
        whole(area)
    }
}

/// `unmapped` is the rule that is broken if the GPU does not see all of `range`.
fn check_executable(
    space: &Space,
    what: &str,
    range: &Range<u64>,
    unmapped: &'static str,
) -> Result<(), Stop> {
    let all = |test: fn(&Entry) -> bool| space.entries().covers(range, test);
    require!(unmapped, all(|_| true), "the {what} at {range:#x?} is not all mapped");
    require!("M2", all(|entry| entry.executable), "the {what} at {range:#x?} is not executable");
    Ok(())
}

pub(super) fn check_ring(space: &Space, ring: &Range<u64>, is_doubled: bool) -> Result<(), Stop> {
    require!(
        "Q1",
        ring.start.is_multiple_of(256),
        "the ring at {ring:#x?} is not 256-byte aligned"
    );
    let host = |address| space.entries().get(address).map(|(_, entry)| entry.host(address));
    let repeats =
        host(ring.start).is_some() && host(ring.start) == host(ring.start.midpoint(ring.end));
    require!(
        "Q16",
        repeats == is_doubled,
        "the halves of the ring at {ring:#x?} are {} memory, and this GPU needs the opposite",
        if repeats { "the same" } else { "different" }
    );
    check_executable(space, "ring", ring, "Q2")?;
    let is_coherent = space.entries().covers(ring, |entry| entry.coherent);
    require!("M4", is_coherent, "the ring at {ring:#x?} is not in coherent memory");
    Ok(())
}

/// What every kernel accepts and the hardware cannot work with.
pub(super) fn hardware_check(
    system: &System,
    gpu: &Gpu,
    args: &CreateQueue,
    is_compute: bool,
) -> Result<(), Stop> {
    let space = gpu.space.read();
    require!(
        "B3",
        is_compute || gpu.chip.sdma.is_usable,
        "a process's SDMA queues do not work reliably on {}",
        gpu.chip.name
    );
    check_ring(&space, &span(args.ring_base_address, args.ring_size), has_doubled_ring(gpu, args))?;
    for (name, address) in
        [("read", args.read_pointer_address), ("write", args.write_pointer_address)]
    {
        let entry = space.entries().get(address).map(|(_, entry)| entry);
        let usable = entry.is_some() && address.is_multiple_of(8);
        require!("Q3", usable, "the {name} pointer at {address:#x} is unmapped or misaligned");
        let is_coherent = entry.is_some_and(|entry| entry.coherent);
        require!("M4", is_coherent, "the {name} pointer at {address:#x} is not in coherent memory");
    }
    if !is_compute {
        return Ok(());
    }

    if gpu.chip.needs_end_of_pipe || args.eop_buffer_address != 0 {
        check_end_of_pipe(&space, &span(args.eop_buffer_address, args.eop_buffer_size))?;
    }
    check_save_area(system, &space, gpu, args)
}

fn check_writable(space: &Space, what: &str, range: &Range<u64>) -> Result<(), Stop> {
    let is_writable = space.entries().covers(range, |entry| entry.writable);
    require!("M2", is_writable, "the {what} at {range:#x?} is not writable");
    Ok(())
}

fn check_end_of_pipe(space: &Space, eop: &Range<u64>) -> Result<(), Stop> {
    require!(
        "Q5",
        eop.start != 0 && eop.end - eop.start >= EOP_BYTES,
        "the queue has no end-of-pipe buffer of {EOP_BYTES} bytes"
    );
    check_executable(space, "end-of-pipe buffer", eop, "Q5")?;
    let in_vram = space.entries().covers(eop, |entry| matches!(entry.pages, Pages::Vram(..)));
    require!("Q5", in_vram, "the end-of-pipe buffer at {eop:#x?} is not in VRAM");
    check_writable(space, "end-of-pipe buffer", eop)
}

fn check_save_area(
    system: &System,
    space: &Space,
    gpu: &Gpu,
    args: &CreateQueue,
) -> Result<(), Stop> {
    let (sizes, area) = (gpu.chip.save_area(), save_area(gpu, args));
    require!(
        "Q6",
        args.ctl_stack_size >= sizes.control_stack
            && args.ctx_save_restore_size.saturating_sub(args.ctl_stack_size)
                >= sizes.context - sizes.control_stack,
        "a save area of {:#x} bytes with a control stack of {:#x} is too small: this GPU needs {:#x} and {:#x}",
        args.ctx_save_restore_size,
        args.ctl_stack_size,
        sizes.context,
        sizes.control_stack
    );
    check_executable(space, "save area", &area, "Q9")?;
    check_writable(space, "save area", &area)?;
    // The XCCs' parts come first, and the debugger's after them all.
    let (xccs, part) = (u64::from(gpu.chip.xccs), u64::from(args.ctx_save_restore_size));
    for xcc in 0..xccs {
        let header: SaveAreaHeader = space.read(area.start + xcc * part)?;
        log!(system, "save-area gpu={} {header:x?}", gpu.index);
        let (offset, size) = ((xccs - xcc) * part, xccs * u64::from(sizes.debugger));
        require!(
            "Q10",
            (header.debug_offset.into(), header.debug_size.into()) == (offset, size),
            "header {xcc} of the save area puts {:#x} bytes for the debugger at {:#x}, not {size:#x} at {offset:#x}",
            header.debug_size,
            header.debug_offset
        );
    }
    Ok(())
}
