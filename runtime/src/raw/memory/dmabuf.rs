//! Buffers as descriptors, which other processes and other drivers understand (I1, I2).
//!
//! Any thread may call anything here.

use std::ops::Range;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::Arc;

use kfd_sys::kfd::{ExportDmabuf, GetDmabufInfo, ImportDmabuf, alloc_flag};

use super::vmem::{Part, Physical, User};
use super::{Allocation, BufferObject, Coherence, GRANULE, Location, Memory, Pool, Record, Usage};
use crate::raw::process::{Gpu, Process, Region, page_size};
use crate::{Error, Result};

/// The most that the driver keeps with a buffer.
const METADATA_BYTES: usize = 256;
/// A graphics driver's images need this.
const IMPORT_ALIGNMENT: usize = 256 << 10;

/// What the driver says of a descriptor, which someone else owns.
pub struct Dmabuf {
    fd: RawFd,
    /// The index of the GPU that holds it. For GTT, it may be any GPU.
    pub owner: usize,
    is_vram: bool,
    pub bytes: usize,
    /// What a graphics driver has noted about its layout.
    pub metadata: Box<[u8]>,
}

/// The part of a dmabuf that is wanted, and who is to use it.
pub struct Import<'a> {
    pub offset: usize,
    pub bytes: usize,
    pub coherence: Coherence,
    /// The GPUs that must reach it. With none, each visible one that can.
    pub users: &'a [&'a Gpu],
    pub for_cpu: bool,
}

/// A new descriptor of the whole buffer with this handle.
pub(super) fn export(process: &Process, handle: u64) -> Result<OwnedFd> {
    process.check_dmabufs()?;
    let flags = libc::O_CLOEXEC as u32;
    let answer = process.kfd.ask(ExportDmabuf { handle, flags, dmabuf_fd: 0 })?;
    // SAFETY: the descriptor is new.
    Ok(unsafe { OwnedFd::from_raw_fd(answer.dmabuf_fd as RawFd) })
}

impl Dmabuf {
    /// Any number may be asked about. The descriptor must stay open while the answer is used.
    pub fn describe(process: &Process, fd: RawFd) -> Result<Self> {
        let mut metadata = [0; METADATA_BYTES];
        let mut request = GetDmabufInfo {
            metadata_ptr: metadata.as_mut_ptr() as u64,
            metadata_size: METADATA_BYTES as u32,
            dmabuf_fd: fd as u32,
            ..GetDmabufInfo::default()
        };
        // SAFETY: the kernel writes at most `metadata_size` bytes, during the call.
        unsafe { process.kfd.call(&mut request) }.map_err(|error| match error.raw_os_error() {
            Some(libc::EINVAL | libc::EBADF) => {
                Error::invalid(format!("descriptor {fd} is no dmabuf of an AMD GPU's memory"))
            }
            _ => error,
        })?;
        let is_vram = request.flags & alloc_flag::GTT == 0;
        // For GTT the driver may name a GPU that has nothing to do with it, and any can import (I2).
        let stand_in = process.gpus.first().filter(|_| !is_vram);
        let owner = process.gpu_with_id(request.gpu_id).or(stand_in).ok_or_else(|| {
            Error::invalid("the memory belongs to a GPU that this process cannot open")
        })?;
        Ok(Self {
            fd,
            owner: owner.index,
            is_vram,
            bytes: request.size as usize,
            metadata: metadata.iter().take(request.metadata_size as usize).copied().collect(),
        })
    }

    /// Gives it a handle in this process, for mappings at `address`. Its owner imports it (I2).
    pub(super) fn open(&self, process: &Process, address: u64) -> Result<u64> {
        let (gpu_id, dmabuf_fd) = (process.gpus[self.owner].gpu_id(), self.fd as u32);
        let request = ImportDmabuf { va_addr: address, handle: 0, gpu_id, dmabuf_fd };
        Ok(process.kfd.ask(request)?.handle)
    }

    /// Puts it in `region`, which is as long. No GPU has it mapped yet.
    pub fn place(&self, mut region: Region, for_cpu: bool) -> Result<BufferObject> {
        if for_cpu {
            region.map_dmabuf(self.fd, 0, true)?;
        }
        let handle = self.open(region.process(), region.address())?;
        Ok(BufferObject::imported(region, handle, self.is_vram.then_some(self.owner)))
    }
}

