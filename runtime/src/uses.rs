//! The latest reads and writes of some memory on each queue.
//!
//! It is a list that only grows, so recording takes no lock, and allocates only when the memory
//! meets a further queue. Timelines are reused, so it grows no longer than the most queues that
//! exist at once. Only a timeline's own queue writes its entry.
//!
//! A use that conflicts with a later one is ordered before it by the borrows, or by a command's
//! submitter. But other threads may be recording uses of other parts while one looks.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use crate::part_log::{Chain, Part};
use crate::timeline::{Point, Timeline};

/// What some work does to the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum UseKind {
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct Uses(OnceLock<TimelineUses>);

/// The arrays of two are by [`UseKind`].
struct TimelineUses {
    timeline: Arc<Timeline>,
    whole: [AtomicU64; 2],
    next: OnceLock<Box<TimelineUses>>,
    parts: [Chain; 2],
}

impl TimelineUses {
    /// The latest use of this kind that overlaps `part`. Of parts, only unfinished ones count.
    fn latest(&self, kind: UseKind, part: Part) -> u64 {
        let of_whole = self.whole[kind as usize].load(Relaxed);
        let (chain, timeline) = (&self.parts[kind as usize], &self.timeline);
        of_whole.max(match chain.latest() {
            latest if part.is_whole => latest,
            latest if latest <= of_whole || timeline.is_reached(latest) => 0,
            _ => timeline.part_log.latest_overlap(chain, part, timeline.completed()),
        })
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
            false => timeline.part_log.add(&entry.parts[kind as usize], part, number),
        }
    }

    fn entry(&self, timeline: &Arc<Timeline>) -> &TimelineUses {
        let new = || {
            let (whole, next, parts) = Default::default();
            TimelineUses { timeline: timeline.clone(), whole, next, parts }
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
            let read = if reads_matter { entry.latest(UseKind::Read, part) } else { 0 };
            (&entry.timeline, read.max(entry.latest(UseKind::Write, part)))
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
