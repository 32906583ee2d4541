//! Copies and fills of memory that is known only by its address: VRAM, host pools, locked ranges
//! and ordinary pageable memory.

mod place;
mod staging;

pub use place::{Place, Reach};
pub use staging::Stage;

use super::Runtime;
use super::builtins::Transfer;
use super::copy::Route;
use super::memory::vmem::{Physical, User};
use super::memory::{Coherence, Location, svm};
use super::process::Gpu;
use crate::{Error, Result};

/// From this size it is cheaper to lock pageable memory than to stage it.
const WORTH_LOCKING: u64 = 1 << 20;

/// A copy that one GPU can make by itself.
pub struct Direct<'a> {
    pub gpu: &'a Gpu,
    pub to: u64,
    pub from: u64,
}

/// Bytes that start as [`Place::Pageable`], until [`Runtime::locate_all`] knows better. The place is
/// changed where it lies, since moving a new one stalls the processor.
pub struct Extent<'a> {
    pub place: &'a mut Place,
    pub bytes: u64,
    pub write: bool,
}

impl Runtime {
    /// Finds out what a range is. It fails if the range runs out of an allocation.
    pub fn place(&self, address: u64, bytes: u64) -> Result<Place> {
        self.locate(address, bytes, false)
    }

    /// As [`Self::place`], for a range that is to be written.
    pub fn destination(&self, address: u64, bytes: u64) -> Result<Place> {
        self.locate(address, bytes, true)
    }

    /// Fails unless there is a link over which `user` reaches the memory. The driver would accept
    /// such a mapping, and then keep moving the memory between VRAM and the host (I3).
    pub fn check_reach(&self, user: User, memory: &Physical) -> Result<()> {
        let (gpus, owner) = (&self.process().gpus, &self.process().gpus[memory.gpu]);
        let refuse = |user| Error::invalid(format!("{user} cannot reach the memory of {owner}"));
        match user {
            User::Cpu if !owner.node.has_large_bar() => Err(refuse("the CPU".to_owned())),
            User::Gpu(index) if !gpus[index].reaches(owner)? => {
                Err(refuse(gpus[index].to_string()))
            }
            _ => Ok(()),
        }
    }

    fn locate(&self, address: u64, bytes: u64, write: bool) -> Result<Place> {
        let mut place = Place::Pageable { address };
        self.locate_all([Extent { place: &mut place, bytes, write }]).map(|()| place)
    }

    /// Finds out what each range is, with one look at the table of allocations.
    #[inline(always)]
    pub fn locate_all<const N: usize>(&self, mut ranges: [Extent<'_>; N]) -> Result<()> {
        let mut table = self.memory().table();
        for Extent { place, bytes, .. } in &mut ranges {
            if let Place::Pageable { address } = **place
                && let Some(entry) = table.entry(address)
                && entry.record.covers(address, *bytes)
            {
                match entry.record.pool.location {
                    Location::Host => **place = Place::Host { address, gpu_address: address },
                    Location::Gpu(gpu) => {
                        let reach = Reach::Object(entry.object.clone());
                        **place = Place::Vram { address, gpu, reach };
                    }
                }
            }
        }
        drop(table);
        for Extent { place, bytes, write } in ranges {
            if let Place::Pageable { address } = *place {
                *place = self.locate_elsewhere(address, bytes, write)?;
            }
        }
        Ok(())
    }

    /// For a range that lies in no one allocation.
    #[inline(never)]
    fn locate_elsewhere(&self, address: u64, bytes: u64, write: bool) -> Result<Place> {
        if let Some(record) = self.memory().with_entry(address, |entry| entry.record) {
            return Err(Error::invalid(format!(
                "{bytes} bytes at {address:#x} run past the allocation of {} bytes at {:#x}",
                record.bytes, record.address
            )));
        }
        if let Some(users) = self.context().virtual_memory.users(address, bytes, write) {
            return match users.first() {
                Some(&User::Gpu(gpu)) => {
                    Ok(Place::Vram { address, gpu, reach: Reach::Virtual(users.into()) })
                }
                Some(User::Cpu) => Ok(Place::Pageable { address }),
                None => Err(Error::invalid(format!(
                    "no agent may {} all of the {bytes} reserved bytes at {address:#x}",
                    if write { "write" } else { "read" }
                ))),
            };
        }
        let locked = self.memory().with_lock(address, bytes, |lock, offset| Place::Host {
            address: lock.host + offset,
            gpu_address: lock.gpu_address + offset,
        });
        match address.checked_add(bytes) {
            Some(_) => Ok(locked.unwrap_or(Place::Pageable { address })),
            None => Err(Error::invalid(format!("there are no {bytes} bytes at {address:#x}"))),
        }
    }

    /// The first GPU that reaches both ends, of `preferred` and the ends' owners.
    #[inline(always)]
    pub fn direct(&self, to: &Place, from: &Place, preferred: Option<usize>) -> Option<Direct<'_>> {
        [preferred, from.owner(), to.owner()].into_iter().flatten().find_map(|index| {
            let gpu = &self.process().gpus[index];
            Some(Direct { gpu, to: to.address_on(gpu)?, from: from.address_on(gpu)? })
        })
    }

