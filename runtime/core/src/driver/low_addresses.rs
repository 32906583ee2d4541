//! Chooses addresses where `mmap` would return some that a GPU cannot reach: for a GPU with only
//! low ones (V4), and for any GPU on a host with 48-bit addresses, as most of arm64's are.
//!
//! Nothing is reserved ahead, so a forked child and a limit on address space are no obstacle. The
//! kernel places other mappings high, and one that is in the way all the same is stepped over.

use std::collections::BTreeMap;
use std::ops::Range;

use kfd_sys::kfd::Apertures;

use crate::sync::Mutex;

/// What a range of addresses is for. It matters only where addresses are low.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// The GPU does not cache it, which suits any memory.
    Coherent,
    /// The GPU caches it, which suits coarse-grained memory.
    Cached,
    /// Cached, and within 32 bits of the zone's start (S6).
    Scratch,
}

pub struct LowAddresses {
    scratch: Range<u64>,
    cached: Range<u64>,
    coherent: Range<u64>,
    /// The end of each run that is in use, by its start. Ranges that touch are one run, so a search
    /// steps only over the gaps.
    taken: Mutex<BTreeMap<u64, u64>>,
}

/// A GPU that does not reach this far takes a page's coherence from its address (V4).
pub(super) const FULL_LIMIT: u64 = (1 << 47) - 1;
/// The driver takes the bounds of the coherent and scratch zones in this unit.
const BOUND_UNIT: u64 = 64 << 10;
const LONGEST_STEP: u64 = 256 << 20;

/// An address in the first thread's stack, below which the kernel places mappings.
fn top_of_addresses() -> u64 {
    // SAFETY: getauxval has no preconditions.
    match unsafe { libc::getauxval(libc::AT_RANDOM) } {
        0 => FULL_LIMIT,
        address => address,
    }
}

