//! The chip table. Code asks it for a fact, never for a chip's name.

use super::families::*;

/// One processor.
#[derive(Debug)]
pub struct Chip {
    pub name: &'static str,
    /// `gfx_target_version` (Y3).
    pub version: u32,
    pub family: &'static Family,
    /// The vector register file of one compute unit, in bytes (Q8).
    pub vgpr_bytes: u32,
    /// What some kernels take that to be, if they have it wrong (Q8).
    pub mistaken_vgpr_bytes: Option<u32>,
    /// Whether every such chip is an APU that shares the CPU's memory (M14).
    pub is_apu: bool,
}

/// In the order of their versions.
static CHIPS: &[Chip] = &[
    chip("gfx803", 8_00_03, &GCN3),
    chip("gfx900", 9_00_00, &GCN5),
    chip("gfx902", 9_00_02, &GCN5).apu(),
    chip("gfx904", 9_00_04, &GCN5),
    chip("gfx906", 9_00_06, &VEGA20),
    chip("gfx908", 9_00_08, &CDNA1).vgprs(512),
    chip("gfx909", 9_00_09, &GCN5).apu(),
    chip("gfx90a", 9_00_10, &CDNA2).vgprs(512),
    chip("gfx90c", 9_00_12, &GCN5).apu(),
    chip("gfx942", 9_04_02, &CDNA3).vgprs(512),
    chip("gfx950", 9_05_00, &CDNA4).vgprs(512),
    chip("gfx1010", 10_01_00, &RDNA1),
    chip("gfx1011", 10_01_01, &RDNA1),
    chip("gfx1012", 10_01_02, &RDNA1),
    chip("gfx1013", 10_01_03, &CYAN_SKILLFISH).apu(),
    chip("gfx1030", 10_03_00, &RDNA2),
    chip("gfx1031", 10_03_01, &RDNA2),
    chip("gfx1032", 10_03_02, &RDNA2),
    chip("gfx1033", 10_03_03, &RDNA2).apu(),
    chip("gfx1034", 10_03_04, &RDNA2),
    chip("gfx1035", 10_03_05, &RDNA2).apu(),
    chip("gfx1036", 10_03_06, &RDNA2).apu(),
    chip("gfx1100", 11_00_00, &RDNA3).vgprs(384),
    chip("gfx1101", 11_00_01, &RDNA3).vgprs(384),
    chip("gfx1102", 11_00_02, &RDNA3),
    chip("gfx1103", 11_00_03, &RDNA3).apu(),
    chip("gfx1150", 11_05_00, &RDNA3_5).apu(),
    chip("gfx1151", 11_05_01, &RDNA3_5).apu().vgprs(384).mistaken_vgprs(256),
    chip("gfx1152", 11_05_02, &RDNA3_5).apu(),
    chip("gfx1153", 11_05_03, &RDNA3_5).apu(),
    chip("gfx1154", 11_05_04, &RDNA3_5).apu(),
    chip("gfx1170", 11_07_00, &GFX11_7).apu(),
    chip("gfx1171", 11_07_01, &GFX11_7).apu(),
    chip("gfx1172", 11_07_02, &GFX11_7).apu(),
    chip("gfx1200", 12_00_00, &RDNA4).vgprs(384),
    chip("gfx1201", 12_00_01, &RDNA4).vgprs(384),
];

/// A card with 256 KiB of vector registers in each compute unit.
const fn chip(name: &'static str, version: u32, family: &'static Family) -> Chip {
    Chip { name, version, family, vgpr_bytes: 256 << 10, mistaken_vgpr_bytes: None, is_apu: false }
}

impl Chip {
    /// Whether a SIMD has 1536 vector registers where others of its family have 1024 (O3, Q8).
    pub(crate) fn has_large_register_file(processor: hsa_loader::Processor) -> bool {
        Self::named(processor.name()).is_some_and(|chip| chip.vgpr_bytes == 384 << 10)
    }

    /// Whether it is of RDNA. Like the next, this holds for processors that have no row, too.
    pub fn has_wave32(processor: hsa_loader::Processor) -> bool {
        processor.version().0 >= 10
    }

