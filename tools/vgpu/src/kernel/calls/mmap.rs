//! The process's mappings: those of device files, and the effect of any on userptr and SVM ranges.

use std::ffi::c_void;
use std::ops::Range;
use std::sync::Arc;

use kfd_sys::{DeviceFile, Driver, Linux, Mapping};

use super::offsets::{FIRST_BUFFER_OFFSET, Window, buffer_offset, userptr_at, userptr_offset};
use super::svm;
use crate::host::{self, Errno, FileId, PAGE, ensure, errno_of};
use crate::kernel::memory::{Backing, Gpu};
use crate::kernel::state::buffer::BufferKind;
use crate::kernel::state::files::OpenFile;
use crate::kernel::state::process::Process;
use crate::kernel::system::System;
use crate::report::{count, log, objection, outcome};

fn pages(address: usize, length: usize) -> Range<u64> {
    let end = (address as u64).saturating_add(length as u64);
    address as u64..end.checked_next_multiple_of(PAGE).unwrap_or(u64::MAX)
}

/// # Safety
///
/// As for [`Driver::mmap`].
pub(crate) unsafe fn mmap(system: &System, request: Mapping) -> Result<*mut c_void, Errno> {
    let is_anonymous = request.flags & libc::MAP_ANONYMOUS != 0;
    let file = if is_anonymous { None } else { system.files.find(request.fd).ok() };
    let result = system.injector.admit_call(&system.counters).and_then(|()| {
        let process = &mut *system.process.lock();
        let backing = file.map(|file| device_pages(system, process, file, &request)).transpose()?;
        let real = backing.as_ref().map_or(request, |backing| backing.redirect(request));
        // SAFETY: the caller owns what this replaces.
        let map = || unsafe { Linux.mmap(real) }.map_err(errno_of);
        let start = match request.flags & libc::MAP_FIXED {
            0 => map().inspect(|&start| {
                forget_range(system, process, pages(start as usize, request.length))
            })?,
            _ => replace(system, process, pages(request.address, request.length), map)?,
        };
        if let (Some(file), Some(backing)) = (file, backing) {
            let range = pages(start as usize, request.length);
            if file.device == DeviceFile::Kfd {
                host::keep_from_children(&range);
            }
            process.device_mappings.insert(range, backing);
        }
        Ok(start)
    });
    if let Some(file) = file {
        log!(system, "mmap {} {request:x?} = {}", file.device, outcome(&result));
    }
    result
}

/// # Safety
///
/// As for [`Driver::munmap`].
pub(crate) unsafe fn munmap(
    system: &System,
    address: *mut c_void,
    length: usize,
) -> Result<(), Errno> {
    // SAFETY: the caller owns the range.
    let unmap = || unsafe { Linux.munmap(address, length) }.map_err(errno_of);
    replace(system, &mut system.process.lock(), pages(address as usize, length), unmap)
}

/// Ends whatever was known of a range that the real kernel has just given out as new. It was
/// unmapped unseen, as `free` does with a large block.
pub(crate) fn forget(system: &System, address: usize, length: usize) {
    forget_range(system, &mut system.process.lock(), pages(address, length));
}

fn forget_range(system: &System, process: &mut Process, range: Range<u64>) {
    let _cannot_fail = replace(system, process, range, || Ok(()));
}

/// Runs `change`, which takes away the process's pages in `range`, while no GPU can be using them.
fn replace<T>(
    system: &System,
    process: &mut Process,
    range: Range<u64>,
    change: impl FnOnce() -> Result<T, Errno>,
) -> Result<T, Errno> {
    let under_userptr = process.userptr_depths.overlaps(&range);
    let under_svm = process.svm.overlaps(&range);
    let paused = system.gpus.iter().filter(|_| under_userptr || under_svm);
    let paused: Vec<_> = paused.map(|gpu| gpu.space.write()).collect();
    let result = change()?;
    drop(paused);

    process.device_mappings.remove(&range);
    if under_userptr {
        count(&system.counters.evictions, 1);
        log!(system, "eviction {range:x?}");
    }
    if under_svm {
        svm::end(system, process, &range);
        system.hardware.checks.iter().for_each(|checks| checks.checker.unmapped(range.clone()));
    }
    Ok(result)
}

