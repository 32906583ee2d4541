//! The register file. A register reads back what was written, apart from those named here.

use std::collections::HashMap;
use std::ops::Range;

use crate::bits::{field, pair};
use crate::memory::{Apertures, PAGE, PageDirectory, Physical};
use crate::model::Hub;
use crate::slot::{Slot, VRAM_UNIT};

/// Where VRAM lies among the kernel's addresses.
const FRAME_BUFFER: u64 = 0x80_0000_0000;

/// The BIOS's scratch register that says whether it has started the card.
const POSTED: (u32, u32) = (7, 0x200);
const BOOT_FIRMWARE_DONE: (u32, u32) = (0x16061, 1 << 31);
const VRAM_MIB: u32 = 0xde3;
const ADDRESS_CONFIG: u32 = 0x263e;
const INACTIVE_UNITS: u32 = 0x226f;
/// Says which shader engine the registers of engines are about.
const GRAPHICS_INDEX: u32 = 0xc200;
/// A write makes gfx9's clock registers hold the time. Later chips' always do.
const CAPTURE_CLOCK: u32 = 0xec26;
const MES_VERSION: u32 = 0xc849;
/// MES reports the version of its interface above its own.
const MES_INTERFACE: u32 = 0x1000_e000;
/// Idle, with its firmware started.
const SDMA_READY: u32 = 1 | 1 << 27;

/// Each hub has this many ways to ask for a flush of its TLB.
const FLUSH_ENGINES: u32 = 18;

impl Hub {
    /// The semaphores, the requests or the acknowledgements of flushes.
    fn flush_registers(&self, group: u32) -> Range<u32> {
        let first = self.first_semaphore + group * FLUSH_ENGINES;
        first..first + FLUSH_ENGINES
    }

    pub fn requests_flush(&self, register: u32) -> bool {
        self.flush_registers(1).contains(&register)
    }

    /// `VM_CONTEXT1_CNTL`, which is like that of every process.
    fn process_control(&self) -> u32 {
        self.first_semaphore - 0x10
    }

    /// The GART's table, first page and last page, each in two registers.
    fn gart(&self) -> [u32; 3] {
        [0x5a, 0x7a, 0x9a].map(|distance| self.first_semaphore + distance)
    }
}

pub struct Registers {
    slot: Slot,
    answers: HashMap<u32, u32>,
    written: HashMap<u32, u32>,
}

fn fixed_answers(slot: &Slot) -> HashMap<u32, u32> {
    let (model, vram) = (slot.model, slot.chip.vram_bytes);
    let mut answers = HashMap::from([POSTED, BOOT_FIRMWARE_DONE]);
    answers.extend([(VRAM_MIB, (vram >> 20) as u32), (ADDRESS_CONFIG, slot.chip.address_config)]);
    answers.extend(model.answers.iter().copied());
    answers.extend(model.mes.iter().map(|mes| (MES_VERSION, MES_INTERFACE | mes.version)));
    answers
        .extend(model.sdma_engines.iter().map(|it| (it.registers + model.sdma.status, SDMA_READY)));

    let (cards, share) = (slot.hive.len() as u32, (vram / VRAM_UNIT) as u32);
    let first = (FRAME_BUFFER / VRAM_UNIT) as u32;
    for hub in [&model.graphics_hub, &model.memory_hub] {
        answers
            .extend([(hub.frame_buffer, first), (hub.frame_buffer + 1, first + cards * share - 1)]);
        answers.extend(hub.flush_registers(0).map(|semaphore| (semaphore, 1)));
        answers.extend(hub.flush_registers(2).map(|acknowledgement| (acknowledgement, 0xffff)));
    }
    if let Some(control) = model.hive_registers {
        let place = slot.place_in_hive() as u32 | (cards - 1) << 4;
        answers.extend([(control, place), (control + 1, share)]);
    }
    answers
}

impl Registers {
    pub fn new(slot: &Slot) -> Self {
        Self { slot: slot.clone(), answers: fixed_answers(slot), written: HashMap::new() }
    }

    pub fn read(&self, register: u32) -> u32 {
        let Slot { model, chip, clock, .. } = &self.slot;
        let written = self.written.get(&register).copied().unwrap_or(0);
        match model.clock.iter().position(|&half| half == register) {
            Some(half) if chip.is_rdna() => (clock.ticks(chip.counter_khz) >> (32 * half)) as u32,
            // The request has been taken.
            _ if register == model.safe_mode => written & !1,
            _ if register == INACTIVE_UNITS => self.inactive_units(),
            _ => self.answers.get(&register).copied().unwrap_or(written),
        }
    }

    pub fn pair(&self, low: u32, high: u32) -> u64 {
        pair(self.read(low), self.read(high))
    }

    pub fn write(&mut self, register: u32, value: u32) {
        self.written.insert(register, value);
        if register == CAPTURE_CLOCK {
            let now = self.slot.clock.ticks(self.slot.chip.counter_khz);
            self.written
                .extend(self.slot.model.clock.into_iter().zip([now as u32, (now >> 32) as u32]));
        }
    }

    /// The compute units, or pairs of them, that are fused off in an array of the chosen engine.
    fn inactive_units(&self) -> u32 {
        let chip = &self.slot.chip;
        let (engine, engines) = (field(self.read(GRAPHICS_INDEX), 16, 8), chip.engines_per_xcc());
        let units = chip.compute_units / chip.xccs;
        let active =
            (units / engines + u32::from(engine < units % engines)) / chip.arrays_per_engine;
        0xffff_0000 << if chip.is_rdna() { active / 2 } else { active }
    }

    pub fn apertures(&self) -> Apertures {
        let hub = &self.slot.model.memory_hub;
        let [base, top, agp_top, agp_bottom] =
            [0, 1, 2, 3].map(|index| u64::from(self.read(hub.frame_buffer + index)) * VRAM_UNIT);
        let [table, first, last] = hub.gart().map(|low| self.pair(low, low + 1));
        let page = |number: u64| (number & 0xf_ffff_ffff) * PAGE;
        Apertures {
            frame_buffer: base..top + VRAM_UNIT,
            agp: agp_bottom..agp_top + VRAM_UNIT,
            gart: (page(first)..page(last) + PAGE, Physical::table_of(table)),
        }
    }

    /// How the hubs read the page tables that start at `root`.
    pub fn directory(&self, root: u64) -> PageDirectory {
        let model = self.slot.model;
        let depth = field(self.read(model.graphics_hub.process_control()), 1, 2);
        PageDirectory { root, format: &model.page_tables, translates_further: depth == 2 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slot::tests::slots;

    /// A queue's descriptor must name the last compute unit, so the driver has to count as the engines do.
    #[test]
    fn the_driver_counts_the_units_of_the_chip_table() {
        for slot in ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
            let slot = &slots(slot, "").unwrap()[0];
            let (chip, mut registers) = (&slot.chip, Registers::new(slot));
            let units_per_bit = if chip.is_rdna() { 2 } else { 1 };
            let per_xcc: u32 = (0..chip.engines_per_xcc())
                .map(|engine| {
                    registers.write(GRAPHICS_INDEX, engine << 16);
                    let bits = chip.units_per_array / units_per_bit;
                    field(!registers.read(INACTIVE_UNITS), 16, bits).count_ones() * units_per_bit
                })
                .sum();
            assert_eq!(per_xcc * chip.arrays_per_engine * chip.xccs, chip.compute_units);
        }
    }
}
