//! The driver's buffer objects (section M). Any thread may call anything here.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::kfd::{AllocFlags, AllocMemory, FreeMemory};

use super::handle::{BufferHandle, DriverBuffer, export_dmabuf};
use super::identity::{self, Identity};
use super::numa;
use super::pool::Usage;
use crate::driver::{Adapter, Connection, DriverFile, HUGE_PAGE, Region, Zone, page_size};
use crate::error::{Error, ErrorKind, Result};
use crate::machine::{Coherence, GpuIndex};

/// The driver fails on one of 512 GiB (M10).
const LONGEST_USERPTR: u64 = (512 << 30) - HUGE_PAGE as u64;

/// Some pages of a driver buffer, which are mapped by other means than the driver's handles.
pub trait PartialMapping: Send + Sync {
    /// Where its pages start in the buffer.
    fn offset(&self) -> u64;
    fn export(&self) -> Result<OwnedFd>;
    fn is_mapped_on(&self, gpu: &Adapter) -> bool;
    fn map(&self, gpu: &Adapter) -> Result<()>;
    /// Takes it from everyone. After a failure a GPU may still reach the memory.
    fn close(&self) -> Result<()>;
}

/// One buffer object, at the same address for the CPU and the GPUs. A new one is mapped on no GPU.
///
/// Dropping it takes it from the GPUs, which must be done with it: on older chips a late access
/// does not fault (M12). If the driver refuses, the memory stays reserved for good.
pub struct BufferObject {
    region: Region,
    /// One, but for a userptr that is longer than [`LONGEST_USERPTR`]. They are mapped in order.
    buffers: Vec<DriverBuffer>,
    /// In the place of handles, if it is only some pages of the driver's buffer.
    part: Option<Box<dyn PartialMapping>>,
    is_userptr: bool,
    /// If this process allocated it. An import always exports as what it was made from.
    identity: Option<Identity>,
    /// The GPU that holds it, if only those with a link to that one reach it (M13).
    holder: Option<GpuIndex>,
    /// Where its owner's render node maps it, if [`Self::gtt`] has made it.
    gtt_offset: Option<u64>,
}

impl BufferObject {
    /// Zeroed host memory, mapped for the CPU. It is a userptr, which escapes the cap on GTT (M10).
    /// A forked child can read it if it is `inherited`.
    pub(crate) fn host(mut region: Region, usage: Usage, inherited: bool) -> Result<Self> {
        region.map_anonymous(inherited)?;
        numa::prefer(&region, usage.numa_node);
        if inherited {
            region.make_huge_pages();
        }
        let (connection, pages) = (region.connection().clone(), region.address());
        Ok(Self::new(region, &connection.gpus[0], AllocFlags::USERPTR | usage.flags(), pages)?.0)
    }

    /// Host memory for the runtime's own use on one GPU, mapped there.
    pub(crate) fn host_for(
        connection: &Arc<Connection>,
        gpu: &Adapter,
        bytes: usize,
        usage: Usage,
    ) -> Result<Self> {
        let usage = usage.near(connection, gpu);
        Self::host(Region::reserve(connection, bytes, 0)?, usage, false)?.mapped([gpu])
    }

    /// An AQL ring that one GPU sees twice in a row. The CPU uses only the first copy (Q16).
    pub(crate) fn doubled_ring(
        connection: &Arc<Connection>,
        gpu: &Adapter,
        bytes: usize,
    ) -> Result<Self> {
        let mut region = Region::reserve(connection, 2 * bytes, 0)?;
        region.map_anonymous(false)?;
        numa::prefer(&region, Usage::COMMANDS.near(connection, gpu).numa_node);
        let flags = AllocFlags::USERPTR | AllocFlags::AQL_QUEUE_MEM | Usage::COMMANDS.flags();
        let pages = region.address();
        Self::new(region, gpu, flags, pages)?.0.mapped([gpu])
    }