fn device_pages(
    system: &System,
    process: &mut Process,
    file: OpenFile,
    request: &Mapping,
) -> Result<Arc<Backing>, Errno> {
    let length = pages(0, request.length).end;
    ensure(length != 0 && request.offset.is_multiple_of(PAGE), libc::EINVAL)?;
    let is_shared = request.flags & libc::MAP_SHARED != 0;
    let DeviceFile::Render(minor) = file.device else {
        let backing = kfd_pages(system, process, request.offset, length)?;
        if !is_shared {
            let message = "a page of /dev/kfd is mapped privately, so stores to it reach a copy";
            system.stop(&system.gpus[0], objection!("D1", "{message}"));
        }
        return Ok(backing);
    };
    let gpu = system.gpu_of_minor(minor)?;
    let backing = render_pages(system, process, (gpu, file.id), request.offset, length)?;
    // A private mapping of a buffer is let through if nothing can touch it. ROCr 5.2 makes those.
    ensure(is_shared || request.protection == libc::PROT_NONE, libc::EINVAL)?;
    Ok(backing)
}

/// Only a file that has a handle of the buffer, or that KFD has acquired for it, may map it (M6).
fn render_pages(
    system: &System,
    process: &Process,
    (gpu, file): (&Gpu, FileId),
    offset: u64,
    length: u64,
) -> Result<Arc<Backing>, Errno> {
    let is_asked_for =
        |backing: &Backing| buffer_offset(backing) == offset && length <= backing.bytes();
    if let Some(object) = process.gem.object_in(file, is_asked_for) {
        if object.owner != gpu.index {
            let message = "a buffer is mapped for the CPU through a GPU that only imported it";
            system.stop(gpu, objection!("I3", "{message}"));
        }
        return Ok(object.backing.clone());
    }
    let position = offset.wrapping_sub(FIRST_BUFFER_OFFSET);
    let backed = process.backed_buffers.range((position, 0)..=(position, u64::MAX));
    let handles = backed.map(|&(_, handle)| handle).chain(userptr_at(gpu.id, offset));
    let mut own = handles
        .filter_map(|handle| process.buffers.get_key_value(&handle))
        .filter(|(_, buffer)| buffer.owner == gpu.index);
    let found = own.find(|&(&handle, buffer)| match buffer.pages.backing() {
        Some(backing) => buffer.kind != BufferKind::Registers && is_asked_for(backing),
        None => userptr_offset(handle) == offset && length <= buffer.bytes,
    });
    let Some((_, buffer)) = found else {
        let mut others = process.gem.by_file.values().flat_map(|client| client.objects.values());
        let exists = others.any(|it| it.owner == gpu.index && is_asked_for(&it.backing));
        return Err(if exists { libc::EACCES } else { libc::EINVAL });
    };
    ensure(process.per_gpu[gpu.index].render_file == Some(file), libc::EACCES)?;
    buffer.pages.backing().cloned().ok_or(libc::EPERM)
}

fn kfd_pages(
    system: &System,
    process: &mut Process,
    offset: u64,
    length: u64,
) -> Result<Arc<Backing>, Errno> {
    let (window, gpu_id) = Window::of(offset).ok_or(libc::EINVAL)?;
    let gpu = system.gpu_by_id(gpu_id).map_err(|_| libc::ENODEV);
    let backing = match window {
        Window::Events => return super::events::map_own_page(system, process, length),
        Window::Doorbells => process.doorbells(gpu?)?,
        Window::Registers => process.registers(gpu?)?,
    };
    ensure(length == backing.bytes(), libc::EINVAL)?;
    Ok(backing)
}
