//! When the allocator has stale memory zeroed, and how long it waits for that.
//!
//! A kernel may fill the GPU while it waits for an allocation, as in HIP's device-side `malloc`. So no
//! wait here is endless.

use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::allocator::Memory;
use super::arenas::Arena;
use super::blocks::Remains;
use super::entry::TableEntry;
use super::object::BufferObject;
use super::pool::{Location, Pool};
use super::spares::Purpose;
use super::stale::Stale;
use super::zeroing::{Batch, Zeroer};
use crate::error::Result;
use crate::machine::GpuIndex;
use crate::report::log;

/// How long to wait for zeroes, where new memory would do as well.
const BRIEFLY: Option<Duration> = Some(Duration::from_millis(20));
/// The same where nothing else would do.
const PATIENTLY: Option<Duration> = Some(Duration::from_secs(5));

impl Memory {
    /// Must precede the first allocation.
    pub(crate) fn zero_with(&self, zeroer: Weak<dyn Zeroer>) {
        _ = self.zeroing.zeroer.set(zeroer);
    }

    /// The GPU of a pool whose freed memory is stale.
    pub(super) fn zeroes_for(&self, pool: Pool) -> Option<GpuIndex> {
        match pool.location {
            Location::Gpu(gpu) if self.zero_freed_vram => Some(gpu),
            _ => None,
        }
    }

    /// A piece from an arena's stale memory. Unless memory `is_short`, there must be enough of that,
    /// and its zeroes must come soon.
    pub(super) fn cut_after_zeroing<T>(
        &self,
        arena: &Arena,
        (pool, bytes): (Pool, usize),
        is_short: bool,
        visit: impl Fn(&mut TableEntry) -> T,
    ) -> Option<T> {
        let (gpu, start, mut added) = (self.zeroes_for(pool)?, Instant::now(), None);
        let patience = if is_short { PATIENTLY } else { BRIEFLY };
        let awaits = |batch: &Batch| is_short || batch.since < start;
        // After a failure, the caller tries other memory.
        _ = self.zeroing.zero((&self.arenas, gpu), patience, awaits, |is_ready| {
            let blocks = &mut arena.table.lock().blocks;
            added = blocks.cut(pool, bytes).map(&visit);
            let is_in_time = patience.is_some_and(|patience| start.elapsed() < patience);
            let may_help = added.is_none() && blocks.is_worth_zeroing(pool, is_short);
            (may_help && is_in_time)
                .then(|| if is_ready { blocks.take_stale(pool) } else { Vec::new() })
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
        let spare = arena.table.lock().spares.take(Purpose::Allocation(pool), bytes)?;
        let Some(gpu) = self.zeroes_for(pool) else { return Some(spare) };
        let addresses = spare.address()..spare.address() + spare.bytes() as u64;
        let stale = Stale { object: spare.clone(), addresses };
        // One that is late has the GPU's queue to itself, so that late buffers do not pile up.
        let start = Instant::now();
        self.zero_one(gpu, BRIEFLY, |batch| batch.since < start, stale).ok().map(|()| spare)
    }

    /// Takes a freed piece's data out of a block that others hold.
    #[cold]
    pub(super) fn dispose_of(&self, (_notes, _block, shown): Remains) {
        if let Some((Pool { location: Location::Gpu(gpu), .. }, stale)) = shown.map(|it| *it) {
            let address = stale.addresses.start;
            if let Err(error) = self.zero_one(gpu, PATIENTLY, |_| false, stale) {
                log::say(format_args!(
                    "shared memory still holds the freed data at {address:#x}: {error}"
                ));
            }
        }
    }

    fn zero_one(
        &self,
        gpu: GpuIndex,
        patience: Option<Duration>,
        awaits: impl Fn(&Batch) -> bool,
        stale: Stale,
    ) -> Result<()> {
        let mut stale = Some(stale);
        self.zeroing.zero((&self.arenas, gpu), patience, awaits, |is_ready| {
            stale.is_some().then(|| Vec::from_iter(stale.take_if(|_| is_ready)))
        })
    }

    /// Waits for the batches that were late, which may be all that keeps some buffers.
    #[cold]
    pub(super) fn await_zeroes(&self, pool: Pool) {
        if let Some(gpu) = self.zeroes_for(pool) {
            let start = Instant::now();
            _ = self.zeroing.zero((&self.arenas, gpu), PATIENTLY, |it| it.since < start, |_| None);
        }
    }
}
