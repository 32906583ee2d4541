//! Splits a memory instruction into each lane's accesses to single words, and carries undefined bits between
//! those and the registers.

use super::Inspector;
use crate::bits::{ones, set_bits, signed_field};
use crate::check::effects::{Register, VECTOR};
use crate::check::ordering::Touch;
use crate::check::sighting::Bug;
use crate::check::undefined::{Mark, Origin, Past, Region};
use crate::check::waits::Stream;
use crate::execute::host::{Request, Space};
use crate::execute::memory::Half;
use crate::instruction::{Addressing, Memory, Operand, Policy, ScalarMemory};
use crate::operation::memory::{Action, Exchange, Part, ScalarAction, ScalarBase};
use crate::row::LANES;
use crate::target::{CacheBits, Family};
use crate::wave::half_of;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Deed {
    Read,
    Write,
    /// An atomic whose outcome depends on what memory holds.
    Update,
    /// One whose outcome does not.
    Swap,
}

impl Deed {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::Read => "reads",
            Self::Write => "writes",
            Self::Update | Self::Swap => "updates atomically",
        }
    }
}

/// What one lane does to one aligned word.
#[derive(Clone, Copy)]
pub(super) struct WordAccess {
    pub deed: Deed,
    /// It goes past the caches, as a relaxed atomic load or store does.
    pub is_coherent: bool,
    pub lane: usize,
    pub address: u64,
    /// A bit for each byte that it touches.
    pub bytes: u8,
    /// What a write puts there, if that is known, and its undefined bytes.
    pub value: Option<u32>,
    pub written: Mark,
}

impl WordAccess {
    /// Whether it writes what `word` holds already.
    pub(super) fn changes_nothing(&self, word: u32) -> bool {
        self.value.is_some_and(|value| (value ^ word) & bits_of(self.bytes) == 0)
    }

    pub(super) fn first_byte(&self) -> u64 {
        self.address + u64::from(self.bytes.trailing_zeros())
    }
}

pub(super) fn access_of(bytes: u64) -> String {
    format!("an access of {bytes} byte{}", if bytes == 1 { "" } else { "s" })
}

pub(super) fn bits_of(bytes: u8) -> u32 {
    u32::from_le_bytes([1, 2, 4, 8].map(|byte| if bytes & byte != 0 { 0xff } else { 0 }))
}

/// The bytes that count as undefined in memory. For a mere copy that takes all their bits, since the others may be a
/// bit-field that has been set.
fn bytes_of(bits: u32, any_bit_counts: bool) -> u8 {
    let counts = |bits: u8| if any_bit_counts { bits != 0 } else { bits == 0xff };
    (0..4).fold(0, |bytes, byte| bytes | u8::from(counts(bits.to_le_bytes()[byte])) << byte)
}

/// One of an instruction's one or two accesses, for all lanes.
struct Transfer {
    deed: Deed,
    is_coherent: bool,
    bytes: u8,
    /// The first register of what it writes to memory, and how many bits into it that starts.
    data: Option<(Register, u32)>,
    /// What it finds undefined: a bit for each byte of each lane.
    found: [u16; 64],
    /// The bits of those bytes that are defined all the same, after their lane and word.
    defined: Vec<(usize, usize, u32)>,
    past: Past,
}

impl Transfer {
    fn new(deed: Deed, is_coherent: bool, bytes: u8, data: Option<(Register, u32)>) -> Self {
        let (found, defined, past) = ([0; 64], Vec::new(), Past::default());
        Self { deed, is_coherent, bytes, data, found, defined, past }
    }

    /// Whether each register is one word of memory, for a lane that starts `skew` bytes into one.
    fn has_whole_words(&self, skew: u32) -> bool {
        skew == 0 && self.bytes.is_multiple_of(4)
    }
}

