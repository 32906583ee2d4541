//! Operand codes: registers, inline constants and literals.

use super::{Decoded, Decoder, Reject};
use crate::float::{Brain, Float, Half};
use crate::instruction::{Operand, State, Type, sgpr};
use crate::target::Family;

/// The first vector register's code.
pub(super) const VGPR: u32 = 256;
pub(super) const LITERAL: u32 = Operand::LITERAL_CODE as u32;

/// The values of codes 240 to 248. The last is 1/2π, truncated.
const INLINE_FLOATS: [f64; 9] =
    [0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, f64::from_bits(0x3fc4_5f30_6dc9_c882)];

impl Decoder<'_> {
    pub(super) fn vgpr(&mut self, number: u32, dwords: u8) -> u8 {
        self.vgprs = self.vgprs.max(number as u16 + u16::from(dwords));
        number as u8
    }

    /// The scalar register with this 7-bit code.
    pub(super) fn sgpr(&mut self, code: u32, dwords: u8) -> Decoded<u8> {
        let code = code as u8;
        if code < sgpr::FLAT_SCRATCH {
            self.sgprs = self.sgprs.max(code + dwords);
        }
        match (code, self.family) {
            (125, Family::Gfx8 | Family::Gfx9) | (128.., _) => Err(Reject::Illegal),
            // TBA and TMA, which belong to the first-level trap handler.
            (108..112, Family::Gfx8) => Err(Reject::Unsupported),
            (112..124, Family::Gfx8) => Ok(code - 112 + sgpr::TTMP),
            (125, Family::Gfx10) | (124, Family::Gfx11 | Family::Gfx12) => Ok(sgpr::DISCARD),
            (125, Family::Gfx11 | Family::Gfx12) => Ok(sgpr::M0),
            _ => Ok(code),
        }
    }

    pub(super) fn source(&mut self, code: u32, ty: Type) -> Decoded<Operand> {
        let constant = |bits: u64| Operand::Constant {
            low: bits as u32,
            high: (bits >> 32) as u32,
            code: code as u8,
        };
        Ok(match code {
            ..128 => match self.sgpr(code, ty.dwords())? {
                sgpr::DISCARD => Operand::NULL,
                number => Operand::Sgpr(number),
            },
            128..=192 => constant(u64::from(code - 128)),
            193..=208 => constant((192 - i64::from(code)) as u64),
            235..=239 if self.family == Family::Gfx8 => return Err(Reject::Illegal),
            235 => Operand::State(State::SharedBase),
            236 => Operand::State(State::SharedLimit),
            237 => Operand::State(State::PrivateBase),
            238 => Operand::State(State::PrivateLimit),
            240..=248 => {
                let value = INLINE_FLOATS[code as usize - 240];
                constant(match ty {
                    Type::F16 | Type::PackedF16 => Half::nearest(value).bits(),
                    Type::Bf16 | Type::PackedBf16 => {
                        Brain((f32::nearest(value).bits() >> 16) as u16).bits()
                    }
                    Type::U64 | Type::I64 | Type::F64 | Type::Mask => value.bits(),
                    Type::B16 | Type::B32 | Type::F32 | Type::PackedF32 | Type::B128 => {
                        f32::nearest(value).bits()
                    }
                })
            }
            251 => Operand::State(State::VccIsZero),
            252 => Operand::State(State::ExecIsZero),
            253 => Operand::State(State::Scc),
            // Pixel ordering and direct LDS reads, both for graphics.
            239 | 254 if self.family < Family::Gfx11 => return Err(Reject::Unsupported),
            LITERAL => {
                let literal = self.literal()?;
                constant(match ty {
                    Type::F64 => u64::from(literal) << 32,
                    Type::I64 => literal as i32 as u64,
                    _ => literal.into(),
                })
            }
            VGPR.. => Operand::Vgpr(self.vgpr(code - VGPR, ty.dwords())),
            _ => return Err(Reject::Illegal),
        })
    }

    /// A source in a format that has no room for a literal.
    pub(super) fn source_without_literal(&mut self, code: u32, ty: Type) -> Decoded<Operand> {
        if code == LITERAL { Err(Reject::Illegal) } else { self.source(code, ty) }
    }

    /// The word after the instruction, which all its operands share.
    pub(super) fn literal(&mut self) -> Decoded<u32> {
        let literal = self.literal.map_or_else(|| self.word(), Ok)?;
        Ok(*self.literal.insert(literal))
    }
}
