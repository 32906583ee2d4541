//! Decoded instructions as text, in LLVM's assembly syntax.
//!
//! The text comes from the form that is executed, so comparing it with LLVM's checks the decoder.

mod image;
mod matrix;
mod memory;
mod policy;
mod vector;

use crate::decode::decode;
use crate::instruction::{
    AccumulatorMove, Instruction, Kind, Operand, Scalar, ScalarEncoding, State, Type, sgpr,
};
use crate::operation::scalar::{Control, Effect, Indexing};
use crate::target::{CacheBits, Family, Target};

/// One instruction, as the interpreter understands it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Disassembly {
    /// Its length in words.
    pub words: usize,
    /// Its text. An unsupported instruction has only its mnemonic.
    pub text: String,
    /// What a wave does when it gets there.
    pub support: Support,
}

/// What the interpreter does with an encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It executes it.
    Implemented,
    /// It stops the run: the instruction is valid, but not implemented.
    Unsupported,
    /// It raises the illegal-instruction exception.
    Illegal,
}

/// The instruction at the start of `code`, for waves of `wave_size` lanes, or `None` if `code` ends within it.
pub fn disassemble(target: Target, wave_size: u32, code: &[u32]) -> Option<Disassembly> {
    let instruction = decode(target, &mut |offset| code.get(usize::from(offset / 4)).copied());
    let support = match instruction.kind {
        Kind::Unfetchable(_) => return None,
        Kind::Unsupported => Support::Unsupported,
        Kind::Illegal => Support::Illegal,
        _ => Support::Implemented,
    };
    let text = text(&instruction, target, wave_size);
    Some(Disassembly { words: usize::from(instruction.size / 4), text, support })
}

pub(crate) fn text(instruction: &Instruction, target: Target, wave_size: u32) -> String {
    let (family, cache_bits) = (target.family(), target.design().cache_bits);
    let mut line =
        Line { family, cache_bits, wave_size, text: instruction.name.to_owned(), operands: 0 };
    match &instruction.kind {
        Kind::Scalar(scalar) => line.scalar(scalar),
        Kind::ScalarMemory(memory) => line.scalar_memory(memory),
        Kind::Vector(vector) | Kind::Uniform(vector) => line.vector(vector),
        Kind::Packed(pair) => line.packed(pair),
        Kind::Dual(pair, second_name) => line.dual(pair, second_name),
        Kind::WaveSync { value, offset, .. } => line.wave_sync(*value, *offset),
        Kind::Memory(memory) => line.memory(memory),
        Kind::Image(image) => line.image(image),
        Kind::Accumulator(copy) => line.accumulator_move(copy),
        Kind::Matrix(matrix) => line.matrix(matrix),
        Kind::Conversion(conversion) => line.conversion(conversion),
        Kind::Cache(_, policy) => line.policy(*policy, None),
        Kind::Inspection(_)
        | Kind::Nothing
        | Kind::Unsupported
        | Kind::Illegal
        | Kind::Unfetchable(_) => {}
    }
    line.text
}

struct Line {
    family: Family,
    cache_bits: CacheBits,
    wave_size: u32,
    text: String,
    operands: usize,
}

/// `dwords` registers with this prefix, from `first`.
fn registers(prefix: &str, first: impl Into<u16>, dwords: u8) -> String {
    let first = first.into();
    match dwords {
        1 => format!("{prefix}{first}"),
        _ => format!("{prefix}[{first}:{}]", first + u16::from(dwords) - 1),
    }
}

impl Line {
    fn operand(&mut self, text: &str) {
        self.text += if self.operands == 0 { " " } else { ", " };
        self.text += text;
        self.operands += 1;
    }

    fn modifier(&mut self, present: bool, text: &str) {
        if present {
            self.text += " ";
            self.text += text;
        }
    }

    fn halves(&self) -> usize {
        if self.wave_size == 32 { 1 } else { 2 }
    }

    fn dwords(&self, ty: Type) -> u8 {
        if ty == Type::Mask { (self.wave_size / 32) as u8 } else { ty.dwords() }
    }

