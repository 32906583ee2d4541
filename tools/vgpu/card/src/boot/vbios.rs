//! A video BIOS with the few tables that the driver needs. The layouts are those of `atomfirmware.h`.

use hsa_vgpu::device::Chip;
use zerocopy::{Immutable, IntoBytes};

const BYTES: usize = 16 << 10;

const HEADER: u16 = 0x100;
const COMMAND_LIST: u16 = 0x200;
const DATA_LIST: u16 = 0x300;

/// The command that ends a program of the BIOS's interpreter.
const END_OF_TABLE: u8 = 0x5b;

const HBM2: u8 = 0x61;
const GDDR6: u8 = 0x70;

struct Image {
    bytes: [u8; BYTES],
    next_table: u16,
}

impl Image {
    fn put(&mut self, offset: u16, value: impl IntoBytes + Immutable) {
        self.bytes[offset.into()..][..size_of_val(&value)].copy_from_slice(value.as_bytes());
    }

    /// Adds a table to a list, in which `index` says what it is, and returns its offset.
    fn table(&mut self, list: u16, index: u16, size: u16, revision: [u8; 2]) -> u16 {
        let table = self.next_table;
        self.next_table += size.next_multiple_of(0x100);
        self.put(list + 4 + 2 * index, table);
        self.put(table, size);
        self.put(table + 2, revision);
        table
    }
}

pub fn image(chip: &Chip) -> [u8; BYTES] {
    let mut rom = Image { bytes: [0; BYTES], next_table: 0x400 };
    rom.put(0, [0x55u8, 0xaa, (BYTES / 512) as u8]);
    rom.put(0x30, *b" 761295520");
    rom.put(0x48, HEADER);
    rom.put(0x80, *b"SOFTWARE-GPU");
    rom.put(HEADER, [0x28u8, 0, 2, 2]);
    rom.put(HEADER + 4, *b"ATOM");
    rom.put(HEADER + 0x1e, [COMMAND_LIST, DATA_LIST]);

    // The driver runs this after a reset, and there is nothing to do.
    let start = rom.table(COMMAND_LIST, 0, 7, [2, 1]);
    rom.put(start + 6, END_OF_TABLE);

    // Clocks count in 10 kHz.
    let firmware = rom.table(DATA_LIST, 4, 0x48, [3, 1]);
    rom.put(firmware + 4, [1, chip.clock_mhz * 100, chip.vram_mhz * 100]);
    let power = rom.table(DATA_LIST, 8, 0x40, [3, 1]);
    rom.put(power + 16, chip.counter_khz / 10);

    // The limits of power management, and the board's part of them. All are zero.
    rom.table(DATA_LIST, 15, 0x1000, [15, 0]);
    rom.table(DATA_LIST, 2, 0x400, [4, 9]);

    let graphics = rom.table(DATA_LIST, 14, 0x54, [2, 4]);
    let shape = [chip.engines_per_xcc(), 0, chip.units_per_array, chip.arrays_per_engine, 4, 16];
    rom.put(graphics + 6, shape.map(|count| count as u8));
    rom.put(graphics + 40, chip.counter_khz / 10);
    let waves = [256, 1792, 2048, chip.wave_size, chip.waves_per_simd, chip.lds_kib];
    rom.put(graphics + 48, waves.map(|count| count as u16));
    rom.put(graphics + 60, [32u8, 32, 1, 32]);

    // One module, with channels of 2^4 or 2^7 bits.
    let vram = rom.table(DATA_LIST, 28, 0x60, [2, 3]);
    let (kind, channel_log) = if chip.is_rdna() { (GDDR6, 4) } else { (HBM2, 7) };
    let channels = (chip.vram_width >> channel_log) as u8;
    rom.put(vram + 20, 1u8);
    rom.put(vram + 47, [kind, channels, channel_log]);
    if chip.generation() >= 12 {
        let controller = rom.table(DATA_LIST, 24, 0x48, [4, 0]);
        rom.put(controller + 26, kind);
        rom.put(controller + 64, [channels, channel_log]);
    }
    rom.bytes
}