    /// Gives the GPUs a second address, `region`'s, for the caller's pages at `pages` (M7).
    ///
    /// # Safety
    ///
    /// `pages` is page-aligned, and the GPU may read and write there until this is dropped.
    pub(crate) unsafe fn borrowed(region: Region, pages: u64, usage: Usage) -> Result<Self> {
        let connection = region.connection().clone();
        Ok(Self::new(region, &connection.gpus[0], AllocFlags::USERPTR | usage.flags(), pages)?.0)
    }

    /// Unswappable host memory that belongs to `owner`, mapped for the CPU. It is not cleared.
    pub(crate) fn gtt(region: Region, owner: &Adapter, usage: Usage) -> Result<Self> {
        let (mut object, offset) = Self::new(region, owner, AllocFlags::GTT | usage.flags(), 0)?;
        object.region.map_device(&owner.render, offset)?;
        object.gtt_offset = Some(offset);
        Ok(object)
    }

    /// A second address for the CPU, of a buffer that [`Self::gtt`] has made for `owner`.
    pub(crate) fn map_again(&self, owner: &Adapter) -> Result<Region> {
        let offset = self.gtt_offset.ok_or_else(|| Error::invalid("only GTT is mapped twice"))?;
        let mut region = Region::reserve(self.region.connection(), self.bytes(), 0)?;
        region.map_device(&owner.render, offset).map(|()| region)
    }

    /// VRAM, mapped for the CPU if it is `public`, which needs a large BAR (M5). It is not cleared.
    pub(crate) fn vram(
        region: Region,
        owner: &Adapter,
        usage: Usage,
        public: bool,
    ) -> Result<Self> {
        let (mut object, offset) = Self::new(region, owner, usage.vram_flags(public), 0)?;
        if public {
            object.region.map_device(&owner.render, offset)?;
        }
        Ok(object)
    }

    /// As [`Self::vram`], but an APU whose VRAM has run out goes on with system memory (M14).
    pub(crate) fn local(
        reserve: impl Fn() -> Result<Region>,
        owner: &Adapter,
        usage: Usage,
        public: bool,
    ) -> Result<Self> {
        let region = reserve()?;
        let bytes = region.length();
        Self::vram(region, owner, usage, public).or_else(|error| {
            let is_short = error.kind() == ErrorKind::OutOfMemory && !usage.contiguous;
            match is_short && owner.can_borrow_system_memory(bytes) {
                true => Self::host(reserve()?, usage, false),
                false => Err(error),
            }
        })
    }

    /// VRAM for the runtime's own use, mapped on its GPU alone.
    pub(crate) fn vram_for(
        connection: &Arc<Connection>,
        gpu: &Adapter,
        bytes: usize,
        usage: Usage,
    ) -> Result<Self> {
        Self::vram_in(usage.zone(), connection, gpu, bytes, usage)
    }

    /// As [`Self::vram_for`], in a zone.
    pub(crate) fn vram_in(
        zone: Zone,
        connection: &Arc<Connection>,
        gpu: &Adapter,
        bytes: usize,
        usage: Usage,
    ) -> Result<Self> {
        let reserve = || Region::reserve_in(zone, connection, bytes, 0, 0);
        Self::local(reserve, gpu, usage, false)?.mapped([gpu])
    }

    /// The process's doorbells on a GPU, mapped for the CPU from `offset`, and for the GPU (D1, D6).
    pub(crate) fn doorbells(region: Region, gpu: &Adapter, offset: u64) -> Result<Self> {
        let connection = region.connection().clone();
        let flags = AllocFlags::DOORBELL | Usage::data(Coherence::Fine).flags();
        let (mut object, _) = Self::new(region, gpu, flags, 0)?;
        object.region.map_device(&connection.kfd, offset)?;
        object.mapped([gpu])
    }