impl Inspector<'_, '_> {
    /// Returns the streams in which the instruction counts.
    pub(super) fn memory(&mut self, memory: &Memory) -> &'static [Stream] {
        let (deed, bytes, part) = match memory.action {
            Action::Exchange(Exchange::Append | Exchange::Consume) => {
                (Deed::Update, 0, Part::Whole)
            }
            Action::Exchange(_) => {
                self.compute();
                return &[Stream::Lds];
            }
            Action::Load { bytes, part, .. } => (Deed::Read, bytes, part),
            Action::Transposed(load) => (Deed::Read, load.bytes, Part::Whole),
            Action::Store { bytes, part } => (Deed::Write, bytes, part),
            Action::Atomic(atomic) => {
                let name = self.instruction.name;
                let swaps = name.contains("xchg") || name.contains("_swap");
                (if swaps { Deed::Swap } else { Deed::Update }, atomic.bytes, Part::Whole)
            }
            // The size is in a descriptor. These are left unchecked.
            Action::Formatted { store, .. } => {
                (if store { Deed::Write } else { Deed::Read }, 0, Part::Whole)
            }
        };
        self.require_defined(self.effects.addresses, "makes an address of it");
        let (offsets, count) = match memory.addressing {
            Addressing::LdsPair { offsets, unit, .. } => {
                (offsets.map(|it| i32::from(it) * i32::from(unit)), 2)
            }
            _ => ([memory.offset; 2], 1),
        };
        let (dwords, is_coherent) =
            (usize::from(bytes.div_ceil(4)), self.is_coherent(memory.policy));
        let (mut has_lds, mut has_global, mut has_scratch) = (false, false, false);
        for (index, &offset) in offsets[..count].iter().enumerate().filter(|_| bytes > 0) {
            let data = self.effects.reads.get(self.effects.addresses + index * dwords);
            let data = data.map(|&first| (first, if part == Part::High { 16 } else { 0 }));
            let mut transfer = Transfer::new(deed, is_coherent, bytes, data);
            for half in 0..self.executor.wave.halves {
                let lanes = half_of(self.executor.wave.exec(), half);
                if lanes == 0 {
                    continue;
                }
                let requests =
                    self.executor.requests(memory, offset, bytes, Half { index: half, lanes });
                for request in requests.into_iter().flatten().filter(|it| it.lanes != 0) {
                    match request.space {
                        Space::Lds => has_lds = true,
                        Space::Global => has_global = true,
                        Space::Scratch => has_scratch = true,
                    }
                    self.visit(&mut transfer, request, half);
                }
                if deed == Deed::Read && memory.result.is_none() {
                    let request =
                        self.executor.locate_lds_by_lane(offset, 4 * dwords as u8, half, lanes);
                    let mut write = Transfer::new(Deed::Write, is_coherent, request.bytes, None);
                    self.visit(&mut write, request, half);
                }
            }
            let results = self.effects.writes.get(index * dwords..(index + 1) * dwords);
            if !matches!(memory.action, Action::Transposed(_)) {
                let is_signed = matches!(memory.action, Action::Load { signed: true, .. });
                self.take_result(&transfer, results.unwrap_or_default(), part, is_signed);
            }
        }
        if bytes == 0 || matches!(memory.action, Action::Transposed(_)) {
            self.define_results();
        }
        let has_result = deed == Deed::Read || memory.result.is_some();
        if has_lds || has_global {
            self.note_order(deed, is_coherent, has_result, has_global);
        }
        let has_other = has_global || has_scratch;
        // From gfx10 on, what has no result has a counter of its own.
        let counts = has_result || self.executor.launch.family().is_gcn();
        // There a flat access also takes its turn in the stream that it does not need.
        if matches!(memory.addressing, Addressing::Flat { .. })
            && !self.executor.launch.family().is_gcn()
        {
            let waits = &mut self.watch.waves[self.wave as usize].waits;
            match (has_lds, has_other) {
                (false, _) => waits.pass(Stream::Lds),
                (true, false) if counts => waits.pass(Stream::Vector),
                _ => {}
            }
        }
        match memory.addressing {
            Addressing::Lds { .. } | Addressing::LdsPair { .. } | Addressing::LdsToLds { .. } => {
                &[Stream::Lds]
            }
            Addressing::Flat { .. } if has_lds && has_other && counts => {
                &[Stream::Vector, Stream::Lds]
            }
            Addressing::Flat { .. } if has_lds => &[Stream::Lds],
            _ if counts => &[Stream::Vector],
            _ => &[],
        }
    }

    /// What an access to global memory, or else to LDS, means for the order of other accesses.
    #[inline(always)]
    pub(super) fn note_order(
        &mut self,
        deed: Deed,
        is_coherent: bool,
        has_result: bool,
        is_global: bool,
    ) {
        let is_atomic = matches!(deed, Deed::Update | Deed::Swap);
        let is_signal = is_atomic || is_coherent && is_global;
        if is_global && deed != Deed::Read {
            self.note_write(is_signal);
        }
        if is_global && is_signal && has_result {
            self.acquire_global();
        }
        let distance = Some(Touch::distance(self.executor.launch.entry(), self.pc));
        let own = &mut self.watch.waves[self.wave as usize];
        if is_atomic {
            own.progress.signal(own.epoch);
            own.has_acquired |= has_result;
        } else {
            own.progress.accessed = own.progress.accessed.max(distance);
        }
        if is_global && deed == Deed::Write && !is_coherent {
            own.progress.stored = own.progress.stored.max(distance);
        }
    }

    fn is_coherent(&self, policy: Policy) -> bool {
        match self.executor.launch.design().cache_bits {
            CacheBits::ScopeAndHint => policy.scope != 0,
            CacheBits::Scope => policy.glc || policy.dlc,
            // gfx11 marks a store that should not be cached with the same bit.
            _ => policy.glc && !(policy.slc && self.executor.launch.family() != Family::Gfx9),
        }
    }

    /// Goes through the words of each lane of `request`, whose places are in the workspace.
    fn visit(&mut self, transfer: &mut Transfer, request: Request, half: usize) {
        let undefined = &self.watch.waves[self.wave as usize].undefined;
        let is_defined = |(first, _): (Register, u32)| {
            (first..first + Register::from(transfer.bytes.div_ceil(4)))
                .all(|it| undefined.get(it).is_none())
        };
        let is_write = transfer.deed == Deed::Write;
        let is_plain =
            transfer.deed == Deed::Read || is_write && transfer.data.is_none_or(is_defined);
        let may_unlock = is_write && self.watch.waves[self.wave as usize].has_acquired;
        let is_racy =
            is_write && is_plain && !transfer.is_coherent && request.space != Space::Scratch;
        if let Some(data) = transfer.data.filter(|_| is_racy) {
            self.check_lanes_of_store(request, half, data);
        }
        let lanes = match request.space {
            Space::Global if is_plain && !transfer.is_coherent && request.stride == 4 => {
                self.note_global(request, half, is_write)
            }
            Space::Lds if is_plain && !may_unlock => self.note_lds(request, half, is_write),
            _ => request.lanes,
        };
        if lanes != 0 {
            self.visit_lanes(transfer, Request { lanes, ..request }, half);
        }
    }

    #[inline(never)]
    fn visit_lanes(&mut self, transfer: &mut Transfer, request: Request, half: usize) {
        let (places, lanes, mut allocation) = (self.executor.workspace.places, request.lanes, None);
        for lane in set_bits(lanes) {
            let (first, lane) = (places[lane], half * LANES + lane);
            let (skew, bytes) = (first as u32 % 4, transfer.bytes.into());
            let is_within = match request.space {
                Space::Global => {
                    self.check_allocation(&mut allocation, transfer.deed, lane, first, bytes)
                }
                Space::Lds => self.check_lds_bounds(transfer.deed, lane, first, bytes),
                Space::Scratch => self.check_scratch_bounds(
                    transfer.deed,
                    lane,
                    request.byte(first, bytes as usize - 1),
                ),
            };
            if !is_within {
                continue;
            }
            let (values, doubts, past) = self.data_of(transfer, request.space, lane, skew);
            let (mut touched, mut found) = ((ones(bytes as u32) as u32) << skew, 0);
            for word in 0..5 {
                let access = WordAccess {
                    deed: transfer.deed,
                    is_coherent: transfer.is_coherent,
                    lane,
                    address: (first & !3) + word as u64 * request.stride,
                    bytes: touched as u8 % 16,
                    value: values.map(|values| values[word]),
                    written: Mark { bytes: (doubts >> (4 * word)) as u8 % 16, past },
                };
                let mark = match (request.space, &allocation) {
                    (Space::Global, Some(allocation)) => self.global_word(allocation, access),
                    (Space::Global, None) => Mark::default(),
                    (Space::Lds, _) => self.lds_word(access),
                    (Space::Scratch, _) => self.visit_scratch(transfer, access, word, skew),
                };
                if mark.bytes & access.bytes != 0 {
                    found |= u32::from(mark.bytes & access.bytes) << (4 * word);
                    transfer.past = mark.past;
                }
                touched >>= 4;
                if touched == 0 {
                    break;
                }
            }
            transfer.found[lane] = (found >> skew) as u16;
        }
    }

    /// Whole words keep each bit's state there. Otherwise a byte with any defined bit counts as defined.
    fn visit_scratch(
        &mut self,
        transfer: &mut Transfer,
        access: WordAccess,
        word: usize,
        skew: u32,
    ) -> Mark {
        let (undefined, is_whole) =
            (&self.watch.waves[self.wave as usize].undefined, transfer.has_whole_words(skew));
        let data = transfer.data.filter(|_| is_whole);
        let doubt = data.and_then(|(first, _)| undefined.get(first + word as Register));
        let (mut mark, defined) =
            self.scratch_word(access, doubt.map_or(0, |it| !it.bits[access.lane]));
        if !is_whole {
            mark.bytes &= bytes_of(!defined, false);
        } else if defined & bits_of(mark.bytes) != 0 {
            transfer.defined.push((access.lane, word, defined));
        }
        mark
    }

    /// The words that a lane writes, moved `skew` bytes up, with a bit for each undefined byte.
    #[inline(always)]
    fn data_of(
        &self,
        transfer: &Transfer,
        space: Space,
        lane: usize,
        skew: u32,
    ) -> (Option<[u32; 5]>, u32, Past) {
        let (mut words, mut doubts, mut past) = ([0; 5], 0, Past::default());
        let Some((first, low)) = transfer.data else { return (None, doubts, past) };
        for word in 0..transfer.bytes.div_ceil(4).into() {
            let register = first + word as Register;
            let value =
                u64::from(self.executor.wave.lane(register - VECTOR, lane) >> low) << (8 * skew);
            (words[word], words[word + 1]) = (words[word] | value as u32, (value >> 32) as u32);
            if let Some(doubt) = self.watch.waves[self.wave as usize].undefined.get(register)
                && doubt.bits[lane] != 0
            {
                let any_bit_counts = match space {
                    Space::Scratch => transfer.has_whole_words(skew),
                    _ => doubt.past.is_computed,
                };
                doubts |=
                    u32::from(bytes_of(doubt.bits[lane] >> low, any_bit_counts)) << (4 * word);
                past = if past.is_computed { past } else { doubt.past };
            }
        }
        (Some(words), doubts << skew, past)
    }

    fn take_result(
        &mut self,
        transfer: &Transfer,
        registers: &[Register],
        part: Part,
        is_signed: bool,
    ) {
        let exec = self.executor.wave.exec();
        let undefined = &mut self.watch.waves[self.wave as usize].undefined;
        if undefined.has_none() && transfer.past.origin.is_none() {
            return;
        }
        let (low, replaced) = match part {
            Part::Low if !self.executor.launch.dispatch.has_sram_ecc => (0, 0xffff),
            Part::High if !self.executor.launch.dispatch.has_sram_ecc => (16, 0xffff_0000),
            Part::High => (16, u32::MAX),
            _ => (0, u32::MAX),
        };
        for (word, &register) in registers.iter().enumerate() {
            let kept = undefined.get(register).map(|doubt| doubt.past);
            let Some(past) = transfer.past.origin.map(|_| transfer.past).or(kept) else { continue };
            let mut bits = undefined.bits(register);
            for lane in set_bits(exec) {
                let found = bits_of((transfer.found[lane] >> (4 * word)) as u8 % 16);
                let width = 8 * u32::from(transfer.bytes);
                let found = if is_signed { signed_field(found, 0, width) as u32 } else { found };
                bits[lane] = bits[lane] & !replaced | found << low & replaced;
            }
            for &(lane, _, defined) in transfer.defined.iter().filter(|it| it.1 == word) {
                bits[lane] &= !defined;
            }
            undefined.set(register, bits, past);
        }
    }

    pub(super) fn scalar_memory(&mut self, memory: &ScalarMemory) -> &'static [Stream] {
        self.require_defined(self.effects.addresses, "makes an address of it");
        self.define_results();
        let (ScalarAction::Transfer(Action::Load { bytes, .. }), ScalarBase::Address) =
            (memory.action, memory.base_kind)
        else {
            if let ScalarAction::Transfer(action @ (Action::Store { .. } | Action::Atomic(_))) =
                memory.action
            {
                self.note_write(true);
                if action.returns(memory.policy.glc) {
                    self.acquire_global();
                }
            }
            return &[Stream::Scalar];
        };
        let base = self.executor.wave.uniform(Operand::Sgpr(memory.base), self.executor.launch);
        let first =
            base.wrapping_add(self.executor.scalar_offset(memory)) & !u64::from(bytes.min(4) - 1);
        let (lane, is_coherent) =
            (self.executor.wave.first_active_lane(), self.is_coherent(memory.policy));
        // Compilers widen these loads, so what lies past the allocation is a mistake only once it is used.
        let mut allocation = None;
        if self.check_allocation(&mut allocation, Deed::Read, lane, first, 1)
            && let Some(allocation) = allocation
        {
            for (address, &register) in (first & !3..).step_by(4).zip(&self.effects.writes) {
                let (deed, written) = (Deed::Read, Mark::default());
                let bytes = (ones(bytes.min(4).into()) as u8) << (first % 4);
                let access =
                    WordAccess { deed, is_coherent, lane, address, bytes, value: None, written };
                let within = (allocation.address + allocation.bytes).saturating_sub(address).min(4);
                let (beyond, mut bits) = (bytes & !(ones(within as u32) as u8), [0; 64]);
                let mark = if beyond == 0 {
                    self.global_word(&allocation, access)
                } else {
                    let region = Region::Allocation(allocation.address, allocation.bytes);
                    let mark = self.originate(access, Mark { bytes: beyond, ..written }, region);
                    Mark { past: Past { is_computed: true, ..mark.past }, ..mark }
                };
                bits[0] = bits_of((mark.bytes & bytes) >> (first % 4));
                if bits[0] != 0 {
                    self.watch.waves[self.wave as usize].undefined.set(register, bits, mark.past);
                }
            }
        }
        if is_coherent {
            self.acquire_global();
        }
        &[Stream::Scalar]
    }

    /// Notes that this instruction has read undefined bytes, which nothing had read before.
    #[cold]
    pub(super) fn originate(&mut self, access: WordAccess, mark: Mark, region: Region) -> Mark {
        let address = WordAccess { bytes: access.bytes & mark.bytes, ..access }.first_byte();
        let byte = match region {
            Region::Lds => address,
            Region::Private => self.private_byte(address) as u64,
            Region::Allocation(start, _) => address - start,
        };
        let origin = Origin { pc: self.pc, wave: self.wave, lane: access.lane, region, byte };
        let is_same =
            |known: &Origin| known.pc == origin.pc && known.is_beyond() == origin.is_beyond();
        let origins = &mut self.watch.origins;
        let index = origins.iter().rposition(is_same).unwrap_or_else(|| {
            origins.push(origin);
            origins.len() - 1
        });
        Mark { past: Past { origin: index.try_into().ok(), is_computed: false }, ..mark }
    }

    #[cold]
    pub(super) fn report_stray(
        &mut self,
        bug: Bug,
        deed: Deed,
        lane: usize,
        allocation: Option<(u64, u64)>,
        message: impl FnOnce() -> String,
    ) -> bool {
        self.report(bug, &[self.actor(deed.verb(), lane)], allocation, message);
        false
    }
}
