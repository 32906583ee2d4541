//! The configuration space of a PCIe endpoint with one MSI vector.

use std::ops::Range;

use crate::memory::Bar;
use crate::slot::Slot;

pub const BYTES: usize = 4096;

const AMD: u32 = 0x1002;
const COMMAND: usize = 0x04;
const BUS_MASTER: u8 = 1 << 2;
const BARS: usize = 0x10;
const WIDE_BAR: u32 = 1 << 2;
const PREFETCHABLE: u32 = 1 << 3;
const MSI: usize = 0x50;
const EXPRESS: usize = 0x64;
const EXTENDED: usize = 0x100;

/// QEMU keeps the state of MSI itself. It answers for the BARs too, and passes their writes on.
const WRITABLE: [Range<usize>; 4] = [
    COMMAND..COMMAND + 2,
    BARS..BARS + 24,
    EXPRESS + 8..EXPRESS + 10,
    EXPRESS + 0x10..EXPRESS + 0x12,
];

pub struct ConfigSpace([u8; BYTES]);

impl ConfigSpace {
    pub fn new(slot: &Slot) -> Self {
        // Where no root port can be asked, Linux takes this bit as the host's word that atomics work.
        let atomics = u32::from(slot.gpu.has_atomics) << 6;
        let mut bytes = [0; BYTES];
        for (offset, word) in [
            (0x00, slot.chip.device_id << 16 | AMD),
            // It has a list of capabilities.
            (COMMAND, 0x0010_0000),
            // A display controller other than VGA.
            (0x08, 0x0380_0000 | slot.chip.pci_revision),
            (BARS + 4 * Bar::Vram as usize, WIDE_BAR | PREFETCHABLE),
            // A real card's is prefetchable. Then it shares a bridge's window with VRAM, and Linux 7.3
            // finds no room for a second card under the same switch.
            (BARS + 4 * Bar::Doorbells as usize, WIDE_BAR),
            (0x2c, 0x081e << 16 | AMD),
            (0x34, MSI as u32),
            (MSI, 0x0080_0005 | (EXPRESS as u32) << 8),
            (EXPRESS, 0x0002_0010),
            (EXPRESS + 0x04, 0x8fa1),
            // Sixteen lanes of the third generation: what the link can do, and what it does.
            (EXPRESS + 0x0c, 0x103),
            (EXPRESS + 0x10, 0x1103_0000),
            // It completes atomics of 32 and 64 bits.
            (EXPRESS + 0x24, 0x180),
            (EXPRESS + 0x28, atomics),
            (EXPRESS + 0x2c, 0xe),
            // An empty vendor capability, by which the driver checks that it can read this far.
            (EXTENDED, 0x0001_000b),
            (EXTENDED + 4, 0x0101_0001),
        ] {
            bytes[offset..][..4].copy_from_slice(&word.to_le_bytes());
        }
        Self(bytes)
    }

    pub fn read(&self, offset: usize, data: &mut [u8]) {
        (data.iter_mut().zip(self.0.iter().skip(offset))).for_each(|(to, from)| *to = *from);
    }

    pub fn write(&mut self, offset: usize, data: &[u8]) {
        for (offset, &byte) in (offset..).zip(data) {
            if WRITABLE.iter().any(|range| range.contains(&offset)) {
                self.0[offset] = byte;
            }
        }
    }

    pub fn is_bus_master(&self) -> bool {
        self.0[COMMAND] & BUS_MASTER != 0
    }

    pub fn address_of(&self, bar: Bar) -> u64 {
        let mut bytes = [0; 8];
        self.read(BARS + 4 * bar as usize, &mut bytes[..if bar == Bar::Registers { 4 } else { 8 }]);
        u64::from_le_bytes(bytes) & !0xf
    }
}