    /// The page of registers that flush the CPU's writes to VRAM. A GPU may lack it (D8).
    pub(crate) fn hdp_registers(connection: &Arc<Connection>, gpu: &Adapter) -> Result<Self> {
        let flags = AllocFlags::MMIO_REMAP | Usage::data(Coherence::Fine).flags();
        let (mut object, offset) =
            Self::new(Region::reserve(connection, page_size(), 0)?, gpu, flags, 0)?;
        object.region.map_device(&connection.kfd, offset)?;
        object.mapped([gpu])
    }

    fn new(region: Region, owner: &Adapter, flags: AllocFlags, pages: u64) -> Result<(Self, u64)> {
        let (is_userptr, bytes) = (flags.contains(AllocFlags::USERPTR), region.length() as u64);
        if is_userptr {
            region.connection().userptr_bytes.fetch_add(bytes, Relaxed);
        }
        // An APU's VRAM may be system memory, which any GPU reaches (M14).
        let vram = if owner.chip.is_apu { AllocFlags::empty() } else { AllocFlags::VRAM };
        let is_local = flags.intersects(vram | AllocFlags::DOORBELL | AllocFlags::MMIO_REMAP);
        let holder = is_local.then_some(owner.index);
        let mut object = Self {
            region,
            buffers: Vec::new(),
            part: None,
            is_userptr,
            identity: None,
            holder,
            gtt_offset: None,
        };
        let longest = if is_userptr { LONGEST_USERPTR } else { u64::MAX };
        let mut offset = 0;
        loop {
            let size = longest.min(bytes - offset);
            let mut request = AllocMemory {
                va_addr: object.address() + offset,
                size,
                handle: 0,
                mmap_offset: pages + offset,
                gpu_id: owner.gpu_id(),
                flags,
            };
            // SAFETY: the object owns its range until the driver lets go, and a userptr's pages
            // are either that range or vouched for by the caller of `borrowed`.
            unsafe { object.kfd().call(&mut request) }?;
            object.buffers.push(DriverBuffer::new(BufferHandle(request.handle)));
            offset += size;
            if offset == bytes {
                object.identity = Some(Identity::new(owner, request.mmap_offset));
                return Ok((object, request.mmap_offset));
            }
        }
    }

    /// Takes over the handle of a dmabuf that was imported at `region`.
    pub(super) fn imported(region: Region, handle: BufferHandle, holder: Option<GpuIndex>) -> Self {
        Self {
            region,
            buffers: vec![DriverBuffer::new(handle)],
            part: None,
            is_userptr: false,
            identity: None,
            holder,
            gtt_offset: None,
        }
    }

    /// `part` lies at `region`'s addresses.
    pub(super) fn of_part(
        region: Region,
        part: impl PartialMapping + 'static,
        holder: Option<GpuIndex>,
    ) -> Self {
        Self {
            region,
            buffers: Vec::new(),
            part: Some(Box::new(part)),
            is_userptr: false,
            identity: None,
            holder,
            gtt_offset: None,
        }
    }

    /// Whether the driver's buffer has more pages than this maps.
    pub(super) fn is_part(&self) -> bool {
        self.part.is_some()
    }

    /// Where one of its addresses lies in the dmabuf.
    pub(super) fn offset_of(&self, address: u64) -> u64 {
        address - self.address() + self.part.as_ref().map_or(0, |part| part.offset())
    }

    /// Whether a forked child would see what is put in it next.
    #[inline]
    pub(super) fn is_read_by_child(&self) -> bool {
        self.region.is_read_by_child()
    }

    /// Says whether it holds no allocation, which a fork then need not copy.
    #[inline]
    pub(super) fn set_idle(&self, is_idle: bool) {
        self.region.set_idle(is_idle);
    }

    /// Ends it without asking the driver to free it, for a buffer that the driver keeps (E1).
    pub(crate) fn leave_to_driver(mut self) {
        if !self.kfd().is_inherited() && self.unmap().is_ok() {
            self.buffers.clear();
        }
    }

    fn kfd(&self) -> &DriverFile {
        &self.region.connection().kfd
    }

