//! The latest reads and writes of some memory on each queue.
//!
//! It is a list that only grows, so recording takes no lock, and allocates only when the memory
//! meets a further queue. Timelines are reused, so it grows no longer than the most queues that
//! exist at once. Only a timeline's own queue writes its entry.
//!
//! A use that conflicts with a later one is ordered before it by the borrows, or by a command's
//! submitter. But other threads may be recording uses of other parts while one looks.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};

use crate::timeline::{Point, Timeline};

/// How many uses of parts each queue remembers exactly.
const RECENT: usize = 16;

/// What some work does to the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UseKind {
    Read,
    Write,
}

/// Some or all of the bytes of an allocation.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part {
    pub address: u64,
    pub bytes: u64,
    pub is_whole: bool,
}

impl Part {
    #[inline(always)]
    pub fn end(self) -> u64 {
        self.address + self.bytes
    }

    /// The least part that has both.
    pub fn join(self, other: Self) -> Self {
        let address = self.address.min(other.address);
        let bytes = self.end().max(other.end()) - address;
        Self { address, bytes, is_whole: self.is_whole || other.is_whole }
    }
}

#[derive(Default)]
pub(crate) struct Uses(OnceLock<TimelineUses>);

/// The arrays of two are by [`UseKind`].
struct TimelineUses {
    timeline: Arc<Timeline>,
    whole: [AtomicU64; 2],
    next: OnceLock<Box<TimelineUses>>,
    /// How many uses of parts there have been. The latest are in `recent`, which is a ring.
    parts: AtomicUsize,
    /// What has left the ring, as one range with the latest of its numbers.
    older: [PartUse; 2],
    recent: [PartUse; RECENT],
}

#[derive(Default)]
struct PartUse {
    start: AtomicU64,
    /// It is 0 until there has been a use.
    end: AtomicU64,
    /// Twice the submission's number, and one more for a write.
    mark: AtomicU64,
}

impl PartUse {
    /// Release: whoever sees a use overwritten also sees it among the older ones. The mark comes
    /// last, so a new number is never seen with an old range.
    #[inline(always)]
    fn set(&self, [start, end, mark]: [u64; 3]) {
        self.start.store(start, Release);
        self.end.store(end, Release);
        self.mark.store(mark, Release);
    }

    #[inline(always)]
    fn get(&self) -> [u64; 3] {
        let mark = self.mark.load(Acquire);
        [self.start.load(Acquire), self.end.load(Acquire), mark]
    }
}

impl TimelineUses {
    fn record_part(&self, part: Part, number: u64, kind: UseKind) {
        let count = self.parts.load(Relaxed);
        self.parts.store(count.wrapping_add(1), Relaxed);
        let slot = &self.recent[count % RECENT];
        if let leaving @ [start, end @ (1..), mark] = slot.get() {
            let older = &self.older[mark as usize & 1];
            older.set(match older.get() {
                [_, 0, _] => leaving,
                [first, last, _] => [first.min(start), last.max(end), mark],
            });
        }
        slot.set([part.address, part.end(), number << 1 | kind as u64]);
    }

    /// The latest write that may overlap `part`, or the latest use if `reads_matter`.
    fn latest(&self, part: Part, reads_matter: bool) -> u64 {
        let [read, written] = self.whole.each_ref().map(|number| number.load(Relaxed));
        let of_whole = if reads_matter { read.max(written) } else { written };
        if self.parts.load(Relaxed) == 0 {
            return of_whole;
        }
        let matters = |&[start, end, mark]: &[u64; 3]| {
            (reads_matter || mark & 1 != 0)
                && (part.is_whole || start.max(part.address) < end.min(part.end()))
        };
        // The ring comes first: a use that has just left it is then among the older ones.
        let uses = self.recent.iter().chain(&self.older).map(PartUse::get);
        uses.filter(matters).fold(of_whole, |latest, [.., mark]| latest.max(mark >> 1))
    }
}

impl Uses {
    #[inline(always)]
    pub fn record(&self, timeline: &Arc<Timeline>, number: u64, kind: UseKind, part: Part) {
        let entry = match self.0.get() {
            Some(first) if Arc::ptr_eq(&first.timeline, timeline) => first,
            _ => self.entry(timeline),
        };
        match part.is_whole {
            true => entry.whole[kind as usize].store(number, Relaxed),
            false => entry.record_part(part, number, kind),
        }
    }

    fn entry(&self, timeline: &Arc<Timeline>) -> &TimelineUses {
        let new = || {
            let (whole, next, parts, older, recent) = Default::default();
            TimelineUses { timeline: timeline.clone(), whole, next, parts, older, recent }
        };
        let mut entry = self.0.get_or_init(new);
        while !Arc::ptr_eq(&entry.timeline, timeline) {
            entry = entry.next.get_or_init(|| Box::new(new()));
        }
        entry
    }

    /// Whether no other timeline has ever used the memory.
    #[inline]
    pub fn is_only_on(&self, timeline: &Arc<Timeline>) -> bool {
        self.0.get().is_none_or(|it| Arc::ptr_eq(&it.timeline, timeline) && it.next.get().is_none())
    }

    /// On each timeline, the last use that must end before this one begins.
    #[inline]
    pub fn conflicts(
        &self,
        kind: UseKind,
        part: Part,
    ) -> impl Iterator<Item = (&Arc<Timeline>, u64)> {
        let entries =
            std::iter::successors(self.0.get(), |entry| entry.next.get().map(|next| &**next));
        entries.map(move |entry| {
            // A read that was cut short did no harm. A write that was keeps its error.
            let reads_matter = kind == UseKind::Write && !entry.timeline.is_abandoned();
            (&entry.timeline, entry.latest(part, reads_matter))
        })
    }

    /// The submissions that may still use any of the memory.
    pub fn unsettled(&self) -> Vec<Point> {
        let points = self
            .conflicts(UseKind::Write, Part { address: 0, bytes: 0, is_whole: true })
            .map(|(timeline, number)| Point { timeline: timeline.clone(), number });
        points.filter(|point| !point.is_settled()).collect()
    }
}
