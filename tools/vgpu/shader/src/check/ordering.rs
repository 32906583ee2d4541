//! Which accesses to global memory are ordered.
//!
//! A *segment* is what one wave does between two barriers. Segments are numbered as they first touch memory, and
//! those numbers are also the checker's clock.
//!
//! After an atomic that returns a value, a coherent load or a cache invalidation, a group has *acquired*. It may then
//! use what segments that had begun before have touched, but their plain stores only once those are
//! [released](super::releases). Which flag it has read does not count. That hides some races, and invents none.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::releases::Releases;
use super::sighting::Actor;
use super::{CheckedDispatch, Watch, lock};
use crate::bits::signed_field;

/// Dispatches that overlap without a pause can have this many. Races of later ones are not seen.
const MOST_SEGMENTS: usize = 1 << 24;
/// The number of a segment that is not remembered.
const FORGOTTEN: u32 = 0;

/// Those of the dispatches that have run since none did.
#[derive(Default)]
pub(crate) struct Segments {
    /// The number before that of the first.
    before: u32,
    owners: Vec<Option<Owner>>,
    dispatches: usize,
}

#[derive(Clone)]
pub(crate) struct Owner {
    pub dispatch: Arc<CheckedDispatch>,
    pub group: [u32; 3],
    pub wave: u32,
    epoch: u32,
    pub releases: Arc<Releases>,
}

impl Owner {
    /// Who made `touch`, which is of this segment.
    pub(crate) fn actor(&self, touch: Touch, action: &'static str) -> Actor<'_> {
        let (launch, group, wave) = (&self.dispatch.launch, self.group, self.wave);
        Actor { action, launch, pc: touch.pc(launch.entry()), group, wave, lane: touch.lane.into() }
    }
}

/// What a plain read is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Data,
    /// An atomic follows, which puts a stale value right. Every loop around a compare-and-swap begins so.
    Guess,
    /// A loop repeats it, and does nothing else.
    Flag,
}

/// One of a group's own.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    number: u32,
    wave: u32,
    epoch: u32,
}

impl Segments {
    fn add(&mut self, owner: Option<Owner>) -> u32 {
        if self.owners.len() == MOST_SEGMENTS {
            return FORGOTTEN;
        }
        self.owners.push(owner);
        self.now()
    }

    pub(crate) fn now(&self) -> u32 {
        self.before.saturating_add(self.owners.len() as u32)
    }

    pub(super) fn has_accesses(&self) -> bool {
        self.owners.iter().any(Option::is_some)
    }

    pub(super) fn owner(&self, segment: u32) -> Option<&Owner> {
        self.owners.get(segment.checked_sub(self.before)?.checked_sub(1)? as usize)?.as_ref()
    }

    /// A dispatch starts. Returns the first segment that can be concurrent with it, and the time.
    pub(super) fn enter(&mut self) -> (u32, u32) {
        self.dispatches += 1;
        self.add(None);
        (self.before.saturating_add(1), self.now())
    }

    /// One ends. Returns the time.
    pub(super) fn leave(&mut self) -> u32 {
        self.add(None);
        let now = self.now();
        self.dispatches -= 1;
        if self.dispatches == 0 {
            self.before = now;
            self.owners.clear();
        }
        now
    }
}

/// An access to some bytes of a word.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Touch {
    pub segment: u32,
    /// The instruction's distance from the kernel's entry, in words, within [`Touch::REACH`].
    pub distance: i32,
    pub lane: u8,
    /// A bit for each byte. None means that there has been no access.
    pub bytes: u8,
    pub manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    Plain,
    /// A coherent access, or a write of the value that another had written. It conflicts only with plain writes.
    Shared,
    /// A plain write of a copy of undefined bytes.
    Undefined,
    /// It conflicts with plain writes, and with plain reads of [data](Purpose::Data).
    Atomic,
}

impl Manner {
    pub(crate) fn is_plain(self) -> bool {
        matches!(self, Self::Plain | Self::Undefined)
    }

    /// What a write in this manner does, for a report.
    pub(crate) fn verb(self) -> &'static str {
        if self == Self::Atomic { "updates atomically" } else { "writes" }
    }
}

impl Touch {
    const DISTANCE_BITS: u32 = 20;
    const REACH: i64 = 1 << (Self::DISTANCE_BITS - 1);

    /// An instruction that is too far away is put down to the entry.
    pub(crate) fn distance(entry: u64, pc: u64) -> i32 {
        let words = pc.wrapping_sub(entry) as i64 / 4;
        if words.abs() < Self::REACH { words as i32 } else { 0 }
    }

    pub(crate) fn pc(self, entry: u64) -> u64 {
        entry.wrapping_add_signed(4 * i64::from(self.distance))
    }

