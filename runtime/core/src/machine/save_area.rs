//! Sizes the area where a queue's waves are saved when it is preempted (Q6-Q10).

use kfd_sys::kfd::SaveAreaHeader;

use super::chips::Chip;
use super::counts::Counts;
use super::families::SaveAreaRules;

/// The sizes of one XCC's part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SaveArea {
    pub control_stack: u32,
    pub context: u32,
    pub debug: u32,
    pub xccs: u32,
}

const SGPR_BYTES_PER_CU: u32 = 0x4000;
const HWREG_BYTES_PER_CU: u32 = 0x1000;
const DEBUG_BYTES_PER_WAVE: u32 = 32;

impl SaveArea {
    /// Works out the sizes as the kernel does, for kernels that do not publish them. Those round to
    /// the host's pages.
    pub fn compute(chip: &Chip, counts: Counts, page: u32) -> Self {
        Self::with_vgprs(chip.family.save_area, counts, page, chip.vgpr_bytes)
    }

    /// The sizes that a kernel insists on if it has the chip's register file wrong (Q8).
    pub(crate) fn mistaken(chip: &Chip, counts: Counts, page: u32) -> Option<Self> {
        Some(Self::with_vgprs(chip.family.save_area, counts, page, chip.mistaken_vgpr_bytes?))
    }

    fn with_vgprs(rules: SaveAreaRules, counts: Counts, page: u32, vgpr_bytes: u32) -> Self {
        let cus = counts.compute_units / counts.xccs;
        let engine_limit =
            rules.max_waves_per_engine.map(|waves| waves * counts.shader_engines / counts.xccs);
        let waves = (cus * rules.waves_per_cu).min(engine_limit.unwrap_or(u32::MAX));
        let control_stack = (48 + waves * rules.control_bytes_per_wave)
            .next_multiple_of(page)
            .min(rules.max_control_stack.unwrap_or(u32::MAX));
        let per_cu = vgpr_bytes + SGPR_BYTES_PER_CU + counts.lds_bytes + HWREG_BYTES_PER_CU;
        Self {
            control_stack,
            context: control_stack + (cus * per_cu).next_multiple_of(page),
            debug: (waves * DEBUG_BYTES_PER_WAVE).next_multiple_of(64),
            xccs: counts.xccs,
        }
    }

    /// The size of the whole area, before rounding to pages.
    pub fn total_bytes(&self) -> usize {
        (self.context as usize + self.debug as usize) * self.xccs as usize
    }

    /// Each XCC's header with its offset. The kernel reports queue errors through them (X2).
    pub fn headers(
        self,
        error_word: u64,
        event_id: u32,
    ) -> impl Iterator<Item = (usize, SaveAreaHeader)> {
        (0..self.xccs).map(move |xcc| {
            let header = SaveAreaHeader {
                debug_offset: (self.xccs - xcc) * self.context,
                debug_size: self.debug * self.xccs,
                err_payload_addr: error_word,
                err_event_id: event_id,
                ..SaveAreaHeader::default()
            };
            (xcc as usize * self.context as usize, header)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::chips::example;

    #[test]
    fn sizes_equal_those_that_amds_runtime_passes_or_that_real_cards_publish() {
        for (name, context, control_stack) in [
            ("gfx803", 2_789_376, 4096),
            ("gfx942", 23_203_840, 12_288),
            ("gfx1201", 30_699_520, 28_672),
            ("gfx906", 0x13f_1000, 0x5000),
            ("gfx1030", 0x1a9_7000, 0x7000),
            ("gfx1100", 0x2be_a000, 0xa000),
        ] {
            let (chip, counts) = example(name);
            let area = SaveArea::compute(chip, counts, 4096);
            assert_eq!((area.context, area.control_stack), (context, control_stack), "{name}");
        }
    }

    #[test]
    fn larger_pages_round_both_parts_but_not_the_limit() {
        for (name, page, context, control_stack) in [
            ("gfx906", 16 << 10, 0x13f_4000, 0x8000),
            ("gfx906", 64 << 10, 0x140_0000, 0x1_0000),
            ("gfx1030", 64 << 10, 0x1a9_7000, 0x7000),
        ] {
            let (chip, counts) = example(name);
            let area = SaveArea::compute(chip, counts, page);
            assert_eq!((area.context, area.control_stack), (context, control_stack), "{name}");
        }
    }
}
