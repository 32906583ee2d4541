//! The memory formats: SMEM, DS, FLAT, MUBUF and MTBUF.

use super::{Decoded, Decoder, Reject, does_nothing};
use crate::bits::{bit, field, signed_field};
use crate::instruction::{
    Addressing, BufferAddress, Kind, Memory, Policy, ScalarMemory, Type, sgpr,
};
use crate::operation::memory::{self, Action, Exchange, ScalarAction, ScalarBase, WaveSync};
use crate::target::Family::{Gfx9, Gfx10, Gfx11};

/// The code of a flat instruction's scalar base that means none.
const OFF: u32 = 0x7f;

impl Decoder<'_> {
    pub(super) fn scalar_memory(&mut self, first: u32) -> Decoded<Kind> {
        let second = self.word()?;
        let name = self.opcode("smem", field(first, 18, 8))?;
        if let Some(operation) = memory::find_cache(name) {
            return Ok(Kind::Cache(operation));
        }
        let (action, base_kind) = memory::find_scalar(name).ok_or(Reject::Unsupported)?;
        let is_buffer = base_kind == ScalarBase::Buffer;
        let data = field(first, 6, 7);
        let data = match action {
            ScalarAction::Transfer(action) => {
                self.sgpr(data, action.dwords() * action.operands().max(1))?
            }
            ScalarAction::Clock(_) => self.sgpr(data, 2)?,
            ScalarAction::Probe | ScalarAction::Discard => data as u8,
        };
        let base = self.sgpr(field(first, 0, 6) * 2, if is_buffer { 4 } else { 2 })?;

        let immediate =
            if is_buffer { field(second, 0, 20) as i32 } else { signed_field(second, 0, 21) };
        let (offset, register) = match (self.family, bit(first, 17), bit(first, 14)) {
            (Gfx9, true, false) => (Some(immediate), None),
            (Gfx9, false, false) => (None, Some(field(second, 0, 7))),
            (Gfx9, false, true) => (None, Some(field(second, 25, 7))),
            _ => (Some(immediate), Some(field(second, 25, 7))),
        };
        let register_offset = register.map(|code| self.source(code, Type::B32)).transpose()?;
        let policy = match self.family {
            Gfx9 => Policy { glc: bit(first, 16), ..Policy::default() },
            Gfx10 => Policy { glc: bit(first, 16), dlc: bit(first, 14), slc: false },
            Gfx11 => Policy { glc: bit(first, 14), dlc: bit(first, 13), slc: false },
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
        let gds_bit = if self.family == Gfx9 { 16 } else { 17 };
        let name = self.opcode("ds", field(first, gds_bit + 1, 8))?;
        if does_nothing(name) {
            return Ok(Kind::Nothing);
        }
        if let Some(action) = WaveSync::find(name) {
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
        let data = [0, 1].map(|index| {
            (index < action.operands() * accesses)
                .then(|| self.vgpr(field(second, 8 + 8 * u32::from(index), 8), action.dwords()))
        });
        let result = action
            .returns(name.contains("_rtn_"))
            .then(|| self.vgpr(field(second, 24, 8), action.dwords() * accesses));
        Ok(Kind::Memory(Memory {
            action,
            addressing,
            offset,
            data,
            result,
            policy: Policy::default(),
        }))
    }

    pub(super) fn flat(&mut self, first: u32) -> Decoded<Kind> {
        let second = self.word()?;
        let name = self.opcode("flat", field(first, 18, 7))?;
        let action = memory::find(name).ok_or(Reject::Unsupported)?;
        let (segment, offset_bits, to_lds, policy) = match self.family {
            Gfx9 => (
                field(first, 14, 2),
                13,
                bit(first, 13),
                Policy { glc: bit(first, 16), slc: bit(first, 17), dlc: false },
            ),
            Gfx10 => (field(first, 14, 2), 12, bit(first, 13), policy(first, [16, 17, 12])),
            Gfx11 => (field(first, 16, 2), 13, false, policy(first, [14, 15, 13])),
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
                let has_vector = match self.family {
                    Gfx9 => scalar.is_none(),
                    Gfx10 => scalar.is_none() && scalar_code != OFF,
                    Gfx11 => bit(second, 23),
                };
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
        let offset = if segment == 0 {
            field(first, 0, offset_bits - 1) as i32
        } else {
            signed_field(first, 0, offset_bits)
        };
        let registers = [field(second, 8, 8), field(second, 24, 8)];
        self.transfer(
            Memory { action, addressing, offset, data: [None; 2], result: None, policy },
            registers,
            to_lds,
        )
    }

    pub(super) fn buffer(&mut self, first: u32, typed: bool) -> Decoded<Kind> {
        let second = self.word()?;
        let name = match (typed, self.family) {
            (false, Gfx9) => self.opcode("mubuf", field(first, 18, 7))?,
            (false, _) => self.opcode("mubuf", field(first, 18, 8))?,
            (true, Gfx10) => {
                self.opcode("mtbuf", field(first, 16, 3) | field(second, 21, 1) << 3)?
            }
            (true, _) => self.opcode("mtbuf", field(first, 15, 4))?,
        };
        if let Some(operation) = memory::find_cache(name) {
            return Ok(Kind::Cache(operation));
        }
        let action = memory::find(name).ok_or(Reject::Unsupported)?;
        let (has_offset, has_index, reports_faults) = match self.family {
            Gfx9 | Gfx10 => (bit(first, 12), bit(first, 13), bit(second, 23)),
            Gfx11 => (bit(second, 22), bit(second, 23), bit(second, 21)),
        };
        // Only partially resident textures have a use for the fault status.
        if reports_faults {
            return Err(Reject::Unsupported);
        }
        let policy = match self.family {
            Gfx9 if !typed => Policy { glc: bit(first, 14), slc: bit(first, 17), dlc: false },
            Gfx9 | Gfx10 => Policy {
                glc: bit(first, 14),
                slc: bit(second, 22),
                dlc: self.family == Gfx10 && bit(first, 15),
            },
            Gfx11 => policy(first, [14, 12, 13]),
        };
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
        let memory = Memory { action, addressing, offset, data: [None; 2], result: None, policy };
        self.transfer(memory, [field(second, 8, 8); 2], with_lds)
    }

    /// Adds the data and result registers, unless LDS takes their place. Two operands are consecutive.
    fn transfer(
        &mut self,
        mut memory: Memory,
        [data, result]: [u32; 2],
        with_lds: bool,
    ) -> Decoded<Kind> {
        let (action, dwords) = (memory.action, memory.action.dwords());
        if with_lds {
            let allowed = dwords == 1 && (action.operands() == 0 || self.name.contains("_lds_"));
            return if allowed { Ok(Kind::Memory(memory)) } else { Err(Reject::Illegal) };
        }
        memory.data = [0, 1].map(|index| {
            (index < action.operands()).then(|| self.vgpr(data + u32::from(index * dwords), dwords))
        });
        memory.result = action.returns(memory.policy.glc).then(|| self.vgpr(result, dwords));
        Ok(Kind::Memory(memory))
    }
}

fn policy(word: u32, [glc, slc, dlc]: [u32; 3]) -> Policy {
    Policy { glc: bit(word, glc), slc: bit(word, slc), dlc: bit(word, dlc) }
}
