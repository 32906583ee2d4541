//! gfx12's vector memory formats, which have three words: VFLAT, VGLOBAL, VSCRATCH and VBUFFER.

use super::memory::policy;
use super::{Decoded, Decoder, Reject};
use crate::bits::{bit, field, signed_field};
use crate::instruction::{Addressing, BufferAddress, Kind, Memory, Policy, Type, sgpr};
use crate::operation::memory::{self, Action};

pub(super) fn scope_and_hint(second: u32) -> Policy {
    Policy { scope: field(second, 18, 2) as u8, ..policy(second, [20, 21, 22]) }
}

impl Decoder<'_> {
    pub(super) fn flat_gfx12(&mut self, first: u32) -> Decoded<Kind> {
        const FLAT: u32 = 0;
        const SCRATCH: u32 = 1;
        const GLOBAL: u32 = 2;
        let (second, third) = (self.word()?, self.word()?);
        let name = self.opcode("flat", field(first, 14, 8))?;
        let (segment, policy) = (field(first, 24, 2), scope_and_hint(second));
        if let Some(operation) = memory::find_cache(name) {
            return if segment == GLOBAL {
                Ok(Kind::Cache(operation, policy))
            } else {
                Err(Reject::Illegal)
            };
        }
        let action = memory::find(name).ok_or(Reject::Unsupported)?;
        let (vector, by_lane) = (field(third, 0, 8), name.contains("addtid"));
        let mut scalar = |dwords| {
            self.sgpr(field(first, 0, 7), dwords)
                .map(|number| (number != sgpr::DISCARD).then_some(number))
        };
        let addressing = match segment {
            FLAT | SCRATCH if matches!(action, Action::Transposed(_)) => {
                return Err(Reject::Illegal);
            }
            FLAT if !by_lane => Addressing::Flat { vector: self.vgpr(vector, 2) },
            SCRATCH if !by_lane && !matches!(action, Action::Atomic(_)) => {
                let scalar = scalar(1)?;
                Addressing::Scratch {
                    vector: bit(second, 17).then(|| self.vgpr(vector, 1)),
                    scalar,
                }
            }
            GLOBAL => {
                let scalar = scalar(2)?;
                let dwords = if scalar.is_some() { 1 } else { 2 };
                Addressing::Global { vector: (!by_lane).then(|| self.vgpr(vector, dwords)), scalar }
            }
            _ => return Err(Reject::Illegal),
        };
        let memory = Memory::new(action, addressing, signed_field(third, 8, 24), policy);
        self.transfer(memory, [field(second, 23, 8), field(second, 0, 8)], false)
    }

    pub(super) fn buffer_gfx12(&mut self, first: u32) -> Decoded<Kind> {
        let (second, third) = (self.word()?, self.word()?);
        let name = self.opcode("mubuf", field(first, 14, 8))?;
        // Only partially resident textures have a use for the fault status.
        let action = memory::find(name).filter(|_| !bit(first, 22)).ok_or(Reject::Unsupported)?;
        let (vector, has_offset, has_index) =
            (field(third, 0, 8), bit(second, 30), bit(second, 31));
        let addressing = Addressing::Buffer(BufferAddress {
            resource: self.sgpr(field(second, 11, 5) * 4, 4)?,
            index: has_index.then(|| self.vgpr(vector, 1)),
            offset: has_offset.then(|| self.vgpr(vector + u32::from(has_index), 1)),
            scalar_offset: self.source(field(first, 0, 7), Type::B32)?,
            format: name.starts_with("tbuffer").then(|| field(second, 23, 7) as u8),
        });
        let memory =
            Memory::new(action, addressing, signed_field(third, 8, 24), scope_and_hint(second));
        self.transfer(memory, [field(second, 0, 8); 2], false)
    }
}
