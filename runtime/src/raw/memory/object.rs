//! The driver's buffer objects (section M). Any thread may call anything here.

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kfd_sys::kfd::{AllocMemory, FreeMemory, alloc_flag};

use super::handle::Handle;
use super::vmem::{Part, User};
use crate::raw::process::{Device, Gpu, HUGE_PAGE, Process, Region, Zone, page_size};
use crate::{Error, ErrorKind, Result};

/// The driver fails on one of 512 GiB (M10).
const LONGEST_USERPTR: u64 = (512 << 30) - HUGE_PAGE as u64;

/// How the GPU caches a buffer (M3).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coherence {
    /// Others see writes after a release and an acquire, at the ends of dispatches.
    Coarse,
    /// Others see writes and atomics while a kernel runs.
    Fine,
    /// As `Fine`, with atomics that are coherent across the whole system.
    ExtendedFine,
    /// Never cached. It serves kernel arguments, signals and rings (M4).
    Uncached,
}

/// What a buffer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub coherence: Coherence,
    /// Whether the GPU fetches instructions or packets from it (M2).
    pub executable: bool,
    /// Whether VRAM must be one physical range, for a device that cannot gather.
    pub contiguous: bool,
    /// The NUMA node that host memory should come from, on a machine that has several.
    pub numa_node: Option<u32>,
}

impl Usage {
    /// Data that both sides change at any time.
    pub const CONTROL: Self = Self::data(Coherence::Uncached);
    /// Rings and command buffers.
    pub const COMMANDS: Self = Self::code(Coherence::Uncached);

    pub const fn data(coherence: Coherence) -> Self {
        Self { coherence, executable: false, contiguous: false, numa_node: None }
    }

    pub const fn code(coherence: Coherence) -> Self {
        Self { executable: true, ..Self::data(coherence) }
    }

    /// Where its addresses belong (V4).
    pub fn zone(self) -> Zone {
        if self.coherence == Coherence::Coarse { Zone::Cached } else { Zone::Coherent }
    }

    /// The flags for VRAM, which the CPU can map if it is `public`.
    pub(super) fn vram_flags(self, public: bool) -> u32 {
        let visibility = if public { alloc_flag::PUBLIC } else { 0 };
        alloc_flag::VRAM | alloc_flag::NO_SUBSTITUTE | visibility | self.flags()
    }

    fn flags(self) -> u32 {
        let coherence = match self.coherence {
            Coherence::Coarse => 0,
            Coherence::Fine => alloc_flag::COHERENT,
            Coherence::ExtendedFine => alloc_flag::COHERENT | alloc_flag::EXT_COHERENT,
            Coherence::Uncached => alloc_flag::COHERENT | alloc_flag::UNCACHED,
        };
        let executable = if self.executable { alloc_flag::EXECUTABLE } else { 0 };
        let contiguous = if self.contiguous { alloc_flag::CONTIGUOUS } else { 0 };
        alloc_flag::WRITABLE | coherence | executable | contiguous
    }
}

/// One buffer object, at the same address for the CPU and the GPUs. A new one is mapped on no GPU.
///
/// Dropping it takes it from the GPUs, which must be done with it: on older chips a late access
/// does not fault (M12). If the driver refuses, the memory stays reserved for good.
pub struct BufferObject {
    region: Region,
    /// One, but for a userptr that is longer than [`LONGEST_USERPTR`]. They are mapped in order.
    handles: Vec<Handle>,
    /// In the place of handles, if it is only some pages of the driver's buffer.
    part: Option<Box<Part>>,
    is_userptr: bool,
    /// The index of the GPU that holds it, if only those with a link to that one reach it (M13).
    holder: Option<usize>,
}

impl BufferObject {
    /// Zeroed host memory, mapped for the CPU. It is a userptr, which escapes the cap on GTT (M10).
    /// A forked child can read it if it is `inherited`.
    pub fn host(mut region: Region, usage: Usage, inherited: bool) -> Result<Self> {
        region.map_anonymous(inherited)?;
        super::numa::prefer(&region, usage.numa_node);
        let (process, pages) = (region.process().clone(), region.address());
        Ok(Self::new(region, &process.gpus[0], alloc_flag::USERPTR | usage.flags(), pages)?.0)
    }

    /// Host memory for the runtime's own use on one GPU, mapped there.
    pub fn host_for(process: &Arc<Process>, gpu: &Gpu, bytes: usize, usage: Usage) -> Result<Self> {
        let usage = usage.near(process, gpu);
        Self::host(Region::reserve(process, bytes, 0)?, usage, false)?.mapped([gpu])
    }

