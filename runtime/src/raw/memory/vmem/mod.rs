//! Virtual memory: addresses and memory that are made apart, and then joined (I3).
//!
//! Any thread may call anything here. One lock covers it all, also across driver calls: the kernel
//! does not count its handles, so opening and closing them must not interleave.

mod flush;
mod gem;
mod mapping;
mod physical;

pub use mapping::{Access, User};
pub use physical::Physical;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use self::mapping::{Mapping, PageTables};
use crate::raw::process::{Process, Region, page_size};
use crate::raw::sync::lock;
use crate::{Error, ErrorKind, Result};

/// The client's words for the memory in a mapping.
pub type Label = [u64; 2];

pub struct VirtualMemory {
    process: Arc<Process>,
    state: Mutex<State>,
    /// Spares the lock where the feature is never used.
    is_used: AtomicBool,
}

#[derive(Default)]
struct State {
    reservations: BTreeMap<u64, Region>,
    mappings: BTreeMap<u64, Mapping<Label>>,
    tables: PageTables,
}

/// What lies at a reserved address.
pub struct Span {
    /// The mapping's range if there is one, and otherwise the reservation's.
    pub address: u64,
    pub bytes: usize,
    pub memory: Option<(Arc<Physical>, Label)>,
}

fn unmapped(address: u64) -> Error {
    Error::new(ErrorKind::NotFound, format!("no mapping starts at {address:#x}"))
}

/// Makes a call that gives something back. A passing failure must not lose that for good.
fn twice(mut call: impl FnMut() -> Result<()>) -> Result<()> {
    call().or_else(|first| call().or(Err(first)))
}

fn check_pages(what: &str, value: u64) -> Result<()> {
    match value.is_multiple_of(page_size() as u64) {
        true => Ok(()),
        false => Err(Error::invalid(format!("the {what} {value:#x} is not whole pages"))),
    }
}

impl State {
    fn reservation(&self, address: u64) -> Option<&Region> {
        let (start, region) = self.reservations.range(..=address).next_back()?;
        (address - start < region.length() as u64).then_some(region)
    }

    fn holding(&self, address: u64, bytes: usize) -> Result<&Region> {
        let fits = |it: &&Region| bytes <= it.length() - (address - it.address()) as usize;
        self.reservation(address).filter(fits).ok_or_else(|| {
            Error::invalid(format!("no one reservation holds the {bytes} bytes at {address:#x}"))
        })
    }

    fn mapping(&self, address: u64) -> Option<&Mapping<Label>> {
        Some(self.mappings.range(..=address).next_back()?.1).filter(|it| address < it.end())
    }

    /// The mapping at `address`, and those that follow it without a gap.
    fn run(&self, address: u64) -> impl Iterator<Item = &Mapping<Label>> {
        std::iter::successors(self.mapping(address), |it| self.mappings.get(&it.end()))
    }

    /// The addresses of the whole mappings that make up a range.
    fn tiling(&self, address: u64, bytes: usize) -> Result<Vec<u64>> {
        let (mut starts, mut next, end) =
            (Vec::new(), address, address.saturating_add(bytes as u64));
        while next < end {
            starts.push(next);
            next = self.mappings.get(&next).ok_or_else(|| unmapped(next))?.end();
        }
        match next == end {
            true => Ok(starts),
            false => Err(Error::invalid(format!("{end:#x} is in the middle of a mapping"))),
        }
    }

    fn set_access(&mut self, starts: &[u64], grants: &[(User, Access)]) -> Result<()> {
        for start in starts {
            let mapping = self.mappings.get_mut(start).ok_or_else(|| unmapped(*start))?;
            for &(user, access) in grants {
                mapping.set_access(&mut self.tables, user, access)?;
            }
        }
        Ok(())
    }
}

impl VirtualMemory {
    pub fn new(process: Arc<Process>) -> Self {
        Self { process, state: Mutex::default(), is_used: AtomicBool::new(false) }
    }

    /// Reserves at `wanted` if that is free and aligned, and otherwise anywhere.
    pub fn reserve(&self, bytes: usize, wanted: u64, alignment: usize) -> Result<u64> {
        self.process.check_virtual_memory()?;
        check_pages("size", bytes as u64)?;
        if alignment != 0 && !alignment.is_power_of_two() {
            return Err(Error::invalid(format!("the alignment {alignment} is no power of two")));
        }
        let suits = wanted != 0 && wanted.is_multiple_of(alignment.max(page_size()) as u64);
        let there = suits.then(|| Region::reserve_at(&self.process, wanted, bytes)).flatten();
        let region = there.map_or_else(|| Region::reserve(&self.process, bytes, alignment), Ok)?;
        let address = region.address();
        // Relaxed: whoever is given the address is given it after this.
        self.is_used.store(true, Ordering::Relaxed);
        lock(&self.state).reservations.insert(address, region);
        Ok(address)
    }

