//! When the allocator has stale memory zeroed, and how long it waits for that.
//!
//! A kernel may fill the GPU while it waits for an allocation, as in HIP's device-side `malloc`. So no
//! wait here is endless.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::allocator::Memory;
use super::arenas::Arena;
use super::blocks::Remains;
use super::entry::TableEntry;
use super::object::BufferObject;
use super::pool::{Location, Pool};
use super::spares::Purpose;
use super::stale::Stale;
use super::zeroing::{Batches, Zeroer};
use crate::machine::GpuIndex;
use crate::report::log;

/// How long to wait for zeroes, where new memory would do as well.
const BRIEFLY: Option<Duration> = Some(Duration::from_millis(20));
/// The same where nothing else would do, but the GPU may be waiting for this thread.
const PATIENTLY: Option<Duration> = Some(Duration::from_secs(5));

impl Memory {
    /// The GPU of a pool whose freed memory is stale.
    pub(super) fn zeroes_for(&self, pool: Pool) -> Option<GpuIndex> {
        match pool.location {
            Location::Gpu(gpu) if self.zero_freed_vram => Some(gpu),
            _ => None,
        }
    }

    pub(super) fn batches(&self, gpu: GpuIndex) -> Batches<'_> {
        self.zeroing.batches(gpu, &self.arenas)
    }

    /// Returns whether that may have made room.
    #[cold]
    pub(super) fn zero_all_stale(&self, pool: Pool) -> bool {
        let Some(gpu) = self.zeroes_for(pool) else { return false };
        let mut batches = self.batches(gpu);
        for arena in self.arenas.used() {
            _ = batches.zero(PATIENTLY, || arena.table.lock().blocks.take_stale(pool, true));
        }
        batches.has_zeroed
    }

    /// A piece from the arena's stale memory, if there is enough of that and its zeroes come soon.
    pub(super) fn cut_after_zeroing<T>(
        &self,
        arena: &Arena,
        pool: Pool,
        bytes: usize,
        visit: impl Fn(&mut TableEntry) -> T,
    ) -> Option<T> {
        let mut added = None;
        // After a failure, a new block serves.
        _ = self.batches(self.zeroes_for(pool)?).zero(BRIEFLY, || {
            let blocks = &mut arena.table.lock().blocks;
            added = blocks.cut(pool, bytes).map(&visit);
            if added.is_some() { Vec::new() } else { blocks.take_stale(pool, false) }
        });
        added
    }

    /// A freed allocation's own buffer, zeroed if it was stale.
    pub(super) fn take_spare(
        &self,
        arena: &Arena,
        pool: Pool,
        bytes: usize,
    ) -> Option<Arc<BufferObject>> {
        let take = || arena.table.lock().spares.take(Purpose::Allocation(pool), bytes);
        let Some(gpu) = self.zeroes_for(pool) else { return take() };
        let mut batches = self.batches(gpu);
        let spare = batches.finish(BRIEFLY).ok().and_then(|()| take())?;
        let addresses = spare.address()..spare.address() + spare.bytes() as u64;
        batches.add(vec![Stale { _object: spare.clone(), addresses }]);
        batches.finish(BRIEFLY).ok().map(|()| spare)
    }

    /// A batch that was late may be all that keeps a buffer.
    pub(super) fn finish_late_batches(&self, location: Location) {
        if let Location::Gpu(gpu) = location {
            _ = self.batches(gpu).finish(BRIEFLY);
        }
    }

    /// Must precede the first allocation.
    pub(crate) fn zero_with(&self, zeroer: Weak<dyn Zeroer>) {
        _ = self.zeroing.zeroer.set(zeroer);
    }

    /// Takes a freed piece's data out of a block that others hold.
    #[cold]
    pub(super) fn dispose_of(&self, (_notes, _block, shown): Remains) {
        if let Some((Pool { location: Location::Gpu(gpu), .. }, stale)) = shown.map(|it| *it) {
            let (mut batches, address) = (self.batches(gpu), stale.addresses.start);
            batches.add(vec![stale]);
            if let Err(error) = batches.finish(PATIENTLY) {
                log::say(format_args!(
                    "shared memory still holds the freed data at {address:#x}: {error}"
                ));
            }
        }
    }
}