    /// An AQL ring that one GPU sees twice in a row. The CPU uses only the first copy (Q16).
    pub fn doubled_ring(process: &Arc<Process>, gpu: &Gpu, bytes: usize) -> Result<Self> {
        let mut region = Region::reserve(process, 2 * bytes, 0)?;
        region.map_anonymous(false)?;
        super::numa::prefer(&region, Usage::COMMANDS.near(process, gpu).numa_node);
        let flags = alloc_flag::USERPTR | alloc_flag::AQL_QUEUE_MEM | Usage::COMMANDS.flags();
        let pages = region.address();
        Self::new(region, gpu, flags, pages)?.0.mapped([gpu])
    }

    /// Gives the GPUs a second address, `region`'s, for the caller's pages at `pages` (M7).
    ///
    /// # Safety
    ///
    /// `pages` is page-aligned, and the GPU may read and write there until this is dropped.
    pub unsafe fn borrowed(region: Region, pages: u64, usage: Usage) -> Result<Self> {
        let process = region.process().clone();
        Ok(Self::new(region, &process.gpus[0], alloc_flag::USERPTR | usage.flags(), pages)?.0)
    }

    /// Unswappable host memory that belongs to `owner`, mapped for the CPU. It is not cleared.
    pub fn gtt(region: Region, owner: &Gpu, usage: Usage) -> Result<Self> {
        let (mut object, offset) = Self::new(region, owner, alloc_flag::GTT | usage.flags(), 0)?;
        object.region.map_device(&owner.render, offset)?;
        Ok(object)
    }

    /// VRAM, mapped for the CPU if it is `public`, which needs a large BAR (M5). It is not cleared.
    pub fn vram(region: Region, owner: &Gpu, usage: Usage, public: bool) -> Result<Self> {
        let (mut object, offset) = Self::new(region, owner, usage.vram_flags(public), 0)?;
        if public {
            object.region.map_device(&owner.render, offset)?;
        }
        Ok(object)
    }

    /// As [`Self::vram`], but an APU whose VRAM has run out goes on with system memory (M14).
    pub fn local(
        reserve: impl Fn() -> Result<Region>,
        owner: &Gpu,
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
    pub fn vram_for(process: &Arc<Process>, gpu: &Gpu, bytes: usize, usage: Usage) -> Result<Self> {
        Self::vram_in(usage.zone(), process, gpu, bytes, usage)
    }

    /// As [`Self::vram_for`], in a zone.
    pub fn vram_in(
        zone: Zone,
        process: &Arc<Process>,
        gpu: &Gpu,
        bytes: usize,
        usage: Usage,
    ) -> Result<Self> {
        let reserve = || Region::reserve_in(zone, process, bytes, 0, 0);
        Self::local(reserve, gpu, usage, false)?.mapped([gpu])
    }

    /// The process's doorbells on a GPU, mapped for the CPU from `offset`, and for the GPU (D1, D6).
    pub fn doorbells(region: Region, gpu: &Gpu, offset: u64) -> Result<Self> {
        let process = region.process().clone();
        let flags = alloc_flag::DOORBELL | Usage::data(Coherence::Fine).flags();
        let (mut object, _) = Self::new(region, gpu, flags, 0)?;
        object.region.map_device(&process.kfd, offset)?;
        object.mapped([gpu])
    }

    /// The page of registers that flush the CPU's writes to VRAM. A GPU may lack it (D8).
    pub fn hdp_registers(process: &Arc<Process>, gpu: &Gpu) -> Result<Self> {
        let flags = alloc_flag::MMIO_REMAP | Usage::data(Coherence::Fine).flags();
        let (mut object, offset) =
            Self::new(Region::reserve(process, page_size(), 0)?, gpu, flags, 0)?;
        object.region.map_device(&process.kfd, offset)?;
        object.mapped([gpu])
    }

    fn new(region: Region, owner: &Gpu, flags: u32, pages: u64) -> Result<(Self, u64)> {
        let (is_userptr, bytes) = (flags & alloc_flag::USERPTR != 0, region.length() as u64);
        if is_userptr {
            region.process().userptr_bytes.fetch_add(bytes, Relaxed);
        }
        // An APU's VRAM may be system memory, which any GPU reaches (M14).
        let vram = if owner.chip.is_apu { 0 } else { alloc_flag::VRAM };
        let is_local = flags & (vram | alloc_flag::DOORBELL | alloc_flag::MMIO_REMAP) != 0;
        let holder = is_local.then_some(owner.index);
        let mut object = Self { region, handles: Vec::new(), part: None, is_userptr, holder };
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
            object.handles.push(Handle::new(request.handle));
            offset += size;
            if offset == bytes {
                return Ok((object, request.mmap_offset));
            }
        }
    }