    /// A new dmabuf of the driver's whole buffer (I2).
    pub(crate) fn export(&self) -> Result<OwnedFd> {
        if self.is_userptr {
            return Err(Error::invalid(
                "the driver cannot share what lies in ordinary host memory",
            ));
        }
        let connection = self.region.connection();
        self.identity.iter().try_for_each(|it| it.check(connection, self.handle()))?;
        match &self.part {
            Some(part) => part.export(),
            None => export_dmabuf(connection, self.handle()),
        }
    }

    /// A new object from `create`, which the driver cannot lose track of before it is shared (I2).
    pub(crate) fn exportable(create: impl Fn() -> Result<Self>) -> Result<Self> {
        identity::exportable(create, |object| {
            let identity = object.identity.as_ref().filter(|_| !object.is_userptr);
            identity.is_some_and(|it| it.is_lost(object.region.connection(), object.handle()))
        })
    }

    pub(crate) fn address(&self) -> u64 {
        self.region.address()
    }

    pub fn bytes(&self) -> usize {
        self.region.length()
    }

    pub(crate) fn handle(&self) -> BufferHandle {
        self.buffers[0].handle
    }

    #[inline]
    pub fn is_mapped_on(&self, gpu: &Adapter) -> bool {
        match self.buffers.last() {
            Some(buffer) => buffer.is_mapped_on(gpu),
            None => self.part.as_ref().is_some_and(|part| part.is_mapped_on(gpu)),
        }
    }

    /// Whether a GPU can map it. Trying is no way to find out: the kernel logs an error, or lets an
    /// APU through and moves the memory out of VRAM for it (M13).
    pub(crate) fn is_within_reach_of(&self, gpu: &Adapter) -> Result<bool> {
        self.holder.map_or(Ok(true), |index| gpu.reaches(&self.region.connection().gpus[index]))
    }

    /// As [`Self::map`], for a new object.
    pub(crate) fn mapped<'a>(self, gpus: impl IntoIterator<Item = &'a Adapter>) -> Result<Self> {
        self.map(gpus).map(|()| self)
    }

    /// Lets more GPUs reach the whole object (M12).
    pub fn map<'a>(&self, gpus: impl IntoIterator<Item = &'a Adapter>) -> Result<()> {
        let mut ids = Vec::new();
        for gpu in gpus.into_iter().filter(|gpu| !self.is_mapped_on(gpu)) {
            if !self.is_within_reach_of(gpu)? {
                let message = format!("{gpu} has no link to the memory at {:#x}", self.address());
                return Err(Error::new(ErrorKind::System, message));
            }
            match &self.part {
                Some(part) => part.map(gpu)?,
                None => ids.push(gpu.gpu_id()),
            }
        }
        ids.sort_unstable();
        ids.dedup();
        self.buffers.iter().try_for_each(|buffer| buffer.map(self.kfd(), &ids))
    }

    /// Takes it from every GPU.
    pub(super) fn unmap(&self) -> Result<()> {
        self.part.iter().try_for_each(|part| part.close())?;
        self.buffers.iter().try_for_each(|buffer| buffer.unmap(self.kfd()))
    }
}

impl Drop for BufferObject {
    fn drop(&mut self) {
        let kfd = self.kfd();
        // A forked child may own one, and must not wait for a lock that its parent held.
        if kfd.is_inherited() {
            return;
        }
        let free = |it: &DriverBuffer| {
            // SAFETY: no GPU reaches the object any more, and a CPU mapping keeps its own reference.

            unsafe { kfd.call(&mut FreeMemory { handle: it.handle.0 }) }.is_ok()
        };
        let unmapped = self.unmap().is_ok();
        let freed = unmapped && self.buffers.iter().all(free);
        if self.is_userptr && freed {
            self.region.connection().userptr_bytes.fetch_sub(self.bytes() as u64, Relaxed);
        }
        // Unmapping the pages of a live userptr would stall every queue (M8).
        if !unmapped || (self.is_userptr && !freed) {
            self.region.abandon();
            std::mem::forget(self.part.take());
        }
    }
}