impl Memory {
    /// VRAM with a buffer that has held nothing else, and never will.
    pub fn allocate_shareable(
        self: &Arc<Self>,
        gpu: &Gpu,
        usage: Usage,
        bytes: usize,
        alignment: usize,
    ) -> Result<Allocation> {
        let pool = Pool { location: Location::Gpu(gpu.index), usage };
        let bytes = bytes.max(1);
        let object = (self.reclaiming(|| self.new_object(pool, bytes, alignment)))
            .map_err(|error| self.explain(error, pool, bytes))?;
        let record = Record { address: object.address(), bytes, pool };
        Ok(self.enter(Arc::new(object), record))
    }

    /// Whether an import can leave out the pages around a piece of a block.
    pub(super) fn maps_pieces_alone(&self) -> bool {
        self.process.has_virtual_memory() && page_size() == GRANULE
    }

    /// `pages` of a dmabuf, and none of its others. No GPU has them mapped yet.
    fn place_part(
        &self,
        dmabuf: &Dmabuf,
        pages: Range<usize>,
        usage: Usage,
        for_cpu: bool,
    ) -> Result<BufferObject> {
        let region = Region::reserve_in(usage.zone(), &self.process, pages.len(), 0, 0)?;
        let memory = Physical::import(&self.process, dmabuf, usage)?;
        // SAFETY: the object keeps the region until the part is closed, and maps nothing itself.
        let place = unsafe { region.part(0, pages.len()) };
        let part = Part::new(place, memory, pages.start as u64, self.flushes.clone());
        if for_cpu {
            part.open_to(User::Cpu)?;
        }
        Ok(BufferObject::of_part(region, part, dmabuf.is_vram.then_some(dmabuf.owner)))
    }

    /// Maps the whole of a dmabuf, and enters a part of it in the table.
    pub fn import(self: &Arc<Self>, dmabuf: &Dmabuf, wanted: &Import<'_>) -> Result<Allocation> {
        self.import_pages(dmabuf, wanted, false)
    }

    /// As [`Self::import`]. If it is to be `alone`, only the part's pages are mapped.
    pub(super) fn import_pages(
        self: &Arc<Self>,
        dmabuf: &Dmabuf,
        wanted: &Import<'_>,
        alone: bool,
    ) -> Result<Allocation> {
        let Import { offset, bytes, coherence, users, for_cpu } = *wanted;
        if offset.checked_add(bytes).is_none_or(|end| end > dmabuf.bytes) {
            let held = dmabuf.bytes;
            return Err(Error::invalid(format!("{bytes} bytes do not fit in a buffer of {held}")));
        }
        let usage = Usage::code(coherence);
        let pages = offset - offset % GRANULE..(offset + bytes).next_multiple_of(GRANULE);
        let (object, first) = if alone && pages.len() < dmabuf.bytes {
            (self.place_part(dmabuf, pages.clone(), usage, for_cpu)?, pages.start)
        } else {
            let (zone, process) = (usage.zone(), &self.process);
            let region = Region::reserve_in(zone, process, dmabuf.bytes, IMPORT_ALIGNMENT, 0)?;
            (dmabuf.place(region, for_cpu)?, 0)
        };
        let owner = &self.process.gpus[dmabuf.owner];
        let out_of_reach =
            |user: &str| Error::invalid(format!("{user} reach the memory of {owner}"));
        for gpu in self.host_users() {
            let is_named = users.iter().any(|user| user.index == gpu.index);
            if is_named || users.is_empty() || gpu.index == owner.index {
                match object.is_within_reach_of(gpu)? {
                    true => object.map([gpu])?,
                    false if is_named => return Err(out_of_reach(&format!("{gpu} cannot"))),
                    false => {}
                }
            }
        }
        // Copies run on an allocation's GPU, and the owner may be hidden from this process.
        let home = [owner].into_iter().chain(self.host_users()).find(|it| object.is_mapped_on(it));
        let location = Location::Gpu(home.ok_or_else(|| out_of_reach("no visible GPU can"))?.index);
        let address = object.address() + (offset - first) as u64;
        Ok(self.enter(Arc::new(object), Record { address, bytes, pool: Pool { location, usage } }))
    }
}
