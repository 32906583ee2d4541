//! Checks accesses to LDS and scratch.

use std::ops::Range;

use super::Inspector;
use super::accesses::{Deed, WordAccess};
use crate::check::lds::LdsTouch;
use crate::check::ordering::{Manner, Touch};
use crate::check::sighting::{Actor, Bug};
use crate::check::undefined::{Mark, Past};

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
                    format!(
                        "an access of {bytes} bytes at byte {} of an LDS of {size}",
                        address as i32
                    )
                })
    }

    /// `last` is the address of the access's last byte.
    pub(super) fn check_scratch_bounds(&mut self, deed: Deed, lane: usize, last: u64) -> bool {
        let (wave, size) = (&*self.executor.wave, self.executor.launch.dispatch.private_bytes);
        let offset = last.wrapping_sub(wave.scratch.start) as i64;
        let byte = offset.div_euclid(4 * wave.lanes() as i64) * 4 + (offset & 3);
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
            manner: if is_atomic { Manner::Shared } else { Manner::Plain },
        };
        let mut this = LdsTouch { touch, wave: self.wave as u8 };
        let is_write = access.deed == Deed::Write;
        let rival = match () {
            () if has_acquired => None,
            () if word.write.meets(this)
                && (is_write || word.write.touch.manner == Manner::Plain) =>
            {
                Some((word.write, "writes"))
            }
            () if word.read.meets(this) && is_write => Some((word.read, "reads")),
            () => None,
        };
        if let Some((other, action)) = rival {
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
            found = self.originate(access, found, None);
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
        // A plain write stays on record, since it races with other waves' atomics too.
        let last = word.write.touch;
        let hides_write = is_atomic
            && last.manner == Manner::Plain
            && last.bytes != 0
            && last.segment == touch.segment;
        if access.deed != Deed::Read && !hides_write {
            if word.write.wave == this.wave && word.write.touch.segment == touch.segment {
                this.touch.bytes |= word.write.touch.bytes;
            }
            word.write = this;
        }
        self.watch.lds.set(index, word);
        if is_write { Mark::default() } else { found }
    }

    #[cold]
    fn report_lds_race(
        &mut self,
        access: WordAccess,
        LdsTouch { touch, wave }: LdsTouch,
        action: &'static str,
    ) {
        let this = self.actor(access.deed.verb(), access.lane);
        let action = if touch.manner == Manner::Shared { "writes or updates" } else { action };
        let pc = touch.pc(this.launch.entry());
        let earlier = Actor { action, pc, wave: wave.into(), lane: touch.lane.into(), ..this };
        let byte = WordAccess { bytes: access.bytes & touch.bytes, ..access }.first_byte();
        self.report(Bug::Race, &[this, earlier], None, || {
            format!("two waves use byte {byte} of the LDS, with no barrier between them")
        });
    }

    /// Scratch only carries undefined bytes, as a spilled register must. It starts with none.
    pub(super) fn scratch_word(&mut self, access: WordAccess) -> Mark {
        let words = &mut self.watch.waves[self.wave as usize].undefined.scratch;
        if words.is_empty() && access.written.bytes == 0 {
            return Mark::default();
        }
        let mut mark = words.get(&access.address).copied().unwrap_or_default();
        if access.deed == Deed::Read {
            return mark;
        }
        mark.overwrite(access.bytes, access.written);
        if mark.bytes == 0 {
            words.remove(&access.address)
        } else {
            words.insert(access.address, mark)
        };
        Mark::default()
    }
}
