//! Checks accesses to the program's allocations.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use super::Inspector;
use super::accesses::{Deed, WordAccess, access_of};
use crate::Access;
use crate::check::FRESH_WORD;
use crate::check::allocations::Allocation;
use crate::check::lock;
use crate::check::ordering::{Manner, Owner, Purpose, Touch};
use crate::check::sighting::{Actor, Bug};
use crate::check::undefined::{Mark, Region};
use crate::wave::GARBAGE;

const RECENT_ALLOCATIONS: usize = 8;

impl Inspector<'_, '_> {
    /// Whether `bytes` at `address` may be used. `last` becomes the allocation that has them, if any does.
    #[inline(always)]
    pub(super) fn check_allocation(
        &mut self,
        last: &mut Option<Arc<Allocation>>,
        deed: Deed,
        lane: usize,
        address: u64,
        bytes: u64,
    ) -> bool {
        if !last.as_ref().is_some_and(|it| it.is_near(address)) {
            *last = self.allocation_around(address);
        }
        let Some(allocation) = last else {
            return self.executor.replays_faults
                || self.word_at(address & !3).is_some()
                || self.report_stray(Bug::Fault, deed, lane, None, || {
                    format!("{} at {address:#x}, which is not mapped", access_of(bytes))
                });
        };
        let (offset, size) = (address.wrapping_sub(allocation.address) as i64, allocation.bytes);
        let place = Some((allocation.address, size));
        if allocation.is_freed() {
            return self.report_stray(Bug::UseAfterFree, deed, lane, place, || {
                format!(
                    "{} at byte {offset} of an allocation that has been freed",
                    access_of(bytes)
                )
            });
        }
        offset >= 0 && offset as u64 + bytes <= size
            || self.report_stray(Bug::OutOfBounds, deed, lane, place, || {
                format!("{} at byte {offset} of an allocation of {size}", access_of(bytes))
            })
    }

    fn allocation_around(&mut self, address: u64) -> Option<Arc<Allocation>> {
        self.recent_around(address).map(|index| self.watch.recent[index].clone())
    }

    /// Where among the group's recent allocations the one for `address` is, once it has been put there.
    #[inline]
    pub(super) fn recent_around(&mut self, address: u64) -> Option<usize> {
        let recent = &mut self.watch.recent;
        recent.iter().position(|it| it.is_near(address)).or_else(|| {
            let found = lock(&self.watch.dispatch.checker.allocations).around(address)?;
            recent.truncate(RECENT_ALLOCATIONS - 1);
            recent.insert(0, found);
            Some(0)
        })
    }

    /// Returns the undefined bytes that the access finds.
    #[inline(always)]
    pub(super) fn global_word(&mut self, allocation: &Allocation, access: WordAccess) -> Mark {
        let Some(cell) = allocation.cell(access.address - allocation.address) else {
            return Mark::default();
        };
        let (last, read) =
            (Touch::unpack(cell.write.load(Relaxed)), Touch::unpack(cell.read.load(Relaxed)));
        let manner = match access.deed {
            Deed::Update | Deed::Swap => Manner::Atomic,
            _ if access.is_coherent => Manner::Shared,
            _ => Manner::Plain,
        };
        let is_shared = manner != Manner::Plain;
        let mut touch = Touch {
            segment: self.watch.segment(self.executor.group, self.wave),
            distance: Touch::distance(self.executor.launch.entry(), self.pc),
            lane: access.lane as u8,
            bytes: access.bytes,
            manner,
        };
        let region = Region::Allocation(allocation.address, allocation.bytes);
        let may_be_fresh = last.bytes == 0 || last.manner == Manner::Undefined;
        let found = match access.deed {
            Deed::Read | Deed::Update
                if may_be_fresh && self.is_fresh(allocation, access.address, last) =>
            {
                self.originate(access, Mark::UNWRITTEN, region)
            }
            _ => Mark::default(),
        };
        let own = &mut self.watch.waves[self.wave as usize];
        // A wave that has taken a lock gives it back with a store that may look like any other.
        if access.deed == Deed::Write && own.has_acquired && last.manner == Manner::Atomic {
            own.progress.signal(own.epoch);
            touch.manner = Manner::Shared;
        } else if let Some((other, owner, action)) = self.rival(access.deed, touch, last, read) {
            if access.deed == Deed::Write
                && self.word_at(access.address).is_some_and(|it| access.changes_nothing(it))
            {
                touch.manner = Manner::Shared;
            } else {
                self.report_race(allocation, access, owner.actor(other, action), other.bytes);
            }
        }
        if access.deed == Deed::Read {
            // Of concurrent reads the first stays, since the later reader may go on to write.
            if !is_shared && (read.bytes == 0 || self.watch.has_seen(self.wave, read.segment)) {
                cell.read.store(touch.pack(), Relaxed);
            }
            return found;
        }
        let doubts = access.written.bytes & access.bytes;
        if found.bytes != 0 {
            self.report_use(found.past, access.deed.verb(), access.lane);
        } else if doubts != 0 && (access.written.past.is_computed || access.deed == Deed::Update) {
            self.report_use(access.written.past, "stores a result of it", access.lane);
        } else if doubts != 0 {
            touch.manner = Manner::Undefined;
        }
        if last.segment == touch.segment && last.manner == touch.manner {
            touch.bytes |= last.bytes;
        }
        // A plain write stays on record, since it races with other waves' atomics too. So does another wave's
        // atomic, since this wave may go on to read.
        let hides_write = is_shared
            && last.segment >= self.watch.dispatch.window
            && (last.manner == Manner::Plain
                || last.manner == Manner::Atomic && !self.watch.has_seen(self.wave, last.segment));
        if !hides_write {
            cell.record_write(touch);
        }
        Mark::default()
    }

