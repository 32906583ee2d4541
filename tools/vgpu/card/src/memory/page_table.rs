//! Walks the page tables that the driver builds for a process: four levels of nine bits.

use std::ops::Range;

use super::{Bus, Physical};
use crate::model::PageTableFormat;

const VALID: u64 = 1 << 0;
const SYSTEM: u64 = 1 << 1;
const EXECUTABLE: u64 = 1 << 4;
const READABLE: u64 = 1 << 5;
const WRITABLE: u64 = 1 << 6;
const TRANSLATE_FURTHER: u64 = 1 << 56;

/// The two combinations by which the driver tells gfx9 to stop retrying an address.
const REFUSALS: [u64; 2] = [EXECUTABLE | 1 << 54 | TRANSLATE_FURTHER, VALID | SYSTEM | 1 << 51];

#[derive(Clone, Copy)]
pub struct PageDirectory {
    pub root: u64,
    pub format: &'static PageTableFormat,
    /// Whether an entry for 2 MiB is a page unless it says otherwise, as on gfx9 with XNACK.
    pub translates_further: bool,
}

/// The entry at which a walk ends. It need not be valid.
#[derive(Clone, Copy)]
pub struct Leaf {
    entry: u64,
    address: u64,
    /// The size of what an entry of its level maps, as a power of two.
    level_bits: u32,
    format: &'static PageTableFormat,
}

impl PageDirectory {
    /// There is none if a table lies outside memory.
    pub fn walk(&self, bus: &Bus, address: u64) -> Option<Leaf> {
        let (mut entry, mut level_bits) = (self.root, 48);
        loop {
            level_bits -= 9;
            entry = bus.entry(Physical::table_of(entry), address >> level_bits & 511)?;
            let is_page = match level_bits {
                12 => true,
                21 if self.translates_further => entry & TRANSLATE_FURTHER == 0,
                _ => entry >> self.format.page_bit & 1 == 1,
            };
            if is_page || entry & VALID == 0 {
                return Some(Leaf { entry, address, level_bits, format: self.format });
            }
        }
    }
}

impl Leaf {
    fn has(&self, bits: u64) -> bool {
        self.entry & bits == bits
    }

    pub fn allows(&self, write: bool) -> bool {
        // Addresses have 48 bits, sign-extended.
        let is_canonical = matches!(self.address >> 47, 0 | 1 | 0x1_ffff);
        is_canonical && self.has(VALID | READABLE | if write { WRITABLE } else { 0 })
    }

    pub fn is_executable(&self) -> bool {
        self.has(EXECUTABLE)
    }

    pub fn is_coherent(&self) -> bool {
        let memory_type = self.entry >> self.format.memory_type_bit & 3;
        self.format.coherent_types >> memory_type & 1 == 1
            || self.format.host_is_coherent && self.has(SYSTEM)
    }

    /// Whether the driver has answered a retried fault by saying that nothing will be there.
    pub fn is_refusal(&self) -> bool {
        !self.has(READABLE) && REFUSALS.iter().any(|&bits| self.has(bits))
    }

    /// Where the address that was walked leads.
    pub fn target(&self) -> Physical {
        Physical::page_of(self.entry).plus(self.address % (1 << self.level_bits))
    }

    /// The addresses around it that the driver promises to be contiguous and alike, and their start.
    pub fn fragment(&self) -> (Range<u64>, Physical) {
        let bytes = 1 << (12 + (self.entry >> 7 & 31) as u32).max(self.level_bits);
        let start = self.address & !(bytes - 1);
        (start..start.saturating_add(bytes), self.target().plus(start.wrapping_sub(self.address)))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::SeqCst;

    use super::*;
    use crate::memory::OnBoard;
    use crate::slot::tests::slots;

    const ADDRESS: u64 = 1 << 39 | 2 << 30 | 3 << 21 | 5 << 12 | 8;
    const PAGE: u64 = 0x40_0000 | VALID | READABLE;

    /// Walks tables that lie in the first pages of VRAM, and end with these entries.
    fn walk(gpu: &str, translates_further: bool, last_two: [u64; 2]) -> Leaf {
        let slot = &slots(gpu, "").unwrap()[0];
        let bus = Bus::new(slot, [OnBoard::new(slot).unwrap()].into());
        let entries = [0x1000 | VALID, 0x2000 | VALID, last_two[0], last_two[1]];
        for (at, entry) in [8, 0x1010, 0x2018, 0x3028].into_iter().zip(entries) {
            bus.vram(0, at).unwrap().long_word().store(entry, SeqCst);
        }
        let format = &slot.model.page_tables;
        PageDirectory { root: VALID, format, translates_further }.walk(&bus, ADDRESS).unwrap()
    }

    #[test]
    fn a_fragment_starts_before_its_page() {
        let leaf = walk("gfx1100", false, [0x3000 | VALID, PAGE | 0x5000 | 3 << 7]);
        assert_eq!(leaf.target(), Physical::Vram(0x40_5008));
        let start = ADDRESS - 0x5008;
        assert_eq!(leaf.fragment(), (start..start + 0x8000, Physical::Vram(0x40_0000)));
        assert!(leaf.allows(false) && !leaf.allows(true) && !leaf.is_executable());
    }

    #[test]
    fn each_family_marks_large_pages_in_its_own_way() {
        for (gpu, translates_further, mark) in
            [("gfx906", false, 1 << 54), ("gfx90a", true, 0), ("gfx1201", false, 1 << 63)]
        {
            let leaf = walk(gpu, translates_further, [PAGE | SYSTEM | mark, 0]);
            assert_eq!(leaf.target(), Physical::System(0x40_5008), "{gpu}");
            assert_eq!(leaf.fragment().0.count(), 2 << 20);
        }
        let small = walk("gfx90a", true, [0x3000 | VALID | TRANSLATE_FURTHER, PAGE]);
        assert_eq!(small.target(), Physical::Vram(0x40_0008));
    }

    #[test]
    fn a_cleared_entry_is_retried_and_a_refusal_is_not() {
        let leaf = |entry| walk("gfx90a", true, [0x3000 | VALID | TRANSLATE_FURTHER, entry]);
        assert!(!leaf(EXECUTABLE).allows(false) && !leaf(EXECUTABLE).is_refusal());
        assert!(REFUSALS.map(leaf).iter().all(|leaf| leaf.is_refusal() && !leaf.allows(false)));
    }
}
