//! The commands of MES, the scheduler of gfx11 and later.

use hsa_vgpu::device::QueueKind;

use super::device::Device;
use super::ring::{Language, Ring, queue_place};
use crate::bits::{bit, field, pair_at};
use crate::interrupts::sdma_trap;
use crate::memory::View;
use crate::model::MesLayout;
use crate::process::{Descriptor, ProcessSetup, QueueMapping};

pub const FRAME_WORDS: usize = 64;

const ADD_QUEUE: u32 = 2;
const REMOVE_QUEUE: u32 = 3;
const MISCELLANEOUS: u32 = 14;
const INVALIDATE_TLBS: u32 = 20;

/// The operations of a miscellaneous command, whose arguments start at word 6.
const WRITE_REGISTER: u32 = 0;
const READ_REGISTER: u32 = 3;
const WAIT_FOR_REGISTER: u32 = 4;

/// The types of queue.
const GRAPHICS: u32 = 0;
const SDMA: u32 = 2;
const SCHEDULER: u32 = 3;

/// The flags of a new queue.
const IS_KFD: u32 = 9;
const IS_KERNELS: u32 = 13;
const HAS_WAVE_SYNC: u32 = 14;

pub fn run(device: &mut Device, view: &View<'_>, frame: &[u32]) -> Result<(), String> {
    let opcode = field(frame[0], 4, 8);
    let unknown = || format!("the MES command {:#x} is not emulated", frame[0]);
    let layout = device.slot.model.mes.as_ref().filter(|_| frame.len() == FRAME_WORDS);
    let layout = layout.ok_or_else(unknown)?;
    let completion = layout.completions.iter().find(|(known, _)| *known == opcode);
    let &(_, completion) = completion.ok_or_else(unknown)?;
    match (opcode, frame[1]) {
        (ADD_QUEUE, _) => add_queue(device, view, layout, frame)?,
        (REMOVE_QUEUE, removed) => {
            device.rings.remove(&removed);
            device.processes.unmap(|doorbell, _| doorbell == removed);
        }
        (MISCELLANEOUS, WRITE_REGISTER) => device.write_register(frame[6], frame[7]),
        (MISCELLANEOUS, READ_REGISTER) => {
            view.store(pair_at(frame, layout.read_target), device.read_register(frame[6]))?;
        }
        // This form writes one register before it waits for another.
        (MISCELLANEOUS, WAIT_FOR_REGISTER) if frame[6] == 1 => {
            device.write_register(frame[9], frame[7]);
        }
        (INVALIDATE_TLBS, _) => device.processes.flush_pasid(frame[6] >> 16),
        _ => {}
    }
    view.store(pair_at(frame, completion), frame[completion + 2])
}

fn add_queue(
    device: &mut Device,
    view: &View<'_>,
    layout: &MesLayout,
    frame: &[u32],
) -> Result<(), String> {
    let (doorbell, fields) = (frame[18], &frame[layout.descriptor..]);
    let (address, queue_type, flags) = (pair_at(fields, 0), fields[8], fields[17]);
    let kind = if queue_type == SDMA { QueueKind::Sdma } else { QueueKind::Aql };
    let directory = device.registers.directory(pair_at(frame, 2));
    if bit(flags, IS_KFD) {
        let (pasid, trap_memory) = (frame[1], pair_at(fields, 22));
        let process = ProcessSetup { pasid, directory, trap_memory, retries_faults: false };
        let has_wave_sync = bit(flags, HAS_WAVE_SYNC);
        let queue = QueueMapping {
            kind,
            doorbell,
            descriptor: address,
            write_pointer: None,
            has_wave_sync,
        };
        return device.processes.map(view, &process, &queue);
    }

    let slot = &device.slot;
    let descriptor = Descriptor::read(view, address, kind, slot.model)?;
    let processor = u32::from(queue_type != GRAPHICS);
    let place = (doorbell, queue_place(processor, frame[layout.pipe], frame[layout.pipe + 1]));
    let ring = match queue_type {
        SDMA => Ring::described(&descriptor, Language::Sdma, sdma_trap(slot, 0, 0)),
        SCHEDULER => Ring::of_command_processor(slot, &descriptor, Language::Mes, place),
        _ => Ring::of_command_processor(slot, &descriptor, Language::Pm4, place),
    };
    let directory = (!bit(flags, IS_KERNELS)).then_some(directory);
    device.rings.insert(doorbell, Ring { directory, ..ring });
    Ok(())
}
