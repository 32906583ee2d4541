//! The memory formats: SMEM, DS, FLAT, MUBUF and MTBUF.

use super::{Decoded, Decoder, Reject, does_nothing};
use crate::bits::{bit, field, join, signed_field};
use crate::instruction::{
    Addressing, BufferAddress, Kind, Memory, Policy, ScalarMemory, Type, sgpr,
};
use crate::operation::memory::{self, Action, Exchange, ScalarAction, ScalarBase, WaveSync};
use crate::target::Family::{Gfx8, Gfx9, Gfx10, Gfx11, Gfx12};
use crate::target::{Accumulators, CacheBits};

/// The code of a flat instruction's scalar base that means none.
const OFF: u32 = 0x7f;
/// The position of a policy bit that a format does not have.
const NO_BIT: u32 = 64;

impl Decoder<'_> {
    pub(super) fn scalar_memory(&mut self, first: u32) -> Decoded<Kind> {
        let second = self.word()?;
        let opcode = if self.family == Gfx12 { field(first, 13, 6) } else { field(first, 18, 8) };
        let name = self.opcode("smem", opcode)?;
        if let Some(operation) = memory::find_cache(name) {
            return Ok(Kind::Cache(operation, Policy::default()));
        }
        let (action, base_kind) = memory::find_scalar(name).ok_or(Reject::Unsupported)?;
        let is_buffer = base_kind == ScalarBase::Buffer;
        let data = field(first, 6, 7);
        let data = match action {
            ScalarAction::Transfer(action) => {
                self.sgpr(data, action.dwords() * action.operands().max(1))?
            }
            ScalarAction::Clock(_) => self.sgpr(data, 2)?,
            ScalarAction::WaveNumber => self.sgpr(data, 1)?,
            ScalarAction::Probe | ScalarAction::Prefetch | ScalarAction::Discard => data as u8,
        };
        let base = self.sgpr(field(first, 0, 6) * 2, if is_buffer { 4 } else { 2 })?;

        let immediate = match self.family {
            Gfx12 => signed_field(second, 0, 24),
            Gfx9 | Gfx10 | Gfx11 if !is_buffer => signed_field(second, 0, 21),
            _ => field(second, 0, 20) as i32,
        };
        let (offset, register) = match (self.family, bit(first, 17), bit(first, 14)) {
            (Gfx8, true, _) | (Gfx9, true, false) => (Some(immediate), None),
            (Gfx8, false, _) | (Gfx9, false, false) => (None, Some(field(second, 0, 7))),
            (Gfx9, false, true) => (None, Some(field(second, 25, 7))),
            _ => (Some(immediate), Some(field(second, 25, 7))),
        };
        let register_offset = register.map(|code| self.source(code, Type::B32)).transpose()?;
        let policy = match self.family {
            Gfx8 | Gfx9 => policy(first, [16, NO_BIT, NO_BIT]),
            Gfx10 => policy(first, [16, NO_BIT, 14]),
            Gfx11 => policy(first, [14, NO_BIT, 13]),
            Gfx12 => Policy { scope: field(first, 21, 2) as u8, ..policy(first, [23, 24, NO_BIT]) },
        };
        Ok(Kind::ScalarMemory(ScalarMemory {
            action,
            base_kind,
            data,
            base,
            register_offset,
            offset,
            policy,
        }))
    }

    pub(super) fn lds(&mut self, first: u32) -> Decoded<Kind> {
        let second = self.word()?;
        let gds_bit = if self.family.is_gcn() { 16 } else { 17 };
        let name = self.opcode("ds", field(first, gds_bit + 1, 8))?;
        if does_nothing(name) {
            return Ok(Kind::Nothing);
        }
        if let Some(action) = WaveSync::find(name) {
            if action.takes_value() && self.names_accumulators(first, 25) {
                return Err(Reject::Unsupported);
            }
            let value = action.takes_value().then(|| self.vgpr(field(second, 0, 8), 1));
            return Ok(Kind::WaveSync { action, value, offset: first as u16 });
        }
        let action =
            memory::find(name).filter(|_| !bit(first, gds_bit)).ok_or(Reject::Unsupported)?;
        let has_address = !name.contains("addtid")
            && !matches!(action, Action::Exchange(Exchange::Append | Exchange::Consume));
        let vector = has_address.then(|| self.vgpr(field(second, 0, 8), 1));
        let (addressing, offset, accesses) = match vector {
            Some(vector) if name.contains("2addr") => {
                let unit =
                    u16::from(action.dwords()) * if name.contains("stride64") { 256 } else { 4 };
                (
                    Addressing::LdsPair {
                        vector,
                        offsets: [first as u8, (first >> 8) as u8],
                        unit,
                    },
                    0,
                    2,
                )
            }
            Some(vector) if name.contains("src2") => {
                (Addressing::LdsToLds { vector, distance: first as u16 }, 0, 0)
            }
            _ => (Addressing::Lds { vector }, field(first, 0, 16) as i32, 1),
        };
        let accumulators = self.names_accumulators(first, 25);
        let data = [0, 1].map(|index| {
            (index < action.operands() * accesses).then(|| {
                self.data(field(second, 8 + 8 * u32::from(index), 8), action.dwords(), accumulators)
            })
        });
        let result = action
            .returns(name.contains("_rtn_"))
            .then(|| self.data(field(second, 24, 8), action.dwords() * accesses, accumulators));
        Ok(Kind::Memory(Memory {
            action,
            addressing,
            offset,
            data,
            result,
            accumulators,
            policy: Policy::default(),
        }))
    }

    pub(super) fn flat(&mut self, first: u32) -> Decoded<Kind> {
        let second = self.word()?;
        let name = self.opcode("flat", field(first, 18, 7))?;
        let action = memory::find(name).ok_or(Reject::Unsupported)?;
        let (segment, offset_bits, policy) = match self.family {
            Gfx8 => (0, 0, policy(first, [16, 17, NO_BIT])),
            Gfx9 => (field(first, 14, 2), 13, policy(first, [16, 17, self.system_bit(25)])),
            Gfx10 => (field(first, 14, 2), 12, policy(first, [16, 17, 12])),
            _ => (field(first, 16, 2), 13, policy(first, [14, 15, 13])),
        };
        // Where scratch is architected, a bit says whether it has a vector address, and none asks for LDS.
        let vector_enable = self.design.architected_flat_scratch.then(|| match self.family {
            Gfx9 => bit(first, 13),
            _ => bit(second, 23),
        });
        let to_lds = match vector_enable {
            Some(_) => name.contains("_lds_"),
            None => self.family != Gfx8 && bit(first, 13),
        };
        let (vector, scalar_code) = (field(second, 0, 8), field(second, 16, 7));
        let mut scalar = |dwords| match scalar_code {
            OFF => Ok(None),
            code => {
                self.sgpr(code, dwords).map(|number| (number != sgpr::DISCARD).then_some(number))
            }
        };
        let by_lane = name.contains("addtid");
        let addressing = match segment {
            0 if !by_lane && !name.contains("csub") && !to_lds => {
                Addressing::Flat { vector: self.vgpr(vector, 2) }
            }
            1 if !by_lane && !matches!(action, Action::Atomic(_)) => {
                let scalar = scalar(1)?;
                let has_vector = vector_enable
                    .unwrap_or(scalar.is_none() && (self.family == Gfx9 || scalar_code != OFF));
                Addressing::Scratch { vector: has_vector.then(|| self.vgpr(vector, 1)), scalar }
            }
            2 => {
                let scalar = scalar(2)?;
                let dwords = if scalar.is_some() { 1 } else { 2 };
                Addressing::Global { vector: (!by_lane).then(|| self.vgpr(vector, dwords)), scalar }
            }
            _ => return Err(Reject::Illegal),
        };
        // The flat segment's offset has no sign bit.
        let offset = match segment {
            _ if offset_bits == 0 => 0,
            0 => field(first, 0, offset_bits - 1) as i32,
            _ => signed_field(first, 0, offset_bits),
        };
        let registers = [field(second, 8, 8), field(second, 24, 8)];
        let accumulators = self.names_accumulators(second, 23);
        self.transfer(
            Memory { accumulators, ..Memory::new(action, addressing, offset, policy) },
            registers,
            to_lds,
        )
    }

    pub(super) fn buffer(&mut self, first: u32, typed: bool) -> Decoded<Kind> {
        let second = self.word()?;
        let name = match (typed, self.family) {
            (false, Gfx8 | Gfx9) => self.opcode("mubuf", field(first, 18, 7))?,
            (false, _) => self.opcode("mubuf", field(first, 18, 8))?,
            (true, Gfx10) => {
                self.opcode("mtbuf", field(first, 16, 3) | field(second, 21, 1) << 3)?
            }
            (true, _) => self.opcode("mtbuf", field(first, 15, 4))?,
        };
        let both = join(first, second);
        let policy = match self.family {
            Gfx8 | Gfx9 if typed => policy(both, [14, 54, self.system_bit(53)]),
            Gfx8 | Gfx9 => policy(both, [14, 17, self.system_bit(15)]),
            Gfx10 => policy(both, [14, 54, 15]),
            _ => policy(both, [14, 12, 13]),
        };
        if let Some(operation) = memory::find_cache(name) {
            let has_scope = self.design.cache_bits == CacheBits::Scope;
            return Ok(Kind::Cache(operation, if has_scope { policy } else { Policy::default() }));
        }
        let action = memory::find(name).ok_or(Reject::Unsupported)?;
        let accumulators = self.names_accumulators(second, 23);
        let (has_offset, has_index, reports_faults) = if self.family < Gfx11 {
            (bit(first, 12), bit(first, 13), bit(second, 23) && !accumulators)
        } else {
            (bit(second, 22), bit(second, 23), bit(second, 21))
        };
        // Only partially resident textures have a use for the fault status.
        if reports_faults {
            return Err(Reject::Unsupported);
        }
        let vector = field(second, 0, 8);
        let addressing = Addressing::Buffer(BufferAddress {
            resource: self.sgpr(field(second, 16, 5) * 4, 4)?,
            index: has_index.then(|| self.vgpr(vector, 1)),
            offset: has_offset.then(|| self.vgpr(vector + u32::from(has_index), 1)),
            scalar_offset: self.source_without_literal(field(second, 24, 8), Type::B32)?,
            format: typed.then(|| field(first, 19, 7) as u8),
        });
        let with_lds = name.contains("_lds_") || !typed && self.family < Gfx11 && bit(first, 16);
        let offset = field(first, 0, 12) as i32;
        let memory = Memory { accumulators, ..Memory::new(action, addressing, offset, policy) };
        self.transfer(memory, [field(second, 8, 8); 2], with_lds)
    }

    /// Whether the bit at `position` says that data and result are accumulation registers.
    fn names_accumulators(&self, word: u32, position: u32) -> bool {
        self.design.accumulators == Accumulators::Unified && bit(word, position)
    }

    /// `position`, if gfx9's third cache bit exists.
    fn system_bit(&self, position: u32) -> u32 {
        if self.design.cache_bits == CacheBits::Levels { NO_BIT } else { position }
    }

    /// Accumulation registers are checked against the wave's when they are used.
    fn data(&mut self, number: u32, dwords: u8, accumulators: bool) -> u16 {
        if !accumulators {
            self.vgpr(number, dwords);
        }
        number as u16
    }

    /// Adds the data and result registers, unless LDS takes their place. Two operands are consecutive.
    pub(super) fn transfer(
        &mut self,
        mut memory: Memory,
        [data, result]: [u32; 2],
        with_lds: bool,
    ) -> Decoded<Kind> {
        let (action, dwords) = (memory.action, memory.action.dwords());
        if with_lds {
            // Wider loads came with the larger LDS.
            let fits = dwords == 1 || dwords > 2 && self.design.lds_bytes > 1 << 16;
            let allowed = fits && (action.operands() == 0 || self.name.contains("_lds_"));
            return if allowed { Ok(Kind::Memory(memory)) } else { Err(Reject::Illegal) };
        }
        let accumulators = memory.accumulators;
        memory.data = [0, 1].map(|index| {
            (index < action.operands())
                .then(|| self.data(data + u32::from(index * dwords), dwords, accumulators))
        });
        memory.result =
            action.returns(memory.policy.glc).then(|| self.data(result, dwords, accumulators));
        Ok(Kind::Memory(memory))
    }
}

impl Memory {
    /// Without its data and result.
    pub(super) fn new(action: Action, addressing: Addressing, offset: i32, policy: Policy) -> Self {
        Self {
            action,
            addressing,
            offset,
            data: [None; 2],
            result: None,
            accumulators: false,
            policy,
        }
    }
}

/// The policy whose three bits are at these positions.
pub(super) fn policy(words: impl Into<u64>, positions: [u32; 3]) -> Policy {
    let words = words.into();
    let [glc, slc, dlc] = positions.map(|position| words.unbounded_shr(position) & 1 != 0);
    Policy { glc, slc, dlc, scope: 0 }
}