    /// Whether it computes on 16-bit floats at least as fast as on 32-bit ones.
    pub fn has_fast_f16(processor: hsa_loader::Processor) -> bool {
        processor.version().0 >= 8
    }

    const fn apu(self) -> Self {
        Self { is_apu: true, ..self }
    }

    const fn vgprs(self, kib: u32) -> Self {
        Self { vgpr_bytes: kib << 10, ..self }
    }

    const fn mistaken_vgprs(self, kib: u32) -> Self {
        Self { mistaken_vgpr_bytes: Some(kib << 10), ..self }
    }

    /// The chip with this LLVM name, if the runtime drives it.
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        CHIPS.iter().find(|chip| chip.name == name)
    }

    /// The chip with this `gfx_target_version`, if the runtime drives it.
    pub fn find(version: u32) -> Option<&'static Self> {
        Some(&CHIPS[CHIPS.binary_search_by_key(&version, |chip| chip.version).ok()?])
    }

    /// Every chip that the runtime drives, oldest first.
    pub fn all() -> &'static [Self] {
        CHIPS
    }

    /// Why a GPU with this `gfx_target_version` is not among them.
    pub fn why_absent(version: u32) -> String {
        let (oldest, newest) = (&CHIPS[0], &CHIPS[CHIPS.len() - 1]);
        let is_legacy = version < CHIPS[1].version;
        match version {
            0 => "the kernel does not name its chip, as Linux 5.15 and later do".to_owned(),
            _ if is_legacy => format!("before Vega this runtime drives only {}", oldest.name),
            9_04_00 | 9_04_01 => {
                "it is an early MI300, which Linux now reports as gfx942; update Linux".to_owned()
            }
            12_05_00 | 12_05_01 => {
                "its family, gfx12.5, needs save areas and a trap handler that this runtime lacks"
                    .to_owned()
            }
            13_01_00 => "its family, gfx13, has no Linux driver to learn its rules from".to_owned(),
            _ if version > newest.version => {
                format!("it is newer than {}, the newest that this runtime drives", newest.name)
            }
            _ => "this runtime's table of chips has no row for it".to_owned(),
        }
    }
}

/// A chip and its usual shape.
#[cfg(test)]
pub(super) fn example(name: &str) -> (&'static Chip, super::counts::Counts) {
    let (compute_units, shader_engines, xccs) = match name {
        "gfx803" => (8, 2, 1),
        "gfx906" => (60, 4, 1),
        "gfx942" => (304, 32, 8),
        "gfx1030" => (80, 4, 1),
        "gfx1201" => (64, 4, 1),
        _ => (96, 6, 1),
    };
    let counts = super::counts::Counts {
        compute_units,
        shader_engines,
        xccs,
        scratch_waves_per_cu: 32,
        lds_bytes: 65536,
    };
    (Chip::named(name).unwrap(), counts)
}

#[cfg(test)]
mod tests {
    use hsa_loader::{CodeObject, Processor, TargetId};

    use super::*;

    #[test]
    fn a_known_chip_without_a_row_has_a_reason_of_its_own() {
        for (version, reason) in [
            (8_00_02, "before Vega"),
            (9_04_01, "early MI300"),
            (12_05_00, "gfx12.5"),
            (12_05_01, "gfx12.5"),
            (13_01_00, "gfx13"),
        ] {
            assert!(Chip::find(version).is_none() && Chip::why_absent(version).contains(reason));
        }
    }

    #[test]
    fn each_row_agrees_with_the_loader_and_has_code_that_suits_it() {
        assert!(CHIPS.is_sorted_by(|one, next| one.version < next.version));
        for chip in CHIPS {
            let processor: Processor = chip.name.parse().unwrap();
            let (major, minor, step) = processor.version();
            assert_eq!(chip.version, major * 10000 + minor * 100 + step, "{}", chip.name);
            for (xnack, sramecc) in [(false, false), (false, true), (true, false), (true, true)] {
                let gpu = TargetId::new(processor).with_xnack(xnack).with_sramecc(sramecc);
                CodeObject::for_gpu(chip.family.builtins, gpu).unwrap();
            }
        }
    }
}
