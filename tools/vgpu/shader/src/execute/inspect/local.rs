//! Checks accesses to LDS and scratch.

use std::ops::Range;

use super::Inspector;
use super::accesses::{Deed, WordAccess, access_of, bits_of};
use crate::check::lds::{LdsTouch, LdsWord};
use crate::check::ordering::{Manner, Purpose, Touch};
use crate::check::sighting::{Actor, Bug};
use crate::check::undefined::{Mark, Past, Region};

/// Hand-written kernels, such as rocBLAS's, read here to get zeros. No mistaken index reaches so far.
const READ_FOR_ZEROS: Range<u64> = 8 << 20..16 << 20;

impl Inspector<'_, '_> {
    #[inline(always)]
    pub(super) fn check_lds_bounds(
        &mut self,
        deed: Deed,
        lane: usize,
        address: u64,
        bytes: u64,
    ) -> bool {
        let size = u64::from(self.executor.launch.dispatch.lds_bytes);
        address + bytes <= size
            || !(deed == Deed::Read && READ_FOR_ZEROS.contains(&address))
                && self.report_stray(Bug::OutOfBounds, deed, lane, None, || {
                    format!("{} at byte {} of an LDS of {size}", access_of(bytes), address as i32)
                })
    }

    /// Which byte of its work-item's private segment an address of scratch is.
    pub(super) fn private_byte(&self, address: u64) -> i64 {
        let offset = address.wrapping_sub(self.executor.wave.scratch.start) as i64;
        offset.div_euclid(4 * self.executor.wave.lanes() as i64) * 4 + (offset & 3)
    }

    /// `last` is the address of the access's last byte.
    pub(super) fn check_scratch_bounds(&mut self, deed: Deed, lane: usize, last: u64) -> bool {
        let (byte, size) = (self.private_byte(last), self.executor.launch.dispatch.private_bytes);
        (0..size.into()).contains(&byte)
            || self.report_stray(Bug::OutOfBounds, deed, lane, None, || {
                format!("an access up to byte {byte} of a private segment of {size}")
            })
    }

    /// Returns the undefined bytes that the access finds.
    #[inline(always)]
    pub(super) fn lds_word(&mut self, access: WordAccess) -> Mark {
        let (index, own) = (access.address as usize / 4, &self.watch.waves[self.wave as usize]);
        let (mut word, has_acquired) = (self.watch.lds.get(index), own.has_acquired);
        let is_atomic = matches!(access.deed, Deed::Update | Deed::Swap);
        let touch = Touch {
            segment: own.epoch,
            distance: Touch::distance(self.executor.launch.entry(), self.pc),
            lane: access.lane as u8,
            bytes: access.bytes,
            manner: if is_atomic { Manner::Atomic } else { Manner::Plain },
        };
        let mut this = LdsTouch { touch, wave: self.wave as u8 };
        let is_write = access.deed == Deed::Write;
        let last = word.write.touch;
        // A wave that has taken a lock gives it back with a store that looks like any other.
        if is_write
            && has_acquired
            && last.manner == Manner::Atomic
            && last.segment == touch.segment
        {
            self.watch.waves[self.wave as usize].progress.signal(touch.segment);
            this.touch.manner = Manner::Shared;
        } else if let Some((other, action)) = self.lds_rival(&word, this, access.deed) {
            if is_write
                && access.changes_nothing((self.executor.lds[index / 2] >> (index % 2 * 32)) as u32)
            {
                this.touch.manner = Manner::Shared;
            } else {
                self.report_lds_race(access, other, action);
            }
        }
        let mut found = Mark { bytes: word.undefined.bytes & access.bytes, ..word.undefined };
        if found.bytes != 0 && found.past.origin.is_none() && !is_write {
            found = self.originate(access, found, Region::Lds);
        }
        match access.deed {
            Deed::Read
                if word.read.touch.bytes == 0 || word.read.touch.segment != touch.segment =>
            {
                word.read = this
            }
            Deed::Read => {}
            Deed::Update => {
                let Mark { bytes, past } = if found.bytes != 0 { found } else { access.written };
                let bytes = if bytes & access.bytes != 0 { access.bytes } else { 0 };
                word.undefined.overwrite(
                    access.bytes,
                    Mark { bytes, past: Past { is_computed: true, ..past } },
                );
            }
            Deed::Write | Deed::Swap => word.undefined.overwrite(access.bytes, access.written),
        }
        // A plain write stays on record, since it races with other waves' atomics too. So does another wave's
        // atomic, since this wave may go on to read.
        let hides_write = is_atomic
            && last.manner != Manner::Shared
            && last.bytes != 0
            && last.segment == touch.segment
            && (last.manner == Manner::Plain || word.write.meets(this));
        if access.deed != Deed::Read && !hides_write {
            if word.write.wave == this.wave && word.write.touch.segment == touch.segment {
                this.touch.bytes |= word.write.touch.bytes;
            }
            word.write = this;
        }
        self.watch.lds.set(index, word);
        if is_write { Mark::default() } else { found }
    }

