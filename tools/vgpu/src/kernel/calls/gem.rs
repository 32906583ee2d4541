//! Buffers as a render node holds them, and their mappings by `GEM_VA` (I3).
//!
//! Each open file has handles and an address space of its own. Only the one that was acquired has
//! the address space that the process's queues use.

use std::ops::Range;
use std::sync::Arc;

use kfd_sys::drm::{self, CreateFlags, Domains, VaFlags, gem_op, metadata_op, va_op};
use kfd_sys::kfd::AllocFlags;
use zerocopy::IntoBytes;

use super::buffers::check_addresses;
use super::coherence;
use super::dmabuf::{METADATA_BYTES, export_object, import_object, metadata_of, set_metadata};
use super::offsets::buffer_offset;
use crate::host::{self, ADDRESS_LIMIT, Errno, FileId, PAGE, ensure};
use crate::kernel::memory::{Entry, Gpu};
use crate::kernel::state::gem::{Client, Object};
use crate::kernel::state::process::{Process, lowest_free};
use crate::kernel::system::System;
use crate::machine::KfdVersion;
use crate::report::{count, objection, uncount};

/// The open render node that an ioctl is made on.
#[derive(Clone, Copy)]
pub(super) struct RenderFile<'a> {
    pub system: &'a System,
    pub gpu: &'a Gpu,
    pub file: FileId,
}

