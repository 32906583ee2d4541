//! Where one of the kernel's rings is, from its descriptor or its registers.

use crate::bits::{field, pair_at};
use crate::interrupts::{COMMAND_PROCESSOR, END_OF_PIPE, Entry, sdma_trap};
use crate::memory::PageDirectory;
use crate::process::Descriptor;
use crate::registers::Registers;
use crate::slot::Slot;

/// gfx9's graphics ring: the halves of its base, its control, and the halves of its read pointer's address.
const GRAPHICS: [u32; 5] = [0x3040, 0x30b1, 0x3041, 0x3043, 0x3044];

/// The kernel's doorbells of each XCC, in words.
const DOORBELLS_PER_XCC: u32 = 64;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    Pm4,
    Sdma,
    Mes,
}

#[derive(Clone, Copy)]
pub struct Ring {
    pub language: Language,
    pub base: u64,
    pub words: u64,
    /// How many words have run, and where that is reported.
    pub read: u64,
    pub read_pointer: u64,
    /// The self-test of MES puts its rings among a process's addresses.
    pub directory: Option<PageDirectory>,
    /// What it raises at a fence.
    pub interrupt: Entry,
}

/// The place of a command processor's queue, as an interrupt names it.
pub fn queue_place(processor: u32, pipe: u32, queue: u32) -> u32 {
    pipe | processor << 2 | queue << 4
}

impl Ring {
    pub fn described(descriptor: &Descriptor, language: Language, interrupt: Entry) -> Self {
        let (ring, read_pointer) = (&descriptor.ring, descriptor.read_pointer);
        let (base, words) = (ring.start, (ring.end - ring.start) / 4);
        Self { language, base, words, read: 0, read_pointer, directory: None, interrupt }
    }

    pub fn of_command_processor(
        slot: &Slot,
        descriptor: &Descriptor,
        language: Language,
        (doorbell, place): (u32, u32),
    ) -> Self {
        // Each die has a node of its own, and then one for each of its two XCCs.
        let xcc = doorbell / DOORBELLS_PER_XCC % slot.chip.xccs;
        let node = if slot.chip.xccs > 1 { xcc / 2 * 4 + 1 + xcc % 2 } else { 0 };
        let (client, source) = (COMMAND_PROCESSOR, END_OF_PIPE);
        let interrupt = Entry { client, source, ring: place, node, ..Entry::default() };
        Self::described(descriptor, language, interrupt)
    }

    pub fn of_graphics_registers(slot: &Slot, registers: &Registers) -> Self {
        let values = GRAPHICS.map(|register| registers.read(register));
        let (base, bytes) = (pair_at(&values, 0) << 8, 8 << field(values[2], 0, 6));
        let descriptor = Descriptor {
            ring: base..base + bytes,
            read_pointer: pair_at(&values, 3),
            write_pointer: 0,
        };
        Self::of_command_processor(slot, &descriptor, Language::Pm4, (0, 0))
    }

    /// The ring whose control register this is, if it is one, with its doorbell.
    pub fn of_sdma_registers(
        slot: &Slot,
        registers: &Registers,
        control: u32,
    ) -> Option<(u32, Self)> {
        let layout = &slot.model.sdma;
        let (engine, ring) =
            slot.model.sdma_engines.iter().enumerate().find_map(|(index, engine)| {
                Some((
                    index,
                    layout.rings.iter().position(|ring| engine.registers + ring == control)?,
                ))
            })?;
        let base = registers.pair(control + 1, control + 2) << 8;
        let [low, high] = layout.read_pointer_registers.map(|distance| control + distance);
        let descriptor = Descriptor {
            ring: base..base + (4 << field(registers.read(control), 1, 5)),
            read_pointer: registers.pair(low, high),
            write_pointer: 0,
        };
        let doorbell = field(registers.read(control + layout.doorbell_register), 2, 26);
        let interrupt = sdma_trap(slot, engine, ring as u32);
        Some((doorbell, Self::described(&descriptor, Language::Sdma, interrupt)))
    }
}
