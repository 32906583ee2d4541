//! What XNACK adds to a page table: the process's own memory, wherever the driver would serve the
//! retried access (M18). Nothing is retried here, since the answer is known beforehand.

use std::ops::Range;

use super::{Entry, Pages};
use crate::host::{ADDRESS_LIMIT, PAGE};
use crate::range_map::RangeMap;

/// The driver serves 2 MiB at a time, where nothing is in the way.
const SIZES: [u64; 3] = [2 << 20, 64 << 10, PAGE];

pub(crate) struct Retry {
    /// Where the driver gives up.
    barred: RangeMap<()>,
    everything: Entry,
}

impl Retry {
    pub fn new(barred: impl Iterator<Item = Range<u64>>) -> Self {
        let everything = Entry {
            pages: Pages::Process(0),
            origin: 0,
            handle: None,
            writable: true,
            executable: false,
            coherent: true,
        };
        let mut retry = Self { barred: RangeMap::default(), everything };
        barred.filter(|range| !range.is_empty()).for_each(|range| retry.barred.insert(range, ()));
        retry
    }

    /// The mapping that the driver would make for an address that `table` lacks.
    pub(super) fn serve(
        &self,
        table: &RangeMap<Entry>,
        address: u64,
    ) -> Option<(Range<u64>, &Entry)> {
        let around = |size: u64| address / size * size..(address / size + 1) * size;
        let mut ranges = SIZES.into_iter().filter(|_| address < ADDRESS_LIMIT).map(around);
        let range = ranges.find(|range| !table.overlaps(range) && !self.barred.overlaps(range))?;
        Some((range, &self.everything))
    }
}