    /// Returns false, and frees nothing, while something is mapped in it.
    pub fn unreserve(&self, address: u64, bytes: usize) -> Result<bool> {
        let mut state = lock(&self.state);
        let unknown = || Error::new(ErrorKind::NotFound, format!("{address:#x} was not reserved"));
        let reserved = state.reservations.get(&address).ok_or_else(unknown)?.length();
        if reserved != bytes {
            return Err(Error::invalid(format!("{reserved} bytes were reserved, not {bytes}")));
        }
        let is_empty = state.mappings.range(address..address + bytes as u64).next().is_none();
        Ok(is_empty && state.reservations.remove(&address).is_some())
    }

    /// Puts the first `bytes` of `memory` at `address`. Nobody has access yet.
    pub fn map(
        &self,
        address: u64,
        bytes: usize,
        memory: Arc<Physical>,
        label: Label,
    ) -> Result<()> {
        check_pages("address", address).and(check_pages("size", bytes as u64))?;
        if bytes == 0 || bytes > memory.bytes {
            return Err(Error::invalid(format!("cannot map {bytes} of {} bytes", memory.bytes)));
        }
        let mut state = lock(&self.state);
        let reservation = state.holding(address, bytes)?;
        let last = state.mappings.range(..address + bytes as u64).next_back();
        if let Some((other, _)) = last.filter(|(_, other)| other.end() > address) {
            return Err(Error::invalid(format!("the range overlaps the mapping at {other:#x}")));
        }
        // SAFETY: no other mapping has these pages, and their reservation outlasts this one.
        let region = unsafe { reservation.part((address - reservation.address()) as usize, bytes) };
        state.mappings.insert(address, Mapping::new(region, memory, label));
        Ok(())
    }

    /// Ends one or more whole mappings. After a failure, those that are left can be unmapped again.
    pub fn unmap(&self, address: u64, bytes: usize) -> Result<()> {
        let state = &mut *lock(&self.state);
        let starts = state.tiling(address, bytes)?;
        let mut mappings = state.mappings.range_mut(address..address + bytes as u64);
        let closed = mappings.try_for_each(|(_, mapping)| mapping.close(&mut state.tables));
        // Until the flush a GPU may still reach the memory, which the mappings keep.
        closed.and(state.tables.flushes.run(&self.process))?;
        starts.iter().for_each(|start| drop(state.mappings.remove(start)));
        Ok(())
    }

    /// Changes one or more whole mappings, once `check` has passed each grant for their memory.
    pub fn set_access(
        &self,
        (address, bytes): (u64, usize),
        grants: &[(User, Access)],
        check: impl Fn(User, &Physical) -> Result<()>,
    ) -> Result<()> {
        let mut state = lock(&self.state);
        state.holding(address, bytes)?;
        let starts = state.tiling(address, bytes)?;
        for (_, mapping) in state.mappings.range(address..address + bytes as u64) {
            let mut given = grants.iter().filter(|(_, access)| *access != Access::None);
            given.try_for_each(|&(user, _)| check(user, &mapping.memory))?;
        }
        let changed = state.set_access(&starts, grants);
        changed.and(state.tables.flushes.run(&self.process))
    }

    /// The mapping that holds `address` and those that follow it in its reservation, as one range.
    pub fn mapped_from(&self, address: u64) -> Option<(u64, usize)> {
        let state = lock(&self.state);
        let (reservation, start) =
            (state.reservation(address)?, state.mapping(address)?.region.address());
        let limit = reservation.address() + reservation.length() as u64;
        let end = state.run(address).map(Mapping::end).take_while(|&end| end <= limit).last()?;
        Some((start, (end - start) as usize))
    }

    pub fn access(&self, address: u64, user: User) -> Option<Access> {
        lock(&self.state).mapping(address).map(|mapping| mapping.access(user))
    }

    pub fn find(&self, address: u64) -> Option<Span> {
        let state = self.is_used.load(Ordering::Relaxed).then(|| lock(&self.state))?;
        let mapping = state.mapping(address);
        let region = mapping.map(|it| &it.region).or_else(|| state.reservation(address))?;
        let memory = mapping.map(|it| (it.memory.clone(), it.label));
        Some(Span { address: region.address(), bytes: region.length(), memory })
    }

    /// Who may read all of a range, or `write` it. The GPU that holds its start comes first. It is
    /// `None` if the address is not reserved.
    pub fn users(&self, address: u64, bytes: u64, write: bool) -> Option<Vec<User>> {
        let state = self.is_used.load(Ordering::Relaxed).then(|| lock(&self.state))?;
        state.reservation(address)?;
        let mut users: Vec<_> = (0..self.process.gpus.len()).map(User::Gpu).collect();
        users.rotate_left(state.mapping(address).map_or(0, |first| first.memory.gpu));
        users.push(User::Cpu);
        for mapping in state.run(address) {
            users.retain(|&user| mapping.access(user).allows(write));
            if mapping.end() - address >= bytes {
                return Some(users);
            }
        }
        Some(Vec::new())
    }
}

impl Drop for VirtualMemory {
    fn drop(&mut self) {
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        let closed = state.mappings.values_mut().map(|it| it.close(&mut state.tables).is_ok());
        if closed.filter(|closed| !closed).count() != 0 {
            // A GPU still has some of these addresses (V2).
            state.reservations.values_mut().for_each(Region::abandon);
        }
        // If this fails, whatever is next mapped at these addresses flushes for itself.
        _ = state.tables.flushes.run(&self.process);
    }
}