    /// Makes pageable memory a place that a GPU reaches, if the program has opened it to that GPU as shared virtual
    /// memory. Its pages may be in VRAM, from where the CPU's copying would take them.
    ///
    /// # Safety
    ///
    /// The GPU may read the range, or `write` it.
    #[inline(always)]
    pub unsafe fn share_with(&self, gpu: usize, place: &mut Place, bytes: u64, write: bool) {
        if let Place::Pageable { address } = *place
            && let Ok(pages) = svm::pages(address, bytes)
            // SAFETY: the caller's promise.
            && unsafe { self.process().confirm_svm_access(&self.process().gpus[gpu], pages, write) }
        {
            *place = Place::Shared { address, gpu };
        }
    }

    /// The engine of `gpu` that suits a copy, or the `wanted` one if that is allowed.
    #[inline(always)]
    pub fn route(
        &self,
        gpu: &Gpu,
        to: &Place,
        from: &Place,
        wanted: Option<Route>,
    ) -> Result<Route> {
        let peer = [to.owner(), from.owner()].into_iter().flatten().find(|&it| it != gpu.index);
        Ok(match (to.owner(), from.owner(), peer, wanted) {
            (Some(_), Some(_), Some(_), _) if !self.context().config.use_peer_sdma => Route::Shader,
            (Some(_), None, None, Some(wanted)) => wanted,
            (.., Some(wanted)) => self.engines(gpu).not_uploading(wanted),
            (_, _, Some(peer), _) => self.engines(gpu).route_to(&self.process().gpus[peer])?,
            (Some(_), Some(_), ..) => Route::Shader,
            (Some(_), None, ..) => Route::ToDevice,
            (None, ..) => Route::ToHost,
        })
    }

    /// Copies, and waits. It uses no copy engine, whose queue may be waiting for the caller.
    ///
    /// # Safety
    ///
    /// Both ranges are valid for this long, and nothing else uses the destination.
    pub unsafe fn copy(&self, to: &Place, from: &Place, bytes: u64) -> Result<()> {
        if let (Some(to), Some(from)) = (to.cpu_address(), from.cpu_address()) {
            // SAFETY: the caller's promise.
            unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes as usize) };
            return Ok(());
        }
        if let Some(Direct { gpu, to, from }) = self.direct(to, from, None) {
            // SAFETY: the caller's promise, and the GPU reaches both.
            return unsafe {
                self.engines(gpu).run(Route::Shader, Transfer::Copy { to, from, bytes })
            };
        }
        // Locking fails for read-only memory, and staging then serves.
        if let (Place::Pageable { address }, _) | (_, Place::Pageable { address }) = (to, from)
            && bytes >= WORTH_LOCKING
            && self.process().has_plain_attributes(*address, bytes)
            // SAFETY: the caller's promise.
            && let Ok(lock) = unsafe { self.memory().expose(*address, bytes as usize, Coherence::Fine) }
        {
            let locked = Place::Host { address: *address, gpu_address: lock.gpu_address };
            let (to, from) = if to.owner().is_some() { (to, &locked) } else { (&locked, from) };
            // SAFETY: the caller's promise.
            return unsafe { self.copy(to, from, bytes) };
        }
        let stage = self.own_stage(to, from, bytes)?;
        // SAFETY: the caller's promise.
        unsafe { self.copy_staged(&stage, to, from, bytes) }
    }

    /// Writes `count` copies of `value`, and waits.
    ///
    /// # Safety
    ///
    /// The range is valid and aligned, and nothing else uses it.
    pub unsafe fn fill(&self, place: &Place, value: u32, count: usize) -> Result<()> {
        match *place {
            Place::Vram { address, gpu, .. } => {
                let pattern = zerocopy::transmute!([value; 4]);
                let fill = Transfer::Fill { to: address, pattern, bytes: count as u64 * 4 };
                // SAFETY: the caller's promise.
                unsafe { self.engines(&self.process().gpus[gpu]).run(Route::Shader, fill) }
            }
            Place::Host { address, .. }
            | Place::Shared { address, .. }
            | Place::Pageable { address } => {
                // SAFETY: the caller's promise.
                unsafe { std::slice::from_raw_parts_mut(address as *mut u32, count) }.fill(value);
                Ok(())
            }
        }
    }
}
