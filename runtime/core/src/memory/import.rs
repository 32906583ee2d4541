//! Maps other processes' and other drivers' buffers. Any thread may call anything here.

use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use super::allocator::{Allocation, Memory};
use super::dmabuf::Dmabuf;
use super::entry::Placement;
use super::object::BufferObject;
use super::offer::{COHERENCES, IpcHandle, Subject};
use super::pool::{Location, Pool, Usage};
use super::sizes::{GRANULE, LARGEST_PIECE};
use crate::driver::{Adapter, Region};
use crate::error::{Error, Result};
use crate::machine::Coherence;
use crate::memory::vmem::{Accessor, Flushes, Part, Physical};
use crate::sync::{Mutex, rank};

/// A graphics driver's images need this.
const IMPORT_ALIGNMENT: usize = 256 << 10;

/// The part of a dmabuf that is wanted, and who is to use it.
pub struct ImportRequest<'a> {
    pub offset: usize,
    pub bytes: usize,
    pub coherence: Coherence,
    /// The GPUs that must reach it. With none, each visible one that can.
    pub users: &'a [&'a Adapter],
    pub for_cpu: bool,
}

pub struct Importer {
    pub(super) memory: Arc<Memory>,
    /// For the attachments that are parts of buffers.
    flushes: Arc<Mutex<Flushes, { rank::FLUSHES }>>,
}

impl Importer {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self { memory, flushes: Arc::default() }
    }

    /// `pages` of a dmabuf, and none of its others. No GPU has them mapped yet.
    fn map_part(
        &self,
        dmabuf: &Dmabuf,
        pages: Range<usize>,
        usage: Usage,
        for_cpu: bool,
    ) -> Result<BufferObject> {
        let region = Region::reserve_in(usage.zone(), &self.memory.connection, pages.len(), 0, 0)?;
        let memory = Physical::import(&self.memory.connection, dmabuf, usage)?;
        // SAFETY: the object keeps the region until the part is closed, and maps nothing itself.
        let inner = unsafe { region.part(0, pages.len()) };
        let part = Part::new(inner, memory, pages.start as u64, self.flushes.clone());
        if for_cpu {
            part.allow(Accessor::Cpu)?;
        }
        Ok(BufferObject::of_part(region, part, dmabuf.is_vram.then_some(dmabuf.owner)))
    }

    /// Maps the whole of a dmabuf, and enters a part of it in the table.
    pub fn import(&self, dmabuf: &Dmabuf, wanted: &ImportRequest<'_>) -> Result<Allocation> {
        self.import_pages(dmabuf, wanted, false)
    }

    /// As [`Self::import`]. If it is to be `alone`, only the part's pages are mapped.
    fn import_pages(
        &self,
        dmabuf: &Dmabuf,
        wanted: &ImportRequest<'_>,
        alone: bool,
    ) -> Result<Allocation> {
        let ImportRequest { offset, bytes, coherence, users, for_cpu } = *wanted;
        if offset.checked_add(bytes).is_none_or(|end| end > dmabuf.bytes) {
            let held = dmabuf.bytes;
            return Err(Error::invalid(format!("{bytes} bytes do not fit in a buffer of {held}")));
        }
        let usage = Usage::code(coherence);
        let pages = offset - offset % GRANULE..(offset + bytes).next_multiple_of(GRANULE);
        let (object, first) = if alone && pages.len() < dmabuf.bytes {
            (self.map_part(dmabuf, pages.clone(), usage, for_cpu)?, pages.start)
        } else {
            let (zone, connection) = (usage.zone(), &self.memory.connection);
            let region = Region::reserve_in(zone, connection, dmabuf.bytes, IMPORT_ALIGNMENT, 0)?;
            (dmabuf.map_into(region, for_cpu)?, 0)
        };
        let owner = &self.memory.connection.gpus[dmabuf.owner];
        let out_of_reach =
            |user: &str| Error::invalid(format!("{user} reach the memory of {owner}"));
        for gpu in self.memory.host_users() {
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
        let home =
            [owner].into_iter().chain(self.memory.host_users()).find(|it| object.is_mapped_on(it));
        let location = Location::Gpu(home.ok_or_else(|| out_of_reach("no visible GPU can"))?.index);
        let address = object.address() + (offset - first) as u64;
        Ok(self
            .memory
            .enter(Arc::new(object), Placement { address, bytes, pool: Pool { location, usage } }))
    }

    /// Maps another process's allocation of `bytes`, which may be rounded up to whole granules.
    pub fn attach(
        &self,
        handle: &IpcHandle,
        bytes: usize,
        users: &[&Adapter],
    ) -> Result<Allocation> {
        let (answer, fd) = handle.ask(Subject::Memory)?;
        let (offset, shared) = (answer.offset as usize, answer.bytes as usize);
        if bytes.div_ceil(GRANULE) != shared.div_ceil(GRANULE) {
            return Err(Error::invalid(format!("the allocation has {shared} bytes, not {bytes}")));
        }
        let coherence = *COHERENCES.get(answer.coherence as usize).unwrap_or(&Coherence::Uncached);
        // SAFETY: `fd` stays open until this returns.
        let dmabuf = unsafe { Dmabuf::describe(&self.memory.connection, fd.as_raw_fd()) }?;
        // As for the owner's allocation. The driver's PUBLIC flag does not tell (I2).
        let for_cpu = self.memory.connection.gpus[dmabuf.owner].node.has_large_bar();
        let wanted = ImportRequest { offset, bytes, coherence, users, for_cpu };
        // A larger allocation shares its buffer with no other.
        let alone = shared <= LARGEST_PIECE && self.memory.maps_pieces_alone();
        self.import_pages(&dmabuf, &wanted, alone)
    }
}
