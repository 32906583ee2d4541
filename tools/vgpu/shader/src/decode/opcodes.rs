//! Each target's opcode table.
//!
//! A table has a `[section]` for each instruction format. A line gives an opcode, then the mnemonics of that
//! opcode and the following ones. `mnemonic=name` says that the operation is known by another name, usually
//! the one that gfx11 gave it. `[vop3]` leaves out the long forms of VOP1, VOP2 and VOPC.
//!
//! A table that starts with `like gfx906` lists only how it differs from that one. There `-5` removes an
//! opcode, and `-5..7` those from 5 to 7.

use std::sync::OnceLock;

use crate::Target;

#[derive(Clone, Copy)]
pub(super) struct Opcode {
    pub mnemonic: &'static str,
    pub operation: &'static str,
}

macro_rules! files {
    ($($name:literal),+) => { &[$(($name, include_str!(concat!("opcodes/", $name, ".txt")))),+] };
}

const FILES: &[(&str, &str)] = files![
    "gfx803", "gfx900", "gfx904", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010",
    "gfx1011", "gfx1013", "gfx1030", "gfx1100", "gfx1150", "gfx1170", "gfx1200"
];

#[derive(Default)]
pub(super) struct Table(Vec<(&'static str, Vec<Option<Opcode>>)>);

impl Table {
    pub(super) fn of(target: Target) -> &'static Self {
        static TABLES: [OnceLock<Table>; Target::ALL.len()] =
            [const { OnceLock::new() }; Target::ALL.len()];
        TABLES[target as usize].get_or_init(|| Self::parse(target.opcodes()))
    }

    fn parse(name: &str) -> Self {
        let (_, text) = FILES.iter().find(|(known, _)| *known == name).expect("the table exists");
        let base = text.lines().find_map(|line| line.strip_prefix("like "));
        let mut table = base.map_or_else(Self::default, Self::parse);
        for section in text.split('[').skip(1) {
            let (format, lines) = section.split_once(']').expect("a section's name is closed");
            let (opcodes, mut next) = (table.section(format), 0);
            for word in lines.split_ascii_whitespace() {
                if let Some(range) = word.strip_prefix('-') {
                    let (first, last) = range.split_once("..").unwrap_or((range, range));
                    let [first, last] = [first, last].map(|end| end.parse().expect("a number"));
                    opcodes[first..=last].fill(None);
                } else if let Ok(opcode) = word.parse() {
                    next = opcode;
                } else {
                    let (mnemonic, operation) = word.split_once('=').unwrap_or((word, word));
                    opcodes.resize(opcodes.len().max(next + 1), None);
                    opcodes[next] = Some(Opcode { mnemonic, operation });
                    next += 1;
                }
            }
        }
        table
    }

    fn section(&mut self, format: &'static str) -> &mut Vec<Option<Opcode>> {
        let index = self.0.iter().position(|(name, _)| *name == format).unwrap_or_else(|| {
            self.0.push((format, Vec::new()));
            self.0.len() - 1
        });
        &mut self.0[index].1
    }

    pub(super) fn get(&self, format: &str, opcode: u32) -> Option<Opcode> {
        *self.0.iter().find(|(name, _)| *name == format)?.1.get(opcode as usize)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::matrix::Shape;
    use crate::operation::memory::{self, WaveSync};
    use crate::operation::{narrow, scalar, vector};

    /// Graphics, ray tracing, gfx12's dynamic registers, and a load whose layout AMD has not published.
    const LEFT_OUT: &[&str] = &[
        "ds_read_b96_tr_b6",
        "_block",
        "atomic_ordered_add",
        "s_alloc_vgpr",
        "s_get_barrier_state",
        "_pck",
        "image_atomic_pk_",
        "image_bvh",
        "image_gather4h",
        "image_get_lod",
        "image_msaa_",
        "v_interp_",
        "v_screen_partition_",
        "_gs_reg_",
        "ds_bvh_stack_",
        "ds_ordered_count",
    ];

    fn is_implemented(format: &str, name: &str) -> bool {
        match format {
            _ if memory::find_cache(name).is_some() || super::super::does_nothing(name) => true,
            _ if name.starts_with("v_accvgpr_") || name == "v_mfma_ld_scale_b32" => true,
            _ if Shape::find(name).is_some() || narrow::find(name).is_some() => true,
            _ if name.starts_with("v_") => vector::find(name).is_some(),
            "sop1" | "sop2" | "sopc" | "sopk" | "sopp" => scalar::find(name).is_some(),
            "smem" => memory::find_scalar(name).is_some(),
            "ds" | "flat" | "mubuf" | "mtbuf" => {
                memory::find(name).is_some() || WaveSync::find(name).is_some()
            }
            "mimg" | "vimage" | "vsample" => crate::image::Operation::find(name, false).is_some(),
            _ => false,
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
