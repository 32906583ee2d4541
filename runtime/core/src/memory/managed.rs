//! The pages that the program has given attributes of its own, as `hipMallocManaged` does.
//!
//! The driver cannot tell those from attributes that a lock or a copy has left. Ours may be
//! replaced, and the program's must stay.

use std::collections::BTreeMap;
use std::ops::Range;

/// From each address up to the next, whether the pages are managed. Neighbours that the program set
/// in different calls stay apart, so each part has the same attributes throughout.
#[derive(Default)]
pub(super) struct Managed(BTreeMap<u64, bool>);

impl Managed {
    fn holds(&self, address: u64) -> bool {
        self.0.range(..=address).next_back().is_some_and(|(_, &is_managed)| is_managed)
    }

    pub fn set(&mut self, pages: &Range<u64>, is_managed: bool) {
        self.0.insert(pages.end, self.holds(pages.end));
        self.0.insert(pages.start, is_managed);
        self.0.range_mut(pages.clone()).for_each(|(_, it)| *it = is_managed);
        if !is_managed {
            let starts_part = pages.start.checked_sub(1).is_some_and(|it| self.holds(it));
            let needless = |&at: &u64, it: &mut bool| !*it && (at != pages.start || !starts_part);
            self.0.extract_if(pages.start..=pages.end, needless).for_each(drop);
        }
    }

    /// The parts of a range, each with whether it is managed.
    pub fn parts(&self, pages: &Range<u64>) -> Vec<(Range<u64>, bool)> {
        let inside = self.0.range(pages.start + 1..pages.end).map(|(&start, _)| start);
        let starts = [pages.start].into_iter().chain(inside.clone());
        starts.zip(inside.chain([pages.end])).map(|(a, b)| (a..b, self.holds(a))).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_keep_the_programs_boundaries_and_forgotten_ones_leave_nothing() {
        let mut managed = Managed::default();
        managed.set(&(10..30), true);
        managed.set(&(20..40), true);
        let parts =
            [(5..10, false), (10..20, true), (20..30, true), (30..40, true), (40..45, false)];
        assert_eq!(managed.parts(&(5..45)), parts);
        managed.set(&(15..35), false);
        assert_eq!(managed.parts(&(12..40)), [(12..15, true), (15..35, false), (35..40, true)]);
        managed.set(&(10..15), false);
        managed.set(&(35..40), false);
        assert!(managed.0.is_empty());
    }
}