impl LowAddresses {
    /// Nothing if each of the GPUs reaches every address.
    pub fn new<'a>(gpus: impl Iterator<Item = &'a Apertures> + Clone) -> Option<Self> {
        let limit = gpus.clone().map(|it| it.gpuvm_limit).min()?;
        let base = gpus.map(|it| it.gpuvm_base).max()?;
        Self::if_needed(base, limit, top_of_addresses())
    }

    fn if_needed(base: u64, limit: u64, top: u64) -> Option<Self> {
        (limit < FULL_LIMIT.max(top)).then(|| Self::within(base, limit.min(top) + 1))
    }

    /// The first 4 GiB are left to executables with fixed addresses, and to their heaps.
    fn within(base: u64, end: u64) -> Self {
        let bound = |address: u64| address - address % BOUND_UNIT;
        let window = bound((end / 16).min(1 << 32));
        let start = window.max(base.next_multiple_of(BOUND_UNIT));
        let middle = bound((start + window).midpoint(end));
        Self {
            scratch: start..start + window,
            cached: start + window..middle,
            coherent: middle..bound(end),
            taken: Mutex::default(),
        }
    }

    pub fn zone(&self, zone: Zone) -> Range<u64> {
        match zone {
            Zone::Coherent => self.coherent.clone(),
            Zone::Cached => self.cached.clone(),
            Zone::Scratch => self.scratch.clone(),
        }
    }

    /// Takes the lowest `length` bytes that `claim` accepts the start of. `length` is whole pages.
    pub fn take<E>(
        &self,
        zone: Zone,
        length: u64,
        mut claim: impl FnMut(u64) -> Result<bool, E>,
    ) -> Result<Option<u64>, E> {
        // Cached memory may run over into the coherent zone, where it is only slower.
        let end = if zone == Zone::Cached { self.coherent.end } else { self.zone(zone).end };
        let (mut from, mut step) = (self.zone(zone).start, BOUND_UNIT);
        while let Some(start) = self.take_first(from..end, length) {
            let claimed = claim(start);
            if matches!(claimed, Ok(true)) {
                return Ok(Some(start));
            }
            self.give(start..start + length);
            claimed?;
            (from, step) = (start + step, (step * 2).min(LONGEST_STEP));
        }
        Ok(None)
    }

    fn take_first(&self, range: Range<u64>, length: u64) -> Option<u64> {
        let mut taken = self.taken.lock();
        let before = taken.range(..range.start).next_back();
        let mut start = before.map_or(range.start, |(_, &end)| end.max(range.start));
        for (&next, &end) in taken.range(start..) {
            if next - start >= length {
                break;
            }
            start = end;
        }
        let end = start.checked_add(length).filter(|&end| end <= range.end)?;
        let touching = taken.range(..start).next_back().filter(|&(_, &end)| end == start);
        let first = touching.map_or(start, |(&first, _)| first);
        let last = taken.remove(&end).unwrap_or(end);
        taken.insert(first, last);
        Some(start)
    }

    /// Frees a range that was taken. It ignores any other.
    pub fn give(&self, range: Range<u64>) {
        let mut taken = self.taken.lock();
        let run = taken.range(..=range.start).next_back().filter(|&(_, &end)| end >= range.end);
        let Some((&first, &last)) = run else { return };
        taken.remove(&first);
        taken
            .extend([(first, range.start), (range.end, last)].into_iter().filter(|it| it.0 < it.1));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn take(low: &LowAddresses, zone: Zone, length: u64, foreign: Range<u64>) -> Option<u64> {
        let is_free = |start| Ok::<_, ()>(start + length <= foreign.start || start >= foreign.end);
        low.take(zone, length, is_free).unwrap()
    }

    #[test]
    fn each_zone_is_filled_from_its_start_and_only_cached_memory_runs_over() {
        let low = LowAddresses::within(0x10000, 64 * GIB);
        assert_eq!(take(&low, Zone::Scratch, 4 * GIB, 0..0), Some(4 * GIB));
        assert_eq!(take(&low, Zone::Scratch, 4096, 0..0), None);
        assert_eq!(take(&low, Zone::Cached, 20 * GIB, 0..0), Some(8 * GIB));
        assert_eq!(take(&low, Zone::Cached, 10 * GIB, 0..0), Some(28 * GIB));
        low.give(8 * GIB..28 * GIB);
        assert_eq!(take(&low, Zone::Coherent, GIB, 0..0), Some(38 * GIB));
        assert_eq!(take(&low, Zone::Coherent, 26 * GIB, 0..0), None);
        assert_eq!(take(&low, Zone::Cached, GIB, 0..0), Some(8 * GIB));
        assert_eq!(take(&low, Zone::Cached, u64::MAX, 0..0), None);
    }

    #[test]
    fn ranges_that_touch_are_one_step_of_a_search() {
        let low = LowAddresses::within(0x10000, 64 * GIB);
        let starts = [(); 1000].map(|()| take(&low, Zone::Cached, 4096, 0..0).unwrap());
        low.give(starts[500]..starts[501]);
        assert_eq!(low.taken.lock().len(), 2);
        assert_eq!(take(&low, Zone::Cached, 8192, 0..0), Some(starts[999] + 4096));
        assert_eq!(take(&low, Zone::Cached, 4096, 0..0), Some(starts[500]));
        assert_eq!(low.taken.lock().len(), 1);
    }

    #[test]
    fn addresses_suit_both_the_gpus_and_the_host() {
        let end = |gpu_bits: u32, host_bits: u32| {
            let low = LowAddresses::if_needed(0x10000, (1 << gpu_bits) - 1, (1 << host_bits) - GIB);
            low.map(|low| low.zone(Zone::Coherent).end)
        };
        assert_eq!([end(47, 39), end(47, 47)], [None, None]);
        assert_eq!(end(47, 48), Some(1 << 47));
        assert_eq!(end(40, 47), Some(1 << 40));
        assert_eq!(end(40, 39), Some((1 << 39) - GIB));
    }

    #[test]
    fn a_foreign_mapping_is_stepped_over_and_leaves_nothing_taken() {
        let low = LowAddresses::within(0x10000, 64 * GIB);
        let start = take(&low, Zone::Coherent, 4096, 32 * GIB..60 * GIB).unwrap();
        assert!((60 * GIB..60 * GIB + LONGEST_STEP).contains(&start));
        assert_eq!(take(&low, Zone::Cached, 4096, 0..64 * GIB), None);
        assert_eq!(low.taken.lock().len(), 1);
    }
}
