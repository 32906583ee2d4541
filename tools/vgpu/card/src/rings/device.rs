//! All that the driver can change, by a store to a register or by a packet.

use std::collections::HashMap;
use std::sync::Arc;

use super::ring::{Language, Ring};
use crate::bits::{bit, field};
use crate::interrupts::{self, COMMAND_PROCESSOR, Entry, Interrupts};
use crate::memory::{Bus, PageDirectory, View};
use crate::process::{Descriptor, Processes, Shared};
use crate::registers::Registers;
use crate::report::Report;
use crate::slot::Slot;

/// From the first register of a command processor's queue.
const QUEUE_ACTIVE: u32 = 2;
const QUEUE_DOORBELL: u32 = 15;
const QUEUE_DEQUEUE: u32 = 24;

/// gfx9's `CP_RB_DOORBELL_CONTROL`. Later chips' graphics rings are mapped by packet.
const GRAPHICS_DOORBELL: u32 = 0x3059;

/// `CPC_INT_STATUS`. By setting this bit, gfx10's first ring raises the interrupt of its fences.
const INTERRUPT_STATUS: u32 = 0x30b5;
const GENERIC_INTERRUPT: u32 = 29;
const GENERIC_SOURCE: u32 = 178;

/// The PASID of each VMID, by which the driver finds what to flush.
const FIRST_PASID: u32 = 0x10a0;

pub struct Device {
    pub slot: Slot,
    pub bus: Arc<Bus>,
    pub interrupts: Arc<Interrupts>,
    pub registers: Registers,
    /// By doorbell.
    pub rings: HashMap<u32, Ring>,
    pub processes: Processes,
}

impl Device {
    pub fn new(
        slot: Slot,
        bus: Arc<Bus>,
        interrupts: Arc<Interrupts>,
        report: Arc<Report>,
    ) -> Self {
        let shared =
            Shared { slot: slot.clone(), bus: bus.clone(), interrupts: interrupts.clone(), report };
        let (registers, processes) = (Registers::new(&slot), Processes::new(shared));
        Self { slot, bus, interrupts, registers, rings: HashMap::new(), processes }
    }

    /// A process's addresses, or else the kernel's.
    pub fn view<'a>(&self, bus: &'a Bus, directory: Option<PageDirectory>) -> View<'a> {
        match directory {
            Some(directory) => View::of_process(bus, directory),
            None => View::of_kernel(bus, self.registers.apertures()),
        }
    }

    pub fn read_register(&self, register: u32) -> u32 {
        match register.checked_sub(FIRST_PASID) {
            Some(vmid @ ..16) => self.processes.pasid_of(vmid).unwrap_or(0),
            _ => self.registers.read(register),
        }
    }

    pub fn write_register(&mut self, register: u32, value: u32) {
        self.registers.write(register, value);
        let (slot, registers) = (&self.slot, &mut self.registers);
        let queue = slot.model.queue_registers;
        if register == interrupts::CONTROL {
            self.interrupts.configure(registers);
        } else if slot.model.graphics_hub.requests_flush(register) {
            self.processes.flush_vmids(value);
        } else if register == queue + QUEUE_ACTIVE && bit(value, 0) {
            // The ring through which the driver then maps the others.
            let is_mes = slot.model.mes.as_ref().is_some_and(|mes| mes.is_unified);
            let language = if is_mes { Language::Mes } else { Language::Pm4 };
            let descriptor = Descriptor::of_queue_registers(|index| registers.read(queue + index));
            let doorbell = field(registers.read(queue + QUEUE_DOORBELL), 2, 26);
            let ring = Ring::of_command_processor(slot, &descriptor, language, (doorbell, 0xff));
            self.rings.insert(doorbell, ring);
        } else if register == queue + QUEUE_DEQUEUE && value != 0 {
            registers.write(queue + QUEUE_ACTIVE, 0);
        } else if register == GRAPHICS_DOORBELL && !slot.chip.is_rdna() && bit(value, 30) {
            self.rings.insert(field(value, 2, 26), Ring::of_graphics_registers(slot, registers));
        } else if register == INTERRUPT_STATUS && bit(value, GENERIC_INTERRUPT) {
            let (client, source) = (COMMAND_PROCESSOR, GENERIC_SOURCE);
            self.interrupts.post(Entry { client, source, ..Entry::default() });
        } else if bit(value, 0) {
            self.rings.extend(Ring::of_sdma_registers(slot, registers, register));
        }
    }
}
