//! Buffers as files that pass between processes (I1, I2).
//!
//! A dmabuf is a memfd of exactly the buffer's pages, so the real kernel passes it over sockets,
//! measures it, maps it and keeps it alive. Its name carries what the driver knows of the buffer.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use kfd_sys::kfd::{self, AllocFlags};
use nix::fcntl::{FcntlArg, fcntl};

use super::buffers;
use crate::host::{self, Errno, ensure, errno_of};
use crate::kernel::state::buffer::{Buffer, BufferKind, COHERENCE_FLAGS};
use crate::kernel::state::gem::Object;
use crate::kernel::state::process::Process;
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::report::count;

const NAME: &str = "vgpu-dmabuf";

/// What fits in a memfd's name. The driver allows 256 bytes, and Mesa uses 40 from gfx9 on.
const LONGEST_METADATA: usize = 104;

/// A new descriptor of its one dmabuf. `flags` are those of `open`.
pub(super) fn export_object(
    object: &Object,
    system: &System,
    process: &mut Process,
    flags: u32,
) -> Result<i32, Errno> {
    let file = match object.backing.dmabuf() {
        Some(file) => file,
        None => first_export(object, system, process)?,
    };
    let closes = flags as i32 & libc::O_CLOEXEC != 0;
    let command = if closes { FcntlArg::F_DUPFD_CLOEXEC(0) } else { FcntlArg::F_DUPFD(0) };
    fcntl(file, command).map_err(|errno| errno as Errno)
}

fn first_export<'a>(
    object: &'a Object,
    system: &System,
    process: &mut Process,
) -> Result<&'a File, Errno> {
    let gpu = &system.gpus[object.owner];
    if object.metadata.len() > LONGEST_METADATA {
        let message = format!("exporting over {LONGEST_METADATA} bytes of metadata");
        return Err(system.not_emulated(gpu, message));
    }
    let metadata: String = object.metadata.iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!("{NAME} {:x} {:x} {metadata}", gpu.id, object.flags.bits());
    let name = CString::new(name).map_err(|_| libc::EINVAL)?;
    let paused: Vec<_> = system.gpus.iter().map(|gpu| gpu.space.write()).collect();
    // SAFETY: the GPUs are paused, and mapping and unmapping need the process, which is borrowed.
    let file = unsafe { object.backing.move_to_dmabuf(&name) }?;
    drop(paused);
    process.dmabufs.add(host::file_id(file.as_raw_fd())?, &object.backing);
    Ok(file)
}

/// Fails with `EINVAL` for a file that is no dmabuf of this machine's GPUs.
pub(super) fn import_object(
    system: &System,
    process: &mut Process,
    fd: RawFd,
) -> Result<Object, Errno> {
    let id = host::file_id(fd)?;
    let link = fs::read_link(format!("/proc/thread-self/fd/{fd}")).map_err(errno_of)?;
    let (gpu_id, flags, metadata) = link.to_str().and_then(parse_name).ok_or(libc::EINVAL)?;
    let owner = system.gpus.iter().position(|gpu| gpu.id == gpu_id).ok_or(libc::EINVAL)?;
    let backing = match process.dmabufs.get(id) {
        Some(backing) => backing,
        None => {
            // SAFETY: the descriptor is open, and the caller of an ioctl keeps it so.
            let copy = unsafe { BorrowedFd::borrow_raw(fd) }.try_clone_to_owned();
            let file = File::from(copy.map_err(errno_of)?);
            let bytes = file.metadata().map_err(errno_of)?.len();
            let backing = process.arena()?.adopt(file, bytes)?;
            process.dmabufs.add(id, &backing);
            backing
        }
    };
    Ok(Object { backing, owner, flags: AllocFlags::from_bits_retain(flags), metadata })
}

fn parse_name(link: &str) -> Option<(u32, u32, Vec<u8>)> {
    let words: Vec<_> = link.strip_prefix("/memfd:")?.split(' ').collect();
    let [NAME, gpu_id, flags, metadata, "(deleted)"] = words[..] else { return None };
    let byte = |at| u8::from_str_radix(metadata.get(at..at + 2)?, 16).ok();
    let metadata = (0..metadata.len()).step_by(2).map(byte).collect::<Option<_>>()?;
    Some((u32::from_str_radix(gpu_id, 16).ok()?, u32::from_str_radix(flags, 16).ok()?, metadata))
}

pub(super) fn export(
    system: &System,
    process: &mut Process,
    args: &mut kfd::ExportDmabuf,
) -> Result<(), Errno> {
    let buffer = process.buffers.get(&args.handle).ok_or(libc::EINVAL)?;
    let backing = buffer.pages.backing().ok_or(libc::EPERM)?.clone();
    if matches!(buffer.kind, BufferKind::Doorbells | BufferKind::Registers) {
        let gpu = &system.gpus[buffer.owner];
        return Err(system.not_emulated(gpu, "exporting doorbells or registers"));
    }
    let object = Object { backing, owner: buffer.owner, flags: buffer.flags, metadata: Vec::new() };
    args.dmabuf_fd = export_object(&object, system, process, args.flags)? as u32;
    Ok(())
}

pub(super) fn describe(
    system: &System,
    process: &mut Process,
    args: &mut kfd::GetDmabufInfo,
) -> Result<(), Errno> {
    let object = import_object(system, process, args.dmabuf_fd as RawFd)?;
    let room = std::mem::replace(&mut args.metadata_size, object.metadata.len() as u32);
    args.size = object.backing.bytes();
    ensure(args.metadata_size <= room, libc::EINVAL)?;
    args.gpu_id = system.gpus[object.owner].id;
    // The driver forgets PUBLIC when it allocates (I2).
    args.flags = if object.is_vram() { AllocFlags::VRAM } else { AllocFlags::GTT };
    if args.metadata_ptr != 0 {
        host::write_user(args.metadata_ptr, &object.metadata[..])?;
    }
    Ok(())
}

pub(super) fn import(
    system: &System,
    process: &mut Process,
    args: &mut kfd::ImportDmabuf,
) -> Result<(), Errno> {
    system.gpu_by_id(args.gpu_id)?;
    let owner = system.bound_gpu(process, args.gpu_id, libc::ENODEV)?.index;
    let object = import_object(system, process, args.dmabuf_fd as RawFd)?;
    let is_native = object.owner == owner;
    ensure(is_native || system.options().kfd >= KfdVersion::V1_17, libc::EINVAL)?;
    // Another GPU's memory is as GTT to the one that imports it.
    let kind = if object.is_vram() && is_native { BufferKind::Vram } else { BufferKind::Gtt };
    let buffer = Buffer {
        kind,
        flags: object.flags & COHERENCE_FLAGS | AllocFlags::WRITABLE | AllocFlags::EXECUTABLE,
        owner,
        address: args.va_addr,
        bytes: object.backing.bytes(),
        pages: object.pages(),
        mapped: 0,
        imported: true,
    };
    args.handle = buffers::add(system, process, buffer);
    count(&system.counters.imports, 1);
    Ok(())
}