    /// Another wave's access that `this` races with, and what it did.
    fn lds_rival(
        &mut self,
        word: &LdsWord,
        this: LdsTouch,
        deed: Deed,
    ) -> Option<(LdsTouch, &'static str)> {
        let (LdsWord { write, read, .. }, entry) = (*word, self.executor.launch.entry());
        let (own, written) = (&self.watch.waves[self.wave as usize], write.touch.manner);
        let is_ordered = |other: LdsTouch| {
            self.watch.follows_signal(self.wave, other.wave.into(), other.touch.distance)
        };
        let meets_write = write.meets(this)
            && match (deed, written) {
                (Deed::Read, Manner::Atomic) => !own.has_polled,
                (Deed::Read | Deed::Write, Manner::Plain) => !is_ordered(write),
                (Deed::Write, _) | (_, Manner::Plain) => !own.has_acquired,
                _ => false,
            };
        let meets_read = read.meets(this)
            && match deed {
                Deed::Write => !is_ordered(read),
                Deed::Update => !own.has_polled,
                Deed::Read | Deed::Swap => false,
            };
        let mut is_meant = |reader: LdsTouch, is_beside_atomic| {
            let purpose = self.purpose_of_read(reader.touch.pc(entry));
            let its = &mut self.watch.waves[usize::from(reader.wave)];
            if purpose == Purpose::Flag {
                (its.has_acquired, its.has_polled) = (true, true);
            }
            purpose == Purpose::Flag || purpose == Purpose::Guess && is_beside_atomic
        };
        if meets_write && !(deed == Deed::Read && is_meant(this, written == Manner::Atomic)) {
            return Some((write, written.verb()));
        }
        (meets_read && !is_meant(read, deed == Deed::Update)).then_some((read, "reads"))
    }

    #[cold]
    fn report_lds_race(
        &mut self,
        access: WordAccess,
        LdsTouch { touch, wave }: LdsTouch,
        action: &'static str,
    ) {
        let this = self.actor(access.deed.verb(), access.lane);
        let pc = touch.pc(this.launch.entry());
        let earlier = Actor { action, pc, wave: wave.into(), lane: touch.lane.into(), ..this };
        let byte = WordAccess { bytes: access.bytes & touch.bytes, ..access }.first_byte();
        self.report(Bug::Race, &[this, earlier], None, || {
            format!("two waves use byte {byte} of the LDS, with no barrier between them")
        });
    }

    /// Returns the undefined bytes that the access finds, and their defined bits. `defined` are those of a write.
    pub(super) fn scratch_word(&mut self, access: WordAccess, defined: u32) -> (Mark, u32) {
        let Some(offset) = access.address.checked_sub(self.executor.wave.scratch.start) else {
            return Default::default();
        };
        let (index, words) =
            (offset as usize / 4, &mut self.watch.waves[self.wave as usize].undefined.scratch);
        if index >= words.len() {
            words.resize(index + 1, (Mark::UNWRITTEN, 0));
        }
        let (mark, known) = &mut words[index];
        if access.deed != Deed::Read {
            mark.overwrite(access.bytes, access.written);
            *known = *known & !bits_of(access.bytes) | defined;
            return Default::default();
        }
        let (found, known) = (Mark { bytes: mark.bytes & access.bytes, ..*mark }, *known);
        match found.bytes != 0 && found.past.origin.is_none() {
            true => (self.originate(access, found, Region::Private), known),
            false => (found, known),
        }
    }
}
