//! Buffers as files that pass between processes (I1, I2).
//!
//! A dmabuf is a memfd of exactly the buffer's pages, so the real kernel passes it over sockets,
//! measures it, maps it and keeps it alive. Its name carries what the driver knew of the buffer
//! at its first export. A name cannot change, so later metadata goes in an extended attribute.

use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use kfd_sys::kfd::{self, AllocFlags};
use nix::errno::Errno as SystemError;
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

const METADATA_ATTRIBUTE: &CStr = c"user.vgpu-metadata";

/// The most that the driver keeps.
pub(super) const METADATA_BYTES: usize = 256;

/// What fits in a memfd's name. Mesa uses 40 bytes from gfx9 on.
const METADATA_BYTES_IN_NAME: usize = 104;

/// The metadata that any holder of the buffer, in any process, set last.
pub(super) fn metadata_of(object: &Object) -> Vec<u8> {
    let mut bytes = [0; METADATA_BYTES];
    let length = object.backing.dmabuf().and_then(|file| {
        let (name, room) = (METADATA_ATTRIBUTE.as_ptr(), bytes.as_mut_ptr().cast());
        // SAFETY: the name ends in a NUL, and there is room for as many bytes as are asked for.
        usize::try_from(unsafe { libc::fgetxattr(file.as_raw_fd(), name, room, bytes.len()) }).ok()
    });
    length.map_or_else(|| object.metadata.clone(), |length| bytes[..length].to_vec())
}

pub(super) fn set_metadata(
    object: &mut Object,
    system: &System,
    bytes: &[u8],
) -> Result<(), Errno> {
    if let Some(file) = object.backing.dmabuf() {
        return publish_metadata(object, system, file, bytes);
    }
    object.metadata = bytes.to_vec();
    Ok(())
}

fn publish_metadata(
    object: &Object,
    system: &System,
    dmabuf: &File,
    bytes: &[u8],
) -> Result<(), Errno> {
    let (name, value) = (METADATA_ATTRIBUTE.as_ptr(), bytes.as_ptr().cast());
    // SAFETY: the name ends in a NUL, and the value has as many bytes as are said.
    let result = unsafe { libc::fsetxattr(dmabuf.as_raw_fd(), name, value, bytes.len(), 0) };
    match SystemError::result(result) {
        Err(SystemError::EOPNOTSUPP) => {
            let what = "on a host before Linux 6.6, a dmabuf's metadata that is late or long";
            Err(system.not_emulated(&system.gpus[object.owner], what))
        }
        other => other.map(drop).map_err(|errno| errno as Errno),
    }
}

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
    let fits_name = object.metadata.len() <= METADATA_BYTES_IN_NAME;
    let named = if fits_name { &object.metadata[..] } else { &[] };
    let metadata: String = named.iter().map(|byte| format!("{byte:02x}")).collect();
    let name = format!("{NAME} {:x} {:x} {metadata}", gpu.id, object.flags.bits());
    let name = CString::new(name).map_err(|_| libc::EINVAL)?;
    let paused: Vec<_> = system.gpus.iter().map(|gpu| gpu.space.write()).collect();
    // SAFETY: the GPUs are paused, and mapping and unmapping need the process, which is borrowed.
    let file = unsafe { object.backing.move_to_dmabuf(&name) }?;
    drop(paused);
    process.dmabufs.add(host::file_id(file.as_raw_fd())?, &object.backing);
    if !fits_name {
        publish_metadata(object, system, file, &object.metadata)?;
    }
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
    let buffer = process.buffers.get_mut(&args.handle).ok_or(libc::EINVAL)?;
    if matches!(buffer.kind, BufferKind::Doorbells | BufferKind::Registers) {
        let gpu = &system.gpus[buffer.owner];
        return Err(system.not_emulated(gpu, "exporting doorbells or registers"));
    }
    let through_handle = || process.per_gpu[buffer.owner].gem_handles.export(buffer.gem_handle);
    let object = buffer.dmabuf.clone().map_or_else(through_handle, Ok)?;
    buffer.dmabuf = Some(object.clone());
    args.dmabuf_fd = export_object(&object, system, process, args.flags)? as u32;
    Ok(())
}

pub(super) fn describe(
    system: &System,
    process: &mut Process,
    args: &mut kfd::GetDmabufInfo,
) -> Result<(), Errno> {
    let object = import_object(system, process, args.dmabuf_fd as RawFd)?;
    let metadata = metadata_of(&object);
    args.size = object.backing.bytes();
    if args.metadata_ptr != 0 || system.options().kfd > KfdVersion::V1_11 {
        let room = std::mem::replace(&mut args.metadata_size, metadata.len() as u32);
        ensure(args.metadata_size <= room, libc::EINVAL)?;
    }
    args.gpu_id = system.gpus[object.owner].id;
    // The driver forgets PUBLIC when it allocates (I2).
    args.flags = if object.is_vram() { AllocFlags::VRAM } else { AllocFlags::GTT };
    if args.metadata_ptr != 0 {
        host::write_user(args.metadata_ptr, &metadata[..])?;
    }
    Ok(())
}

pub(super) fn import(
    system: &System,
    process: &mut Process,
    args: &mut kfd::ImportDmabuf,
) -> Result<(), Errno> {
    if system.options().kfd == KfdVersion::V1_11 {
        // It looks at the file before it looks at the GPU.
        import_object(system, process, args.dmabuf_fd as RawFd)?;
    }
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
        gem_handle: process.per_gpu[owner].gem_handles.import(&object),
        dmabuf: Some(object),
    };
    args.handle = buffers::add(system, process, buffer);
    count(&system.counters.imports, 1);
    Ok(())
}