    /// The earlier access that `touch` races with, among a word's `last` write and its `read`, and what it did.
    #[inline(always)]
    fn rival(
        &mut self,
        deed: Deed,
        touch: Touch,
        last: Touch,
        read: Touch,
    ) -> Option<(Touch, Owner, &'static str)> {
        let window = self.watch.dispatch.window;
        let meets = |other: Touch| {
            other.segment >= window
                && other.segment != touch.segment
                && other.bytes & touch.bytes != 0
        };
        let is_plain = touch.manner == Manner::Plain;
        let meets_write = meets(last)
            && match (deed, last.manner) {
                (Deed::Read, _) if !is_plain => {
                    // The flag that it looks at may have been set by any store.
                    let is_flag = self.watch.is_neighbours(self.wave, last.segment);
                    self.watch.waves[self.wave as usize].has_polled |= is_flag;
                    false
                }
                (Deed::Read, Manner::Atomic) => self.purpose_of_read(self.pc) == Purpose::Data,
                (_, manner) => manner.is_plain() || deed == Deed::Write && is_plain,
            };
        if meets_write
            && let Some(owner) =
                self.watch.concurrent(self.wave, last, is_plain && last.manner.is_plain())
        {
            return Some((last, owner, last.manner.verb()));
        }
        if !meets(read) || !(deed == Deed::Update || deed == Deed::Write && is_plain) {
            return None;
        }
        let owner = self.watch.concurrent(self.wave, read, false)?;
        let pc = read.pc(owner.dispatch.launch.entry());
        (is_plain || self.purpose_of_read(pc) == Purpose::Data).then_some((read, owner, "reads"))
    }

    /// The CPU and the copy engines write unseen, so the contents must show that nothing has.
    #[inline(always)]
    fn is_fresh(&mut self, allocation: &Allocation, address: u64, last: Touch) -> bool {
        match self.word_at(address) {
            Some(FRESH_WORD | GARBAGE) if last.bytes != 0 => true,
            // One word in four billion has this value by chance, so a neighbour must bear it out.
            Some(FRESH_WORD) => [address - 4, address + 4].into_iter().any(|neighbour| {
                let offset = neighbour.wrapping_sub(allocation.address);
                let is_known =
                    || allocation.cell(offset).is_some_and(|it| it.write.load(Relaxed) != 0);
                allocation.bytes < 8
                    || offset < allocation.bytes
                        && (is_known() || self.word_at(neighbour) == Some(FRESH_WORD))
            }),
            _ => false,
        }
    }

    #[inline(always)]
    fn word_at(&mut self, address: u64) -> Option<u32> {
        let span = self.executor.translate(address, Access::Read).ok()?;
        let host = span.host.wrapping_add((address - span.start) as usize);
        // SAFETY: the address is that of an aligned word, in a readable span of whole words.
        Some(unsafe { AtomicU32::from_ptr(host.cast()) }.load(Relaxed))
    }

    /// `bytes` are those of the word that `earlier` has touched.
    #[cold]
    fn report_race(
        &mut self,
        allocation: &Allocation,
        access: WordAccess,
        earlier: Actor<'_>,
        bytes: u8,
    ) {
        let this = self.actor(access.deed.verb(), access.lane);
        let who = match std::ptr::eq(earlier.launch, &self.watch.dispatch.launch) {
            true if earlier.group == this.group => "two waves of a work-group",
            true => "two work-groups",
            false => "two dispatches",
        };
        let byte =
            WordAccess { bytes: access.bytes & bytes, ..access }.first_byte() - allocation.address;
        self.report(
            Bug::Race,
            &[this, earlier],
            Some((allocation.address, allocation.bytes)),
            || format!("{who} use byte {byte} of an allocation, and nothing orders them"),
        );
    }
}
