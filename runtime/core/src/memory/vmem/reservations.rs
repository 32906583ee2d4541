//! Reserved addresses, and what is mapped at them.
//!
//! Any thread may call anything here. One lock covers it all, also across driver calls.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::flush::Flushes;
use super::mapping::VirtualMapping;
use super::permission::{Accessor, Permission};
use super::physical::Physical;
use super::retry::twice;
use crate::driver::{Connection, Region, page_size};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{Mutex, rank};

/// The client's words for the memory in a mapping.
pub type Label = [u64; 3];

pub struct VirtualMemory {
    connection: Arc<Connection>,
    state: Mutex<State, { rank::VIRTUAL_MEMORY }>,
    /// Spares the lock where the feature is never used.
    is_used: AtomicBool,
}

#[derive(Default)]
struct State {
    reservations: BTreeMap<u64, Region>,
    mappings: BTreeMap<u64, VirtualMapping<Label>>,
    /// The reservations that are ordinary memory wherever nothing is mapped, each with the size that
    /// was asked for.
    pageable: BTreeMap<u64, usize>,
    /// Those of them that the client has given attributes as shared virtual memory.
    managed: BTreeSet<u64>,
    flushes: Flushes,
}

/// What lies at a reserved address.
pub struct Span {
    /// The mapping's range if there is one, and otherwise the reservation's.
    pub address: u64,
    pub bytes: usize,
    pub memory: Option<(Arc<Physical>, Label)>,
    /// Whether its reservation was made as ordinary memory.
    pub is_pageable: bool,
    /// Whether [`VirtualMemory::note_managed`] was told of it.
    pub is_managed: bool,
}

