//! Moves data between rows and the host memory behind GPU addresses.
//!
//! Other threads use that memory at the same time, so every access is atomic.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use super::lanes_in_memory::{load_direct, store_direct};
use super::{Executor, Step, Stop, object, stop};
use crate::bits::{join, set_bits};
use crate::operation::memory::Atomic;
use crate::order::Footprint;
use crate::row::{LANES, Row};
use crate::vectors::with_wide_vectors;
use crate::{Access, HaltCause, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub(super) enum Space {
    Global,
    /// Global addresses that must lie in the wave's scratch.
    Scratch,
    Lds,
}

/// The address of each lane's first byte.
pub(super) type Places = [u64; LANES];

/// Some lanes' accesses of the same size, at the workspace's places.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub space: Space,
    pub lanes: u32,
    pub bytes: u8,
    /// The distance between a lane's consecutive words: 4, unless the lanes' memory is interleaved.
    pub stride: u64,
}

impl Request {
    pub(super) fn linear(space: Space, lanes: u32, bytes: u8) -> Self {
        Self { space, lanes, bytes, stride: 4 }
    }

    /// The address of byte `index` of an access that starts at `first`.
    pub(super) fn byte(&self, first: u64, index: usize) -> u64 {
        let offset = first % 4 + index as u64;
        (first & !3).wrapping_add(offset / 4 * self.stride + offset % 4)
    }
}

/// Lanes that can be served together.
enum Batch {
    /// Accesses that lie wholly in one span, and are aligned unless they load consecutive bytes. Adding an address
    /// to `base` gives its host address.
    Direct { base: *mut u8, lanes: u32 },
    /// One lane, whose access is misaligned, crosses spans or is out of range.
    Bytewise(usize),
}

