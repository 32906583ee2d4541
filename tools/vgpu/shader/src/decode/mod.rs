//! Machine code to [`Instruction`]s.

mod accumulator;
mod extension;
mod image;
mod matrix;
mod memory;
mod memory_gfx12;
mod narrow;
mod opcodes;
mod operand;
mod scalar;
mod vector;

use self::opcodes::Table;
use crate::bits::field;
use crate::instruction::{Instruction, Kind};
use crate::target::{Design, Family, Target};

/// A decoded part, or the kind of instruction that its failure makes the whole.
type Decoded<T> = Result<T, Reject>;

enum Reject {
    Illegal,
    Unsupported,
    Unfetchable,
}

struct Decoder<'a> {
    family: Family,
    design: &'static Design,
    table: &'static Table,
    fetch: &'a mut dyn FnMut(u8) -> Option<u32>,
    /// The bytes read so far.
    size: u8,
    literal: Option<u32>,
    name: &'static str,
    vgprs: u16,
    sgprs: u8,
}

/// Decodes one instruction. `fetch` gives the word at a byte offset from its start.
pub(crate) fn decode(target: Target, fetch: &mut dyn FnMut(u8) -> Option<u32>) -> Instruction {
    let (family, design, table) = (target.family(), target.design(), Table::of(target));
    let mut decoder = Decoder {
        family,
        design,
        table,
        fetch,
        size: 0,
        literal: None,
        name: "",
        vgprs: 0,
        sgprs: 0,
    };
    let decoded = decoder.instruction();
    let Decoder { name, size, vgprs, sgprs, .. } = decoder;
    let rejected = |size, kind| Instruction { name, size, vgprs: 0, sgprs: 0, kind };
    match decoded {
        Ok(kind) => Instruction { name, size, vgprs, sgprs, kind },
        Err(Reject::Unsupported) => rejected(size, Kind::Unsupported),
        Err(Reject::Illegal) => Instruction { name: "<illegal>", ..rejected(4, Kind::Illegal) },
        Err(Reject::Unfetchable) => rejected(4, Kind::Unfetchable(size)),
    }
}

fn does_nothing(name: &str) -> bool {
    matches!(name, "v_nop" | "v_pipeflush" | "v_clrexcp" | "ds_nop")
}

impl Decoder<'_> {
    fn instruction(&mut self) -> Decoded<Kind> {
        use Family::{Gfx8, Gfx9, Gfx10, Gfx11, Gfx12};
        let word = self.word()?;
        match (word >> 26, self.family) {
            (0, Gfx10 | Gfx11 | Gfx12) if word == 0 => {
                self.name = "v_illegal";
                Ok(Kind::Illegal)
            }
            (..0b10_0000, _) => self.short_vector(word),
            (..0b11_0000, _) => self.scalar(word),
            (0b11_0000, Gfx8 | Gfx9) | (0b11_1101, Gfx10 | Gfx11 | Gfx12) => {
                self.scalar_memory(word)
            }
            (0b11_0100, Gfx9) if field(word, 23, 3) == 0b111 => self.packed_vector(word),
            (0b11_0011, Gfx10 | Gfx11 | Gfx12) if field(word, 23, 3) == 0 => {
                self.packed_vector(word)
            }
            (0b11_0100, Gfx8 | Gfx9) | (0b11_0101, Gfx10 | Gfx11 | Gfx12) => self.long_vector(word),
            (0b11_0010, Gfx11 | Gfx12) => self.dual_vector(word),
            (0b11_0110, _) => self.lds(word),
            (0b11_1011, Gfx12) => self.flat_gfx12(word),
            (0b11_0001, Gfx12) => self.buffer_gfx12(word),
            (0b11_0100, Gfx12) => self.image_gfx12("vimage", word),
            (0b11_1001, Gfx12) => self.image_gfx12("vsample", word),
            (0b11_0111, Gfx8 | Gfx9 | Gfx10 | Gfx11) => self.flat(word),
            (0b11_1000, Gfx8 | Gfx9 | Gfx10 | Gfx11) => self.buffer(word, false),
            (0b11_1010, Gfx8 | Gfx9 | Gfx10 | Gfx11) => self.buffer(word, true),
            (0b11_1100, Gfx8 | Gfx9 | Gfx10 | Gfx11) => self.image(word),
            (0b11_0001, Gfx8 | Gfx9) | (0b11_1110, Gfx10 | Gfx11 | Gfx12) => {
                self.graphics("exp", 1)
            }
            (0b11_0101, Gfx8 | Gfx9) | (0b11_0010, Gfx10) => self.graphics("v_interp", 0),
            (0b11_0011, Gfx11 | Gfx12) if field(word, 24, 2) == 1 => self.graphics("v_interp", 1),
            (0b11_0011, Gfx11 | Gfx12) if field(word, 24, 2) == 2 => {
                self.graphics("lds_param_load", 0)
            }
            _ => Err(Reject::Illegal),
        }
    }

    fn word(&mut self) -> Decoded<u32> {
        let word = (self.fetch)(self.size).ok_or(Reject::Unfetchable)?;
        self.size += 4;
        Ok(word)
    }

    /// Looks up an opcode, keeps its mnemonic, and returns its operation's name.
    fn opcode(&mut self, format: &str, opcode: u32) -> Decoded<&'static str> {
        let opcode = self.table.get(format, opcode).ok_or(Reject::Illegal)?;
        self.name = opcode.mnemonic;
        Ok(opcode.operation)
    }

    fn graphics(&mut self, name: &'static str, more_words: u32) -> Decoded<Kind> {
        self.name = name;
        for _ in 0..more_words {
            self.word()?;
        }
        Err(Reject::Unsupported)
    }
}