fn unmapped(address: u64) -> Error {
    Error::new(ErrorKind::NotFound, format!("no mapping starts at {address:#x}"))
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

    fn is_pageable(&self, address: u64) -> bool {
        self.reservation(address).is_some_and(|it| self.pageable.contains_key(&it.address()))
    }

    fn has_mapping_in(&self, address: u64, bytes: u64) -> bool {
        let last = self.mappings.range(..address.saturating_add(bytes)).next_back();
        last.is_some_and(|(_, it)| it.end() > address)
    }

    fn holding(&self, address: u64, bytes: usize) -> Result<&Region> {
        let fits = |it: &&Region| bytes <= it.length() - (address - it.address()) as usize;
        self.reservation(address).filter(fits).ok_or_else(|| {
            Error::invalid(format!("no one reservation holds the {bytes} bytes at {address:#x}"))
        })
    }

    /// The reservation that holds a range, if all of that is ordinary memory.
    fn holding_ordinary(&self, address: u64, bytes: usize) -> Result<&Region> {
        let reservation = self.holding(address, bytes)?;
        match self.is_pageable(address) && !self.has_mapping_in(address, bytes as u64) {
            true => Ok(reservation),
            false => {
                Err(Error::invalid(format!("{address:#x} was not reserved as ordinary memory")))
            }
        }
    }

    fn mapping(&self, address: u64) -> Option<&VirtualMapping<Label>> {
        Some(self.mappings.range(..=address).next_back()?.1).filter(|it| address < it.end())
    }

    /// The mapping at `address`, and those that follow it without a gap.
    fn run(&self, address: u64) -> impl Iterator<Item = &VirtualMapping<Label>> {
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

    fn set_access(&mut self, starts: &[u64], grants: &[(Accessor, Permission)]) -> Result<()> {
        for start in starts {
            let mapping = self.mappings.get_mut(start).ok_or_else(|| unmapped(*start))?;
            for &(user, access) in grants {
                mapping.set_access(&mut self.flushes, user, access)?;
            }
        }
        Ok(())
    }
}

impl VirtualMemory {
    pub fn new(connection: Arc<Connection>) -> Self {
        Self { connection, state: Mutex::default(), is_used: AtomicBool::new(false) }
    }

    /// Reserves at `wanted` if that is free and aligned, and otherwise anywhere.
    pub fn reserve(&self, bytes: usize, wanted: u64, alignment: usize) -> Result<u64> {
        self.connection.interface.check_virtual_memory()?;
        check_pages("size", bytes as u64)?;
        let region = self.claim(bytes, wanted, alignment)?;
        Ok(self.add(region, None))
    }

    /// As [`Self::reserve`], for ordinary memory of any size, of which the driver is told nothing.
    /// HIP makes managed memory of it.
    pub fn reserve_pageable(&self, bytes: usize, wanted: u64, alignment: usize) -> Result<u64> {
        let mut region = self.claim(bytes, wanted, alignment)?;
        region.map_pageable()?;
        Ok(self.add(region, Some(bytes)))
    }

    fn claim(&self, bytes: usize, wanted: u64, alignment: usize) -> Result<Region> {
        if alignment != 0 && !alignment.is_power_of_two() {
            return Err(Error::invalid(format!("the alignment {alignment} is no power of two")));
        }
        let suits = wanted != 0 && wanted.is_multiple_of(alignment.max(page_size()) as u64);
        let pages = bytes.checked_next_multiple_of(page_size()).filter(|_| suits);
        let there = pages.and_then(|bytes| Region::reserve_at(&self.connection, wanted, bytes));
        there.map_or_else(|| Region::reserve(&self.connection, bytes, alignment), Ok)
    }

    fn add(&self, region: Region, pageable_bytes: Option<usize>) -> u64 {
        let (address, mut state) = (region.address(), self.state.lock());
        // Relaxed: whoever is given the address is given it after this.
        self.is_used.store(true, Ordering::Relaxed);
        state.reservations.insert(address, region);
        state.pageable.extend(pageable_bytes.map(|bytes| (address, bytes)));
        address
    }

    /// Returns false, and frees nothing, while something is mapped in it.
    pub fn unreserve(&self, address: u64, bytes: usize) -> Result<bool> {
        let mut state = self.state.lock();
        let unknown = || Error::new(ErrorKind::NotFound, format!("{address:#x} was not reserved"));
        let reserved = state.reservations.get(&address).ok_or_else(unknown)?.length();
        let asked = state.pageable.get(&address).copied().unwrap_or(reserved);
        if bytes != asked && bytes != reserved {
            return Err(Error::invalid(format!("{asked} bytes were reserved, not {bytes}")));
        }
        let is_empty = !state.has_mapping_in(address, reserved as u64);
        if is_empty {
            state.reservations.remove(&address);
            state.pageable.remove(&address);
            state.managed.remove(&address);
        }
        Ok(is_empty)
    }

    /// Notes that the ordinary memory at `address` is shared virtual memory, if it was reserved here.
    pub fn note_managed(&self, address: u64) {
        if let Some(mut state) = self.is_used.load(Ordering::Relaxed).then(|| self.state.lock()) {
            let start = state.holding_ordinary(address, 1).map(Region::address);
            state.managed.extend(start);
        }
    }

    /// Fails unless [`Self::discard`] would take the range.
    pub fn check_discard(&self, address: u64, bytes: usize) -> Result<()> {
        self.state.lock().holding_ordinary(address, bytes).map(drop)
    }

    /// Frees the whole pages in a range of reserved ordinary memory, wherever they have moved. They
    /// come back as zeros. A page that the range only touches holds other data too, and stays.
    ///
    /// # Safety
    ///
    /// Nobody needs what the range holds.
    pub unsafe fn discard(&self, address: u64, bytes: usize) -> Result<()> {
        let state = self.state.lock();
        let reservation = state.holding_ordinary(address, bytes)?;
        let offset = (address - reservation.address()) as usize;
        let (first, end) = (offset.next_multiple_of(page_size()), offset + bytes);
        match (end - end % page_size()).saturating_sub(first) {
            0 => Ok(()),
            // SAFETY: the lock keeps the reservation, and the caller gives up these pages of it.
            length => unsafe { reservation.part(first, length).discard() },
        }
    }

    /// Where the reservation that holds `address` starts.
    pub fn reservation_start(&self, address: u64) -> Option<u64> {
        self.state.lock().reservation(address).map(Region::address)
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
        let mut state = self.state.lock();
        let reservation = state.holding(address, bytes)?;
        let last = state.mappings.range(..address + bytes as u64).next_back();
        if let Some((other, _)) = last.filter(|(_, other)| other.end() > address) {
            return Err(Error::invalid(format!("the range overlaps the mapping at {other:#x}")));
        }
        // SAFETY: no other mapping has these pages, and their reservation outlasts this one.
        let mut region =
            unsafe { reservation.part((address - reservation.address()) as usize, bytes) };
        if state.is_pageable(address) {
            region.clear()?;
        }
        state.mappings.insert(address, VirtualMapping::new(region, memory, 0, label));
        Ok(())
    }

    /// Ends one or more whole mappings. After a failure, those that are left can be unmapped again.
    pub fn unmap(&self, address: u64, bytes: usize) -> Result<()> {
        let state = &mut *self.state.lock();
        let starts = state.tiling(address, bytes)?;
        let mut mappings = state.mappings.range_mut(address..address + bytes as u64);
        let closed = mappings.try_for_each(|(_, mapping)| mapping.close(&mut state.flushes));
        // Until the flush a GPU may still reach the memory, which the mappings keep.
        closed.and(state.flushes.run(&self.connection))?;
        for start in starts {
            let is_pageable = state.is_pageable(start);
            if let Some(mapping) = state.mappings.get_mut(&start).filter(|_| is_pageable) {
                twice(|| mapping.region.map_pageable())?;
            }
            state.mappings.remove(&start);
        }
        Ok(())
    }

    /// Changes one or more whole mappings.
    pub fn set_access(
        &self,
        (address, bytes): (u64, usize),
        grants: &[(Accessor, Permission)],
    ) -> Result<()> {
        let mut state = self.state.lock();
        state.holding(address, bytes)?;
        let starts = state.tiling(address, bytes)?;
        for (_, mapping) in state.mappings.range(address..address + bytes as u64) {
            let mut given = grants.iter().filter(|(_, access)| *access != Permission::None);
            given.try_for_each(|&(user, _)| mapping.memory.check_link(user))?;
        }
        let changed = state.set_access(&starts, grants);
        changed.and(state.flushes.run(&self.connection))
    }

    /// The mapping that holds `address` and those that follow it in its reservation, as one range.
    pub fn mapped_from(&self, address: u64) -> Option<(u64, usize)> {
        let state = self.state.lock();
        let (reservation, start) =
            (state.reservation(address)?, state.mapping(address)?.region.address());
        let limit = reservation.address() + reservation.length() as u64;
        let end =
            state.run(address).map(VirtualMapping::end).take_while(|&end| end <= limit).last()?;
        Some((start, (end - start) as usize))
    }

    pub fn access(&self, address: u64, user: Accessor) -> Option<Permission> {
        self.state.lock().mapping(address).map(|mapping| mapping.access(user))
    }

    pub fn find(&self, address: u64) -> Option<Span> {
        let state = self.is_used.load(Ordering::Relaxed).then(|| self.state.lock())?;
        let mapping = state.mapping(address);
        let region = mapping.map(|it| &it.region).or_else(|| state.reservation(address))?;
        let memory = mapping.map(|it| (it.memory.clone(), it.label));
        Some(Span {
            address: region.address(),
            bytes: region.length(),
            memory,
            is_pageable: state.is_pageable(address),
            is_managed: state.managed.contains(&region.address()),
        })
    }

    /// Who may read all of a range, or `write` it. The GPU that holds its start comes first. It is
    /// `None` if the address is not reserved, or the range is ordinary memory.
    pub fn users(&self, address: u64, bytes: u64, write: bool) -> Option<Vec<Accessor>> {
        let state = self.is_used.load(Ordering::Relaxed).then(|| self.state.lock())?;
        state.reservation(address)?;
        if state.is_pageable(address) && !state.has_mapping_in(address, bytes) {
            return None;
        }
        let mut users: Vec<_> =
            self.connection.gpus.iter().map(|it| Accessor::Gpu(it.index)).collect();
        users.rotate_left(state.mapping(address).map_or(0, |first| first.memory.gpu.get()));
        users.push(Accessor::Cpu);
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
        let state = self.state.get_mut();
        let closed = state.mappings.values_mut().map(|it| it.close(&mut state.flushes).is_ok());
        if closed.filter(|closed| !closed).count() != 0 {
            // A GPU still has some of these addresses (V2).
            state.reservations.values_mut().for_each(Region::abandon);
        }
        // If this fails, whatever is next mapped at these addresses flushes for itself.
        _ = state.flushes.run(&self.connection);
    }
}