    #[inline(always)]
    pub(crate) fn pack(self) -> u64 {
        let rest = (self.distance as u32) << 12
            | Self::pack_lane(self.lane.into(), self.bytes.into())
            | self.manner as u32;
        u64::from(self.segment) << 32 | u64::from(rest)
    }

    /// The part of a packed touch that differs between the lanes of one access.
    #[inline(always)]
    pub(crate) fn pack_lane(lane: u32, bytes: u32) -> u32 {
        lane << 6 | bytes << 2
    }

    /// The bytes, from the lower half of a packed touch. The upper half is the segment.
    #[inline(always)]
    pub(crate) fn bytes_in(bits: u32) -> u32 {
        (bits >> 2) % 16
    }

    #[inline(always)]
    pub(crate) fn unpack(bits: u64) -> Self {
        Self {
            segment: (bits >> 32) as u32,
            distance: signed_field(bits as u32, 12, Self::DISTANCE_BITS),
            lane: (bits >> 6) as u8 % 64,
            bytes: Self::bytes_in(bits as u32) as u8,
            manner: [Manner::Plain, Manner::Shared, Manner::Undefined, Manner::Atomic]
                [bits as usize % 4],
        }
    }
}

impl Watch {
    /// The present segment of one of the group's waves.
    pub(crate) fn segment(&mut self, group: [u32; 3], wave: u32) -> u32 {
        let own = &mut self.waves[wave as usize];
        *own.segment.get_or_insert_with(|| {
            let (dispatch, releases) = (self.dispatch.clone(), self.releases.clone());
            let owner = Owner { dispatch, group, wave, epoch: own.epoch, releases };
            let number = lock(&self.dispatch.checker.segments).add(Some(owner));
            if number != FORGOTTEN {
                self.segments.push(Segment { number, wave, epoch: own.epoch });
            }
            number
        })
    }

    /// Other groups' segments of which [`has_seen`](Self::has_seen) is false for every wave.
    #[inline]
    pub(crate) fn unrelated_segments(&self) -> Range<u32> {
        let start = self.dispatch.window.max(self.acquired.saturating_add(1));
        start..self.segments.first().map_or(0, |first| first.number)
    }

    /// Whether `segment` comes before what `wave` does now, without asking about its dispatch or its releases.
    #[inline]
    pub(crate) fn has_seen(&self, wave: u32, segment: u32) -> bool {
        if segment < self.dispatch.window {
            return true;
        }
        let own = &self.waves[wave as usize];
        if self.segments.first().is_none_or(|first| segment < first.number) {
            return segment <= self.acquired;
        }
        match self.own_segment(segment) {
            Some(other) => other.wave == wave || other.epoch < own.epoch || own.has_acquired,
            None => segment <= self.acquired,
        }
    }

    #[inline]
    fn own_segment(&self, number: u32) -> Option<Segment> {
        self.segments.binary_search_by_key(&number, |it| it.number).ok().map(|at| self.segments[at])
    }

    /// Whether `segment` is another wave's of this group, with no barrier between it and what `wave` does now.
    pub(crate) fn is_neighbours(&self, wave: u32, segment: u32) -> bool {
        let epoch = self.waves[wave as usize].epoch;
        self.own_segment(segment).is_some_and(|it| it.wave != wave && it.epoch == epoch)
    }

    /// Whether `wave` may have had a signal from `other`, of its group, that followed the access at `distance`.
    pub(crate) fn follows_signal(&self, wave: u32, other: u32, distance: i32) -> bool {
        let own = &self.waves[wave as usize];
        own.has_polled
            || own.has_acquired
                && self.waves[other as usize].progress.has_signalled(own.epoch, distance)
    }

    /// Whose `earlier` is, if nothing orders it before what `wave` does now. A plain write and a plain access after it
    /// need a release.
    #[inline]
    pub(crate) fn concurrent(
        &self,
        wave: u32,
        earlier: Touch,
        needs_release: bool,
    ) -> Option<Owner> {
        let Touch { segment, distance, .. } = earlier;
        let is_seen = self.has_seen(wave, segment);
        if is_seen && (!needs_release || segment < self.dispatch.window) {
            return None;
        }
        let own = self.own_segment(segment);
        let is_ordered = |other: Segment| {
            other.wave == wave
                || other.epoch < self.waves[wave as usize].epoch
                || self.follows_signal(wave, other.wave, distance)
        };
        if own.is_some_and(is_ordered) {
            return None;
        }
        let segments = lock(&self.dispatch.checker.segments);
        let owner = segments.owner(segment)?;
        // Working programs often have a fence on only one side.
        let is_released = (owner.releases.has_fence() || self.releases.has_fence())
            && owner.releases.covers(owner.wave, owner.epoch, distance);
        let has_ended =
            owner.dispatch.ended.load(Relaxed) <= self.dispatch.started.max(self.acquired);
        (!(has_ended || is_seen && own.is_none() && is_released)).then(|| owner.clone())
    }
}