    /// Takes over the handle of a dmabuf that was imported at `region`.
    pub(super) fn imported(region: Region, handle: u64, holder: Option<usize>) -> Self {
        Self { region, handles: vec![Handle::new(handle)], part: None, is_userptr: false, holder }
    }

    /// `part` lies at `region`'s addresses.
    pub(super) fn of_part(region: Region, part: Part, holder: Option<usize>) -> Self {
        Self { region, handles: Vec::new(), part: Some(Box::new(part)), is_userptr: false, holder }
    }

    /// Whether the driver's buffer has more pages than this maps.
    pub(super) fn is_part(&self) -> bool {
        self.part.is_some()
    }

    /// Where one of its addresses lies in the dmabuf.
    pub(super) fn offset_of(&self, address: u64) -> u64 {
        address - self.address() + self.part.as_ref().map_or(0, |part| part.offset)
    }

    /// Whether a forked child would see what is put in it next.
    #[inline]
    pub(super) fn is_read_by_child(&self) -> bool {
        self.region.is_read_by_child()
    }

    /// Ends it without asking the driver to free it, for a buffer that the driver keeps (E1).
    pub fn leave_to_driver(mut self) {
        if !self.kfd().is_inherited() && self.unmap().is_ok() {
            self.handles.clear();
        }
    }

    fn kfd(&self) -> &Device {
        &self.region.process().kfd
    }

    /// A new dmabuf of the driver's whole buffer (I2).
    pub fn export(&self) -> Result<OwnedFd> {
        if self.is_userptr {
            return Err(Error::invalid(
                "the driver cannot share what lies in ordinary host memory",
            ));
        }
        match &self.part {
            Some(part) => part.memory.export(),
            None => super::dmabuf::export(self.region.process(), self.handle()),
        }
    }

    pub fn address(&self) -> u64 {
        self.region.address()
    }

    pub fn bytes(&self) -> usize {
        self.region.length()
    }

    pub fn handle(&self) -> u64 {
        self.handles[0].id
    }

    #[inline]
    pub fn is_mapped_on(&self, gpu: &Gpu) -> bool {
        match self.handles.last() {
            Some(handle) => handle.is_mapped_on(gpu),
            None => self.part.as_ref().is_some_and(|part| part.is_mapped_on(gpu)),
        }
    }

    /// Whether a GPU can map it. Trying is no way to find out: the kernel logs an error, or lets an
    /// APU through and moves the memory out of VRAM for it (M13).
    pub fn is_within_reach_of(&self, gpu: &Gpu) -> Result<bool> {
        self.holder.map_or(Ok(true), |index| gpu.reaches(&self.region.process().gpus[index]))
    }

    /// As [`Self::map`], for a new object.
    pub fn mapped<'a>(self, gpus: impl IntoIterator<Item = &'a Gpu>) -> Result<Self> {
        self.map(gpus).map(|()| self)
    }

    /// Lets more GPUs reach the whole object (M12).
    pub fn map<'a>(&self, gpus: impl IntoIterator<Item = &'a Gpu>) -> Result<()> {
        let mut ids = Vec::new();
        for gpu in gpus.into_iter().filter(|gpu| !self.is_mapped_on(gpu)) {
            if !self.is_within_reach_of(gpu)? {
                let message = format!("{gpu} has no link to the memory at {:#x}", self.address());
                return Err(Error::new(ErrorKind::System, message));
            }
            match &self.part {
                Some(part) => part.open_to(User::Gpu(gpu.index))?,
                None => ids.push(gpu.gpu_id()),
            }
        }
        ids.sort_unstable();
        ids.dedup();
        self.handles.iter().try_for_each(|handle| handle.map(self.kfd(), &ids))
    }

    /// Takes it from every GPU.
    pub(super) fn unmap(&self) -> Result<()> {
        self.part.iter().try_for_each(|part| part.close())?;
        self.handles.iter().try_for_each(|handle| handle.unmap(self.kfd()))
    }
}

impl Drop for BufferObject {
    fn drop(&mut self) {
        let kfd = self.kfd();
        if kfd.is_inherited() {
            return;
        }
        // SAFETY: no GPU reaches the object any more, and a CPU mapping keeps its own reference.
        let free = |it: &Handle| unsafe { kfd.call(&mut FreeMemory { handle: it.id }) }.is_ok();
        let unmapped = self.unmap().is_ok();
        let freed = unmapped && self.handles.iter().all(free);
        if self.is_userptr && freed {
            self.region.process().userptr_bytes.fetch_sub(self.bytes() as u64, Relaxed);
        }
        // Unmapping the pages of a live userptr would stall every queue (M8).
        if !unmapped || (self.is_userptr && !freed) {
            self.region.abandon();
            std::mem::forget(self.part.take());
        }
    }
}
