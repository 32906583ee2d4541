//! What the driver expects of each chip, beyond the software GPU's own chip table.
//!
//! Registers are named by their index in words: a block's base plus the offset in the kernel's
//! `include/asic_reg`. Places in queue descriptors and the scheduler's commands are words too, from
//! `v9_structs.h`, `mes_v11_api_def.h` and their relatives.

mod table;

/// One of the two memory hubs, which translate addresses. Each has the same groups of registers.
pub struct Hub {
    /// `VM_INVALIDATE_ENG0_SEM`, from which the registers of translation are at fixed distances.
    pub first_semaphore: u32,
    /// `MC_VM_FB_LOCATION_BASE`. The top follows, and then the top and bottom of the AGP aperture.
    pub frame_buffer: u32,
}

/// A copy engine: the base of its registers, and how its interrupts name it.
pub struct SdmaEngine {
    pub registers: u32,
    pub client: u32,
    pub die: u32,
}

pub struct SdmaLayout {
    /// From an engine's base: its status, and the control register of each of the kernel's rings.
    pub status: u32,
    pub rings: &'static [u32],
    /// From a ring's control register: the read pointer's address, low half first, and the doorbell.
    pub read_pointer_registers: [u32; 2],
    pub doorbell_register: u32,
    /// In a queue's descriptor, low half first. Only MES takes the write pointer from there.
    pub read_pointer_words: [usize; 2],
    pub write_pointer_words: [usize; 2],
    /// A register write names its register in units of this many to the word.
    pub register_scale: u32,
}

/// The scheduler of gfx11 and later. gfx12 aligns the 64-bit fields of its commands, which moves some.
pub struct MesLayout {
    pub version: u32,
    /// Whether the ring that the driver sets up by registers takes its commands too, and not PM4.
    pub is_unified: bool,
    /// In a command that adds a queue: the descriptor's address, from which most fields count.
    pub descriptor: usize,
    pub pipe: usize,
    /// Where a register's value is to be stored.
    pub read_target: usize,
    /// Each opcode, and where its command says how to report that it is done.
    pub completions: &'static [(u32, usize)],
}

pub struct PageTableFormat {
    /// The lowest of the two bits of the memory type.
    pub memory_type_bit: u32,
    /// The bit by which a directory's entry is a page.
    pub page_bit: u32,
    /// The memory types that waves' stores pass straight through, as a mask.
    pub coherent_types: u32,
    /// Whether host memory is coherent whatever its type, as instructions name their own scope.
    pub host_is_coherent: bool,
}

/// Which processor a firmware file is for, which decides its header.
#[derive(Clone, Copy)]
pub enum Firmware {
    Graphics,
    Compute,
    RunListController,
    Sdma,
    PowerController,
    Mes,
}

/// A row of the discovery table, from which the driver learns what a newer chip consists of.
pub struct Block {
    pub hardware_id: u16,
    pub version: [u8; 3],
    pub bases: &'static [u32],
    /// They all have the same registers here, since the driver sets up one after the other.
    pub instances: u8,
}

pub struct Model {
    pub name: &'static str,
    /// Which of its blocks the driver is to start, in the order in which it adds them.
    pub block_mask: u32,
    /// Empty if the driver knows the chip by its PCI id. The copy engines are added from `sdma_engines`.
    pub blocks: &'static [Block],
    pub sdma_version: [u8; 3],
    pub firmware: &'static [(&'static str, Firmware)],

    pub graphics_hub: Hub,
    pub memory_hub: Hub,
    pub page_tables: PageTableFormat,
    /// `MC_VM_XGMI_LFB_CNTL`, which the size of each card's share follows.
    pub hive_registers: Option<u32>,

    /// `CP_MQD_BASE_ADDR`. From there on the registers are laid out like a queue's descriptor.
    pub queue_registers: u32,
    pub safe_mode: u32,
    /// The timestamp counter's low and high halves.
    pub clock: [u32; 2],
    /// From the interrupt ring's control register to its base.
    pub interrupt_ring_base: u32,
    /// Registers that always give the same answer, most of them "done".
    pub answers: &'static [(u32, u32)],

    pub sdma_engines: &'static [SdmaEngine],
    pub sdma: SdmaLayout,
    pub mes: Option<MesLayout>,
}

pub fn named(name: &str) -> Result<&'static Model, String> {
    table::MODELS.iter().find(|model| model.name == name).ok_or_else(|| {
        let names: Vec<_> = table::MODELS.iter().map(|model| model.name).collect();
        format!("{name:?} has no card for the real driver. These have: {}", names.join(", "))
    })
}
