//! The latest read and write of some memory on each queue.
//!
//! It is a list that only grows, so recording takes no lock, and allocates only when the memory
//! meets a further queue. Timelines are reused, so it grows no longer than the most queues that
//! exist at once. Only a timeline's own queue writes its entry.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use crate::Result;
use crate::timeline::{Point, Timeline};

/// What some work does to the memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UseKind {
    Read,
    Write,
}

#[derive(Default)]
pub(crate) struct Uses(OnceLock<TimelineUses>);

struct TimelineUses {
    timeline: Arc<Timeline>,
    // Relaxed throughout: a write needs an exclusive borrow, or a command's submitter promises as
    // much. That already orders every record with the later access that conflicts with it.
    read: AtomicU64,
    written: AtomicU64,
    next: OnceLock<Box<TimelineUses>>,
}

impl Uses {
    #[inline]
    pub fn record(&self, timeline: &Arc<Timeline>, number: u64, access: UseKind) {
        let entry = match self.0.get() {
            Some(first) if Arc::ptr_eq(&first.timeline, timeline) => first,
            _ => self.entry(timeline),
        };
        let latest = if access == UseKind::Read { &entry.read } else { &entry.written };
        latest.store(number, Ordering::Relaxed);
    }

    fn entry(&self, timeline: &Arc<Timeline>) -> &TimelineUses {
        let new = || {
            let (read, written, next) = Default::default();
            TimelineUses { timeline: timeline.clone(), read, written, next }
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

    /// On each timeline, the last use that must end before `access` begins.
    #[inline]
    pub fn conflicts(&self, access: UseKind) -> impl Iterator<Item = (&Arc<Timeline>, u64)> {
        let entries =
            std::iter::successors(self.0.get(), |entry| entry.next.get().map(|next| &**next));
        entries.map(move |entry| {
            // A read that was cut short did no harm. A write that was keeps its error.
            let reads_matter = access == UseKind::Write && !entry.timeline.is_abandoned();
            let read = if reads_matter { entry.read.load(Ordering::Relaxed) } else { 0 };
            (&entry.timeline, read.max(entry.written.load(Ordering::Relaxed)))
        })
    }

    /// Blocks until the host may begin `access`.
    pub fn wait(&self, access: UseKind) -> Result<()> {
        self.conflicts(access).try_for_each(|(timeline, number)| timeline.wait_forever(number))
    }

    /// The submissions that may still use the memory.
    pub fn unsettled(&self) -> Vec<Point> {
        let points = self
            .conflicts(UseKind::Write)
            .map(|(timeline, number)| Point { timeline: timeline.clone(), number });
        points.filter(|point| !point.is_settled()).collect()
    }
}
