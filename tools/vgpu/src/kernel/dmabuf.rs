//! Buffers as files that pass between processes (I1, I2).
//!
//! A dmabuf is a memfd of exactly the buffer's pages, so the real kernel passes it over sockets,
//! measures it, maps it and keeps it alive. Its name carries what the driver knows of the buffer.

use std::collections::HashMap;
use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::{Arc, Weak};

use kfd_sys::kfd::{self, alloc_flag};

use super::buffers::{self, Buffer, COHERENCE_FLAGS, Kind};
use super::process::{Process, gpu_by_id};
use crate::KfdVersion;
use crate::host::{self, Errno, FileId, ensure, errno_of};
use crate::memory::{Backing, Pages};
use crate::report::count;
use crate::system::System;

const NAME: &str = "vgpu-dmabuf";

/// What fits in a memfd's name. The driver allows 256 bytes, and Mesa uses 40 from gfx9 on.
const LONGEST_METADATA: usize = 104;

/// VRAM or GTT as the kernel knows it, whoever holds it.
#[derive(Clone)]
pub(super) struct Object {
    pub backing: Arc<Backing>,
    /// The index of the GPU that it was allocated with.
    pub owner: usize,
    /// As for `ALLOC_MEMORY_OF_GPU`.
    pub flags: u32,
    /// What a graphics driver has noted about its layout.
    pub metadata: Vec<u8>,
}

/// The dmabufs whose pages this process has, so that each has one set of them.
#[derive(Default)]
pub(super) struct Known(HashMap<FileId, Weak<Backing>>);

impl Known {
    fn add(&mut self, id: FileId, backing: &Arc<Backing>) {
        self.0.retain(|_, backing| backing.strong_count() != 0);
        self.0.insert(id, Arc::downgrade(backing));
    }
}

impl Object {
    fn is_vram(&self) -> bool {
        self.flags & alloc_flag::VRAM != 0
    }

    pub fn pages(&self) -> Pages {
        let backing = self.backing.clone();
        if self.is_vram() { Pages::Vram(backing, self.owner) } else { Pages::Driver(backing) }
    }

    /// A new descriptor of its one dmabuf. `flags` are those of `open`.
    pub fn export(&self, system: &System, process: &mut Process, flags: u32) -> Result<i32, Errno> {
        let file = match self.backing.dmabuf() {
            Some(file) => file,
            None => self.first_export(system, process)?,
        };
        let closes = flags as i32 & libc::O_CLOEXEC != 0;
        let command = if closes { libc::F_DUPFD_CLOEXEC } else { libc::F_DUPFD };
        // SAFETY: the call takes no pointer.
        let fd = unsafe { libc::fcntl(file.as_raw_fd(), command, 0) };
        ensure(fd >= 0, nix::errno::Errno::last_raw()).map(|()| fd)
    }

    fn first_export(&self, system: &System, process: &mut Process) -> Result<&File, Errno> {
        let gpu = &system.gpus[self.owner];
        if self.metadata.len() > LONGEST_METADATA {
            let message = format!("exporting over {LONGEST_METADATA} bytes of metadata");
            return Err(super::not_emulated(system, gpu, message));
        }
        let metadata: String = self.metadata.iter().map(|byte| format!("{byte:02x}")).collect();
        let name = format!("{NAME} {:x} {:x} {metadata}", gpu.id, self.flags);
        let name = CString::new(name).map_err(|_| libc::EINVAL)?;
        let paused: Vec<_> = system.gpus.iter().map(|gpu| gpu.space.write()).collect();
        // SAFETY: the GPUs are paused, and mapping and unmapping need the process, which is borrowed.
        let file = unsafe { self.backing.move_to_dmabuf(&name) }?;
        drop(paused);
        process.dmabufs.add(host::file_id(file.as_raw_fd())?, &self.backing);
        Ok(file)
    }

    /// Fails with `EINVAL` for a file that is no dmabuf of this machine's GPUs.
    pub fn import(system: &System, process: &mut Process, fd: RawFd) -> Result<Self, Errno> {
        let id = host::file_id(fd)?;
        let link = fs::read_link(format!("/proc/thread-self/fd/{fd}")).map_err(errno_of)?;
        let (gpu_id, flags, metadata) = link.to_str().and_then(parse_name).ok_or(libc::EINVAL)?;
        let owner = system.gpus.iter().position(|gpu| gpu.id == gpu_id).ok_or(libc::EINVAL)?;
        let backing = match process.dmabufs.0.get(&id).and_then(Weak::upgrade) {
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
        Ok(Self { backing, owner, flags, metadata })
    }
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
    if matches!(buffer.kind, Kind::Doorbells | Kind::Registers) {
        let gpu = &system.gpus[buffer.owner];
        return Err(super::not_emulated(system, gpu, "exporting doorbells or registers"));
    }
    let object = Object { backing, owner: buffer.owner, flags: buffer.flags, metadata: Vec::new() };
    args.dmabuf_fd = object.export(system, process, args.flags)? as u32;
    Ok(())
}

pub(super) fn describe(
    system: &System,
    process: &mut Process,
    args: &mut kfd::GetDmabufInfo,
) -> Result<(), Errno> {
    let object = Object::import(system, process, args.dmabuf_fd as RawFd)?;
    let room = std::mem::replace(&mut args.metadata_size, object.metadata.len() as u32);
    args.size = object.backing.bytes();
    ensure(args.metadata_size <= room, libc::EINVAL)?;
    args.gpu_id = system.gpus[object.owner].id;
    // The driver forgets PUBLIC when it allocates (I2).
    args.flags = if object.is_vram() { alloc_flag::VRAM } else { alloc_flag::GTT };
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
    gpu_by_id(system, args.gpu_id)?;
    let owner = process.bound_gpu(system, args.gpu_id, libc::ENODEV)?.index;
    let object = Object::import(system, process, args.dmabuf_fd as RawFd)?;
    let is_native = object.owner == owner;
    ensure(is_native || system.options().kfd >= KfdVersion::V1_17, libc::EINVAL)?;
    // Another GPU's memory is as GTT to the one that imports it.
    let kind = if object.is_vram() && is_native { Kind::Vram } else { Kind::Gtt };
    let buffer = Buffer {
        kind,
        flags: object.flags & COHERENCE_FLAGS | alloc_flag::WRITABLE | alloc_flag::EXECUTABLE,
        owner,
        address: args.va_addr,
        bytes: object.backing.bytes(),
        pages: object.pages(),
        mapped: 0,
        imported: true,
    };
    args.handle = buffers::add(system, process, buffer);
    count(&system.tally.imports, 1);
    Ok(())
}