impl RenderFile<'_> {
    fn client(self, process: &mut Process) -> &mut Client {
        process.gem.by_file.entry(self.file).or_default()
    }

    fn object(self, process: &mut Process, handle: u32) -> Result<&mut Object, Errno> {
        self.client(process).objects.get_mut(&handle).ok_or(libc::ENOENT)
    }

    fn is_acquired(self, process: &Process) -> bool {
        process.per_gpu[self.gpu.index].render_file == Some(self.file)
    }

    fn add(self, process: &mut Process, object: Object) -> u32 {
        let objects = &mut self.client(process).objects;
        let handle = lowest_free(1, objects.keys().map(|&handle| handle.into())) as u32;
        objects.insert(handle, object);
        count(&self.system.counters.live_buffers, 1);
        handle
    }

    fn emulated(self, condition: bool, what: &str) -> Result<(), Errno> {
        if condition { Ok(()) } else { Err(self.system.not_emulated(self.gpu, what)) }
    }

    /// How a graphics driver allocates. KFD's count of available memory leaves such buffers out.
    /// One that finds no room evicts the page tables, which nothing but `GEM_VA` notices.
    pub fn create(self, process: &mut Process, args: &mut drm::GemCreate) -> Result<(), Errno> {
        let known = CreateFlags::CPU_ACCESS_REQUIRED
            | CreateFlags::CPU_GTT_USWC
            | CreateFlags::VRAM_CLEARED;
        let domains = Domains::VRAM | Domains::GTT;
        let is_plain = !args.domains.is_empty()
            && domains.contains(args.domains)
            && known.contains(args.domain_flags);
        self.emulated(is_plain, "GEM_CREATE with this domain or flag")?;
        let bytes = args.bo_size.checked_next_multiple_of(PAGE).ok_or(libc::ENOMEM)?;
        ensure(bytes != 0, libc::ENOSPC)?;
        let is_vram = args.domains.contains(Domains::VRAM);
        let most =
            if is_vram { self.gpu.chip.vram_bytes } else { self.system.options().gtt_bytes() };
        ensure(bytes < most, libc::ENOMEM)?;
        if is_vram && bytes > most - process.per_gpu[self.gpu.index].vram_used {
            *process.gem.evictions.entry(self.gpu.index).or_default() += 1;
            process.gem.evicted.insert(self.gpu.index);
        }
        let flags = if is_vram { AllocFlags::VRAM } else { AllocFlags::GTT };
        let backing = process.allocate_pages(bytes)?;
        if is_vram && !args.domain_flags.contains(CreateFlags::VRAM_CLEARED) {
            backing.fill_with_garbage()?;
        }
        let object = Object { backing, owner: self.gpu.index, flags, metadata: Vec::new() };
        *args = drm::GemCreate { bo_size: self.add(process, object).into(), ..Default::default() };
        Ok(())
    }

    /// Handles are not counted, and a handle's mappings end with it.
    pub fn close(self, process: &mut Process, args: &mut drm::GemClose) -> Result<(), Errno> {
        let client = self.client(process);
        client.objects.remove(&args.handle).ok_or(libc::EINVAL)?;
        uncount(&self.system.counters.live_buffers, 1);
        let mappings = client.mappings.overlapping(&(0..u64::MAX));
        let own: Vec<_> = mappings.filter(|it| *it.1 == args.handle).map(|it| it.0).collect();
        own.iter().for_each(|range| self.remove(process, range));
        Ok(())
    }

    pub fn export(self, process: &mut Process, args: &mut drm::PrimeExport) -> Result<(), Errno> {
        ensure(args.flags as i32 & !(libc::O_CLOEXEC | libc::O_RDWR) == 0, libc::EINVAL)?;
        let object = self.object(process, args.handle)?.clone();
        args.fd = export_object(&object, self.system, process, args.flags)?;
        Ok(())
    }

    pub fn import(self, process: &mut Process, args: &mut drm::PrimeImport) -> Result<(), Errno> {
        let object = import_object(self.system, process, args.fd)?;
        let mut held = self.client(process).objects.iter();
        args.handle = match held.find(|(_, held)| Arc::ptr_eq(&held.backing, &object.backing)) {
            Some((&handle, _)) => handle,
            None => self.add(process, object),
        };
        count(&self.system.counters.imports, 1);
        Ok(())
    }

    pub fn metadata(self, process: &mut Process, args: &mut drm::GemMetadata) -> Result<(), Errno> {
        let object = self.object(process, args.handle)?;
        let data = args.data_and_padding.as_mut_bytes();
        match args.op {
            metadata_op::GET_METADATA => {
                let metadata = metadata_of(object);
                data[..metadata.len()].copy_from_slice(&metadata);
                (args.flags, args.tiling_info) = (0, 0);
                args.data_size_bytes = metadata.len() as u32;
            }
            metadata_op::SET_METADATA => {
                let bytes = args.data_size_bytes as usize;
                ensure(bytes <= METADATA_BYTES, libc::EINVAL)?;
                self.emulated(args.tiling_info | args.flags == 0, "tiling")?;
                set_metadata(object, self.system, &data[..bytes])?;
            }
            // The kernel does nothing, and says that it went well.
            _ => {}
        }
        Ok(())
    }

    /// libdrm gives a buffer's metadata only together with this. The flags of creation are not kept.
    pub fn describe(self, process: &mut Process, args: &mut drm::GemOp) -> Result<(), Errno> {
        let object = self.object(process, args.handle)?;
        self.emulated(args.op == gem_op::GET_GEM_CREATE_INFO, "GEM_OP other than the query")?;
        let is_vram = object.flags.contains(AllocFlags::VRAM) && object.owner == self.gpu.index;
        let info = drm::GemCreate {
            bo_size: object.backing.bytes(),
            alignment: PAGE,
            domains: if is_vram { Domains::VRAM } else { Domains::GTT },
            ..Default::default()
        };
        host::write_user(args.value, info.as_bytes())
    }

    pub fn mmap_offset(self, process: &mut Process, args: &mut drm::GemMmap) -> Result<(), Errno> {
        let handle = std::mem::take(&mut args.handle_or_offset) as u32;
        args.handle_or_offset = buffer_offset(&self.object(process, handle)?.backing);
        Ok(())
    }

    pub fn change_mapping(self, process: &mut Process, args: &mut drm::GemVa) -> Result<(), Errno> {
        let rights = VaFlags::PAGE_READABLE | VaFlags::PAGE_WRITEABLE | VaFlags::PAGE_EXECUTABLE;
        let hints = VaFlags::DELAY_UPDATE | VaFlags::MTYPE_MASK | VaFlags::PAGE_NOALLOC;
        let end = args.va_address.checked_add(args.map_size).ok_or(libc::EINVAL)?;
        self.emulated(
            args.va_address < ADDRESS_LIMIT.wrapping_neg(),
            "the upper half of addresses",
        )?;
        let limit = self.gpu.card.address_limit(self.system.options());
        let [lowest, _] = self.system.options().kfd.reserved_by_render_node();
        ensure(args.va_address >= lowest && end <= limit, libc::EINVAL)?;
        let is_sparse = args.flags - VaFlags::DELAY_UPDATE == VaFlags::PAGE_PRT;
        ensure((rights | hints).contains(args.flags) || is_sparse, libc::EINVAL)?;
        ensure((va_op::MAP..=va_op::REPLACE).contains(&args.operation), libc::EINVAL)?;
        let is_plain = args.operation <= va_op::UNMAP && rights.contains(args.flags);
        self.emulated(is_plain, "GEM_VA with this operation or flag")?;
        let object = self.object(process, args.handle)?.clone();
        if args.operation == va_op::MAP {
            return self.map(process, &object, args.va_address..end, args);
        }
        // The size plays no part.
        let found = self.client(process).mappings.get(args.va_address);
        let start = args.va_address - args.va_address % PAGE;
        let found = found.filter(|(range, handle)| range.start == start && **handle == args.handle);
        let (range, _) = found.ok_or(libc::ENOENT)?;
        self.remove(process, &range);
        Ok(())
    }

    fn map(
        self,
        process: &mut Process,
        object: &Object,
        range: Range<u64>,
        args: &drm::GemVa,
    ) -> Result<(), Errno> {
        let is_aligned = (range.start | range.end | args.offset_in_bo).is_multiple_of(PAGE);
        let fits = args.offset_in_bo.saturating_add(args.map_size) <= object.backing.bytes();
        ensure(is_aligned && fits && !range.is_empty(), libc::EINVAL)?;
        let is_acquired = self.is_acquired(process);
        ensure(!self.client(process).mappings.overlaps(&range), libc::EINVAL)?;
        ensure(!(is_acquired && self.gpu.space.read().entries().overlaps(&range)), libc::EINVAL)?;
        self.emulated(args.flags.contains(VaFlags::PAGE_READABLE), "a page that cannot be read")?;
        self.client(process).mappings.insert(range.clone(), args.handle);
        if !is_acquired {
            return Ok(());
        }
        if self.system.options().kfd < KfdVersion::V1_17 {
            let message = "this kernel neither flushes nor restores what GEM_VA maps for compute";
            self.system.stop(self.gpu, objection!("I3", "{message}"));
        }
        check_addresses(self.system, self.gpu, &range);
        // The call succeeds, and the end of the eviction does not write the entries either (I3).
        if process.gem.evicted.contains(&self.gpu.index) {
            return Ok(());
        }
        let policy = process.per_gpu[self.gpu.index].policy.as_ref();
        let entry = Entry {
            pages: object.pages(),
            origin: range.start.wrapping_sub(args.offset_in_bo),
            handle: None,
            writable: args.flags.contains(VaFlags::PAGE_WRITEABLE),
            executable: args.flags.contains(VaFlags::PAGE_EXECUTABLE),
            coherent: coherence::is_coherent(self.gpu, policy, &range, object.flags),
        };
        self.gpu.space.write().map(range, entry);
        Ok(())
    }

    fn remove(self, process: &mut Process, range: &Range<u64>) {
        self.client(process).mappings.remove(range);
        if self.is_acquired(process) {
            self.gpu.space.write().unmap(range);
        }
    }
}
