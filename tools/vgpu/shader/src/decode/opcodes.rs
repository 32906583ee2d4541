//! Each target's opcode table.
//!
//! A table has a `[section]` for each instruction format. A line gives an opcode, then the mnemonics of that
//! opcode and the following ones. `mnemonic=name` says that the operation is known by another name, usually
//! the one that gfx11 gave it. `[vop3]` leaves out the long forms of VOP1, VOP2 and VOPC.

use std::sync::OnceLock;

use crate::Target;

#[derive(Clone, Copy)]
pub(super) struct Opcode {
    pub mnemonic: &'static str,
    pub operation: &'static str,
}

pub(super) struct Table(Vec<(&'static str, Vec<Option<Opcode>>)>);

impl Table {
    pub(super) fn of(target: Target) -> &'static Self {
        static TABLES: [OnceLock<Table>; Target::ALL.len()] =
            [const { OnceLock::new() }; Target::ALL.len()];
        TABLES[target as usize].get_or_init(|| {
            Self::parse(match target {
                Target::Gfx906 => include_str!("opcodes/gfx906.txt"),
                Target::Gfx1030 => include_str!("opcodes/gfx1030.txt"),
                Target::Gfx1100 => include_str!("opcodes/gfx1100.txt"),
            })
        })
    }

    fn parse(text: &'static str) -> Self {
        let sections = text.split('[').skip(1).map(|section| {
            let (format, lines) = section.split_once(']').expect("a section's name is closed");
            let mut opcodes = Vec::new();
            for word in lines.split_ascii_whitespace() {
                if let Ok(opcode) = word.parse() {
                    opcodes.resize(opcode, None);
                } else {
                    let (mnemonic, operation) = word.split_once('=').unwrap_or((word, word));
                    opcodes.push(Some(Opcode { mnemonic, operation }));
                }
            }
            (format, opcodes)
        });
        Self(sections.collect())
    }

    pub(super) fn get(&self, format: &str, opcode: u32) -> Option<Opcode> {
        *self.0.iter().find(|(name, _)| *name == format)?.1.get(opcode as usize)?
    }
}