impl Executor<'_> {
    /// Zero-extends accesses of less than a word. Writes only the rows and lanes that the request covers.
    pub(super) fn load(&mut self, request: Request, rows: &mut [Row]) -> Step {
        self.note_load(request);
        with_wide_vectors(
            self,
            #[inline(always)]
            move |executor, _| executor.load_batches(request, rows),
        )
    }

    #[inline(always)]
    fn load_batches(&mut self, mut request: Request, rows: &mut [Row]) -> Step {
        let bytes = usize::from(request.bytes);
        let rows = &mut rows[..bytes.div_ceil(4)];
        while request.lanes != 0 {
            match self.next_batch(&mut request, Access::Read)? {
                Batch::Direct { base, lanes } => {
                    // SAFETY: a direct batch of loads lies in a readable span, which is whole 64-bit words.
                    unsafe {
                        load_direct(
                            base,
                            &self.workspace.places,
                            Request { lanes, ..request },
                            rows,
                        )
                    }
                }
                Batch::Bytewise(lane) => {
                    rows.iter_mut().for_each(|row| row[lane] = 0);
                    for index in 0..bytes {
                        let address = request.byte(self.workspace.places[lane], index);
                        if let Some(host) = self.host_byte(request.space, address, Access::Read)? {
                            // SAFETY: the byte lies in readable memory.
                            let byte = unsafe { AtomicU8::from_ptr(host) }.load(Acquire);
                            rows[index / 4][lane] |= u32::from(byte) << (index % 4 * 8);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    pub(super) fn store(&mut self, mut request: Request, rows: &[Row]) -> Step {
        let bytes = usize::from(request.bytes);
        let rows = &rows[..bytes.div_ceil(4)];
        self.wave.has_unordered_stores |= request.space == Space::Global && request.lanes != 0;
        while request.lanes != 0 {
            match self.next_batch(&mut request, Access::Write)? {
                Batch::Direct { base, lanes } => {
                    // SAFETY: a direct batch's lanes are aligned and lie in writable memory.
                    unsafe {
                        store_direct(
                            base,
                            &self.workspace.places,
                            Request { lanes, ..request },
                            rows,
                        )
                    }
                }
                Batch::Bytewise(lane) => {
                    for index in 0..bytes {
                        let address = request.byte(self.workspace.places[lane], index);
                        if let Some(host) = self.host_byte(request.space, address, Access::Write)? {
                            let byte = (rows[index / 4][lane] >> (index % 4 * 8)) as u8;
                            // SAFETY: the byte lies in writable memory.
                            unsafe { AtomicU8::from_ptr(host) }.store(byte, Release);
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// Like [`load`](Self::load) or [`store`](Self::store), on one half's registers from `first`.
    #[inline(always)]
    pub(super) fn transfer_in_place(
        &mut self,
        mut request: Request,
        access: Access,
        first: u16,
        half: usize,
    ) -> Step {
        let dwords = request.bytes.div_ceil(4).into();
        if access == Access::Read {
            self.note_load(request);
        }
        self.wave.has_unordered_stores |=
            access == Access::Write && request.space == Space::Global && request.lanes != 0;
        while request.lanes != 0 {
            match self.next_batch(&mut request, access)? {
                Batch::Direct { base, lanes } => {
                    let (places, batch) = (&self.workspace.places, Request { lanes, ..request });
                    let rows = &mut self.wave.rows_mut(first, half)[..dwords];
                    // SAFETY: a direct batch is aligned as its access needs, in a span that allows it.
                    unsafe {
                        if access == Access::Read {
                            load_direct(base, places, batch, rows)
                        } else {
                            store_direct(base, places, batch, rows)
                        }
                    }
                }
                Batch::Bytewise(lane) => self.transfer_lane(
                    Request { lanes: 1 << lane, ..request },
                    access,
                    first,
                    half,
                )?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn transfer_lane(&mut self, request: Request, access: Access, first: u16, half: usize) -> Step {
        let mut rows = *self.wave.rows(first, half);
        if access == Access::Read {
            self.load(request, &mut rows)
        } else {
            self.store(request, &rows)
        }?;
        *self.wave.rows_mut(first, half) = rows;
        Ok(())
    }

    /// Loads `bytes` into scalar registers, if `address` is a multiple of 4 and they lie in one span.
    #[inline]
    pub(super) fn load_sgprs(&mut self, address: u64, first: u8, bytes: u8) -> Step<bool> {
        let span = self.translate(address, Access::Read)?;
        if !address.is_multiple_of(4) || !holds(&span, address, bytes.into()) {
            return Ok(false);
        }
        if self.wave.holds.are_possible() {
            self.wave.holds.note_load(Footprint::of(1, |_| address as u32), false);
        }
        let host = span.host.wrapping_add((address - span.start) as usize);
        if bytes == 8 && address.is_multiple_of(8) {
            // SAFETY: the pair is aligned and lies in readable memory.
            self.wave.set_pair(first, unsafe { AtomicU64::from_ptr(host.cast()) }.load(Acquire));
            return Ok(true);
        }
        for word in 0..bytes / 4 {
            // SAFETY: each word is aligned and lies in readable memory.
            let cell = unsafe { AtomicU32::from_ptr(host.cast::<u32>().add(word.into())) };
            self.wave.set_sgpr(first + word, cell.load(Acquire));
        }
        Ok(true)
    }

    /// Applies `atomic` lane by lane, and replaces the `first` operand by what memory held.
    pub(super) fn update(
        &mut self,
        request: Request,
        atomic: Atomic,
        first: &mut [Row],
        second: &[Row],
    ) -> Step {
        let wide = request.bytes == 8;
        for lane in set_bits(request.lanes) {
            let address = self.workspace.places[lane];
            if !address.is_multiple_of(request.bytes.into()) || wide && request.stride != 4 {
                return stop(Stop::Trap(HaltCause::MemoryViolation));
            }
            let span = self.span(request.space, address, Access::Atomic)?;
            if !holds(&span, address, request.bytes.into()) {
                return stop(Stop::Fault { address, access: Access::Atomic });
            }
            let host = span.host.wrapping_add((address - span.start) as usize);
            let operand = |rows: &[Row]| join(rows[0][lane], if wide { rows[1][lane] } else { 0 });
            let (a, b) = (operand(first), operand(second));
            if wide {
                // SAFETY: the address is aligned, and lies in memory that allows atomics.
                let cell = unsafe { AtomicU64::from_ptr(host.cast()) };
                let old = cell.update(SeqCst, SeqCst, |old| (atomic.combine)(old, a, b));
                (first[0][lane], first[1][lane]) = (old as u32, (old >> 32) as u32);
            } else {
                // SAFETY: the address is aligned, and lies in memory that allows atomics.
                let cell = unsafe { AtomicU32::from_ptr(host.cast()) };
                first[0][lane] =
                    cell.update(SeqCst, SeqCst, |old| (atomic.combine)(old.into(), a, b) as u32);
            }
        }
        Ok(())
    }

    /// Takes the request's first lane out of it, with every other that the same span serves.
    #[inline(always)]
    fn next_batch(&mut self, request: &mut Request, access: Access) -> Step<Batch> {
        let lane = request.lanes.trailing_zeros() as usize;
        let address = self.workspace.places[lane];
        let span = self.span(request.space, address, access)?;
        let bytes = u64::from(request.bytes);
        let extent = if bytes <= 4 { bytes } else { (bytes / 4 - 1) * request.stride + 4 };
        let may_straddle = access == Access::Read && request.stride == 4;
        let misalignment = if may_straddle { 0 } else { bytes.next_power_of_two().min(4) - 1 };
        if address & misalignment != 0 || !holds(&span, address, extent) {
            request.lanes &= !(1 << lane);
            return Ok(Batch::Bytewise(lane));
        }
        let (places, last) = (&self.workspace.places, (span.len - extent).min(i64::MAX as u64));
        let lanes = if serves_all(places, span.start, last, misalignment) {
            request.lanes
        } else {
            request.lanes & served_lanes(places, span.start, last, misalignment)
        };
        request.lanes &= !lanes;
        Ok(Batch::Direct { base: span.host.wrapping_sub(span.start as usize), lanes })
    }

    /// `None` for a read beyond the LDS, which gives zero.
    fn host_byte(&mut self, space: Space, address: u64, access: Access) -> Step<Option<*mut u8>> {
        let span = self.span(space, address, access)?;
        Ok(holds(&span, address, 1)
            .then(|| span.host.wrapping_add((address - span.start) as usize)))
    }

    /// The memory around `address` that this access may use.
    #[inline(always)]
    fn span(&mut self, space: Space, address: u64, access: Access) -> Step<Span> {
        match space {
            Space::Global => self.translate(address, access),
            Space::Lds => {
                let len = size_of_val(self.lds) as u64;
                if address >= len && access != Access::Read {
                    return self.beyond_lds(address);
                }
                Ok(Span { start: 0, len, host: self.lds.as_mut_ptr().cast() })
            }
            Space::Scratch => {
                let slot = self.wave.scratch.clone();
                if !slot.contains(&address) {
                    return self.beyond_scratch(address);
                }
                let span = self.translate(address, access)?;
                let (start, end) =
                    (span.start.max(slot.start), span.start.saturating_add(span.len).min(slot.end));
                Ok(Span {
                    start,
                    len: end - start,
                    host: span.host.wrapping_add((start - span.start) as usize),
                })
            }
        }
    }

    #[inline(always)]
    pub(super) fn translate(&mut self, address: u64, access: Access) -> Step<Span> {
        if let Some(span) = self.translations.get(address, access) {
            return Ok(span);
        }
        // Addresses have 48 bits, sign-extended. The apertures lie in the hole between.
        if (address as i64) << 16 >> 16 != address as i64 {
            return stop(Stop::Trap(HaltCause::MemoryViolation));
        }
        let Some(span) = self.bus.translate(address, access) else {
            return stop(Stop::Fault { address, access });
        };
        self.translations.insert(address, access, span);
        Ok(span)
    }

    #[cold]
    fn beyond_lds<T>(&self, address: u64) -> Step<T> {
        let bytes = self.launch.dispatch.lds_bytes;
        object(format!(
            "writes to LDS at byte {address}, but the dispatch has {bytes} bytes of LDS"
        ))
    }

    #[cold]
    fn beyond_scratch<T>(&self, address: u64) -> Step<T> {
        let dispatch = &self.launch.dispatch;
        let (needed, given) =
            (self.launch.scratch_needed(), u64::from(dispatch.scratch.wave_bytes));
        let offset = address.wrapping_sub(self.wave.scratch.start);
        let (rule, reason) = if offset < needed {
            (
                "S4",
                format!("the queue gives each wave {given} bytes, and the dispatch needs {needed}"),
            )
        } else {
            let lane_offset = offset as i64 / (4 * self.wave.lanes() as i64) * 4;
            let size = dispatch.private_bytes;
            (
                "S10",
                format!(
                    "byte {lane_offset} of a work-item's private segment, which has {size} bytes with its stack"
                ),
            )
        };
        stop(Stop::Objection {
            rule: Some(rule),
            what: format!("goes past the wave's scratch: {reason}"),
        })
    }
}

/// Negative unless `place` is aligned, and at most `last` bytes after `start`.
#[inline(always)]
fn flaws(place: u64, start: u64, last: u64, misalignment: u64) -> u64 {
    // Only 64-bit arithmetic, which vectorises where comparisons that narrow to a mask do not.
    let offset = place.wrapping_sub(start);
    offset | last.wrapping_sub(offset) | (place & misalignment).wrapping_neg()
}

#[inline(always)]
pub(super) fn serves_all(places: &Places, start: u64, last: u64, misalignment: u64) -> bool {
    places.iter().fold(0, |all, &place| all | flaws(place, start, last, misalignment)) >> 63 == 0
}

#[inline(always)]
pub(super) fn served_lanes(places: &Places, start: u64, last: u64, misalignment: u64) -> u32 {
    let mut refused = 0;
    for (lane, &place) in places.iter().enumerate() {
        refused |= flaws(place, start, last, misalignment) >> 63 << lane;
    }
    !refused as u32
}

fn holds(span: &Span, address: u64, bytes: u64) -> bool {
    span.len.checked_sub(bytes).is_some_and(|last| address.wrapping_sub(span.start) <= last)
}
