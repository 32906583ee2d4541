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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::operation::memory::{self, WaveSync};
    use crate::operation::{scalar, vector};

    /// Matrix instructions, and those for graphics and ray tracing.
    const LEFT_OUT: [&str; 7] = [
        "image_",
        "v_wmma_",
        "v_interp_",
        "v_screen_partition_",
        "_gs_reg_",
        "ds_bvh_stack_",
        "ds_ordered_count",
    ];

    fn is_implemented(format: &str, name: &str) -> bool {
        match format {
            _ if memory::find_cache(name).is_some() || super::super::does_nothing(name) => true,
            "sop1" | "sop2" | "sopc" | "sopk" | "sopp" => scalar::find(name).is_some(),
            "smem" => memory::find_scalar(name).is_some(),
            "ds" | "flat" | "mubuf" | "mtbuf" => {
                memory::find(name).is_some() || WaveSync::find(name).is_some()
            }
            _ => vector::find(name).is_some(),
        }
    }

    #[test]
    fn every_opcode_for_compute_has_an_operation() {
        for &target in Target::ALL {
            for (format, opcodes) in &Table::of(target).0 {
                for Opcode { mnemonic, operation } in opcodes.iter().flatten() {
                    let is_left_out = LEFT_OUT.iter().any(|part| mnemonic.contains(part));
                    assert_eq!(
                        is_implemented(format, operation),
                        !is_left_out,
                        "{mnemonic} on {target:?}"
                    );
                }
            }
        }
    }
}