    fn sgprs(&self, first: u8, dwords: u8) -> String {
        let pair = match first & !1 {
            sgpr::FLAT_SCRATCH if self.family.is_gcn() => "flat_scratch",
            104 if self.family.is_gcn() => "xnack_mask",
            ..sgpr::VCC => return registers("s", first, dwords),
            sgpr::VCC => "vcc",
            sgpr::TTMP..sgpr::M0 => return registers("ttmp", first - sgpr::TTMP, dwords),
            sgpr::M0 => return "m0".into(),
            sgpr::EXEC => "exec",
            _ => return "null".into(),
        };
        format!("{pair}{}", if dwords > 1 { "" } else { ["_lo", "_hi"][usize::from(first & 1)] })
    }

    fn source(&self, operand: Operand, ty: Type) -> String {
        const FLOATS: [&str; 8] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0"];
        match operand {
            Operand::Vgpr(first) => registers("v", first, ty.dwords()),
            Operand::Sgpr(first) => self.sgprs(first, self.dwords(ty)),
            Operand::Constant { low, high, code } => match code {
                Operand::NULL_CODE => "null".into(),
                Operand::LITERAL_CODE => format!("{:#x}", if ty == Type::F64 { high } else { low }),
                240..248 => FLOATS[usize::from(code - 240)].into(),
                248 => if ty.dwords() == 2 && ty != Type::PackedF32 {
                    "0.15915494309189532"
                } else {
                    "0.15915494"
                }
                .into(),
                _ => (low as i32).to_string(),
            },
            Operand::State(state) => match state {
                State::SharedBase => "src_shared_base",
                State::SharedLimit => "src_shared_limit",
                State::PrivateBase => "src_private_base",
                State::PrivateLimit => "src_private_limit",
                State::VccIsZero => "src_vccz",
                State::ExecIsZero => "src_execz",
                State::Scc => "src_scc",
            }
            .into(),
        }
    }

    fn accumulator_move(&mut self, copy: &AccumulatorMove) {
        self.operand(&registers(
            if copy.writes_accumulator { "a" } else { "v" },
            copy.destination,
            1,
        ));
        self.operand(&match copy.source {
            Operand::Vgpr(number) if copy.reads_accumulator => registers("a", number, 1),
            source => self.source(source, Type::B32),
        });
    }

    fn scalar(&mut self, scalar: &Scalar) {
        const BARE: [&str; 9] = [
            "s_barrier",
            "s_wakeup",
            "s_icache_inv",
            "s_ttracedata",
            "s_endpgm_saved",
            "s_endpgm_ordered_ps_done",
            "s_set_gpr_idx_off",
            "s_code_end",
            "s_wait_idle",
        ];
        let operation = scalar.operation;
        let control =
            if let Effect::Control(control) = operation.effect { Some(control) } else { None };
        let immediate = match control {
            Some(Control::Branch(_) | Control::Call | Control::Fork { .. }) => {
                scalar.immediate.to_string()
            }
            _ => format!("{:#x}", scalar.immediate),
        };
        if let Some(ty) = operation.result {
            self.operand(&self.sgprs(scalar.destination, ty.dwords()));
        }
        if control == Some(Control::SetRegister) {
            self.operand(&immediate);
        }
        let (sources, has_immediate) = match scalar.encoding {
            ScalarEncoding::Registers => (
                2,
                matches!(
                    control,
                    Some(Control::MessageWithReply | Control::Indexing(Indexing::On))
                ),
            ),
            ScalarEncoding::Immediate => {
                (operation.result.is_none().into(), control != Some(Control::SetRegister))
            }
            ScalarEncoding::Program => (
                0,
                !(BARE.contains(&&*self.text)
                    || control == Some(Control::End) && scalar.immediate == 0),
            ),
        };
        for (operand, ty) in
            scalar.sources.into_iter().zip(operation.sources.into_iter().flatten()).take(sources)
        {
            self.operand(&self.source(operand, ty));
        }
        if has_immediate {
            self.operand(&immediate);
        }
    }
}
