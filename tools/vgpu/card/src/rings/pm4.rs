//! PM4 in the kernel's rings, and in the run lists by which it schedules processes before gfx11.

use hsa_vgpu::device::{QueueKind, Xnack};

use super::device::Device;
use super::next_packet;
use super::ring::{Language, Ring, queue_place};
use crate::bits::{bit, field, pair, pair_at};
use crate::interrupts::Entry;
use crate::memory::View;
use crate::process::{Descriptor, ProcessSetup, QueueMapping};

const WRITE_DATA: u32 = 0x37;
const WAIT_REG_MEM: u32 = 0x3c;
const INDIRECT_BUFFER: u32 = 0x3f;
const COPY_DATA: u32 = 0x40;
const RELEASE_MEM: u32 = 0x49;
const SET_UCONFIG_REG: u32 = 0x79;
const INVALIDATE_TLBS: u32 = 0x98;
const MAP_PROCESS: u32 = 0xa1;
const MAP_QUEUES: u32 = 0xa2;
const UNMAP_QUEUES: u32 = 0xa3;
const QUERY_STATUS: u32 = 0xa4;
const RUN_LIST: u32 = 0xa5;

const FIRST_UCONFIG_REGISTER: u32 = 0xc000;

/// The engines of `MAP_QUEUES` that are not compute.
const GRAPHICS_ENGINE: u32 = 4;
const MES_ENGINE: u32 = 5;

/// In gfx9's `SH_MEM_CONFIG`.
const RETRY_DISABLE: u32 = 12;

/// The first packet of `rest`, and its opcode. Padding has none.
fn next<'a>(rest: &mut &'a [u32]) -> Result<(Option<u32>, &'a [u32]), String> {
    let (header, is_command) = (rest[0], rest[0] >> 30 == 3);
    // The largest count stands for a command that is only a header.
    let words = if is_command { field(field(header, 16, 14) + 2, 0, 14).max(1) } else { 1 };
    Ok((is_command.then_some(field(header, 8, 8)), next_packet(rest, words)?))
}

fn buffer(view: &View<'_>, packet: &[u32]) -> Result<Vec<u32>, String> {
    view.words(pair(packet[1] & !3, packet[2] & 0xffff), field(packet[3], 0, 20))
}

pub fn run(
    device: &mut Device,
    ring: &Ring,
    view: &View<'_>,
    mut rest: &[u32],
) -> Result<(), String> {
    while !rest.is_empty() {
        let (Some(opcode), packet) = next(&mut rest)? else { continue };
        match opcode {
            SET_UCONFIG_REG => {
                device.write_register(FIRST_UCONFIG_REGISTER + field(packet[1], 0, 16), packet[2]);
            }
            WRITE_DATA => {
                let (is_register, step) = (field(packet[1], 8, 4) == 0, !bit(packet[1], 16));
                for (index, &value) in (0..).map(|index| index * u32::from(step)).zip(&packet[4..])
                {
                    if is_register {
                        device.write_register(packet[2] + index, value);
                    } else {
                        view.store(pair_at(packet, 2) + 4 * u64::from(index), value)?;
                    }
                }
            }
            // This form writes one register before it waits for another.
            WAIT_REG_MEM if field(packet[1], 6, 2) == 1 => {
                device.write_register(packet[2], packet[4])
            }
            COPY_DATA if field(packet[1], 0, 4) == 0 => {
                view.store(pair_at(packet, 4), device.read_register(packet[2]))?;
            }
            INDIRECT_BUFFER if ring.directory.is_none() && field(packet[3], 24, 4) != 0 => {
                return Err("a graphics or compute job of a render node is not emulated".into());
            }
            INDIRECT_BUFFER => run(device, ring, view, &buffer(view, packet)?)?,
            RELEASE_MEM => {
                match packet[2] >> 29 {
                    1 => view.store(pair_at(packet, 3), packet[5])?,
                    2 => view.store_long(pair_at(packet, 3), pair_at(packet, 5))?,
                    _ => {}
                }
                if field(packet[2], 24, 3) != 0 {
                    device.interrupts.post(Entry { data: [packet[7], 0], ..ring.interrupt });
                }
            }
            INVALIDATE_TLBS => device.processes.flush_pasid(field(packet[1], 5, 16)),
            MAP_QUEUES => map_kernel_ring(device, view, packet)?,
            UNMAP_QUEUES => match field(packet[1], 4, 2) {
                0 => _ = device.rings.remove(&field(packet[2], 2, 26)),
                1 => device.processes.unmap(|_, pasid| pasid == field(packet[2], 0, 16)),
                _ => device.processes.unmap(|_, _| true),
            },
            QUERY_STATUS => view.store_long(pair_at(packet, 3), pair_at(packet, 5))?,
            RUN_LIST => run_list(device, view, &buffer(view, packet)?)?,
            // The rest set graphics state, wait, or control caches that only processes have here.
            _ => {}
        }
    }
    Ok(())
}

fn map_kernel_ring(device: &mut Device, view: &View<'_>, packet: &[u32]) -> Result<(), String> {
    let (engine, doorbell) = (field(packet[1], 26, 3), field(packet[2], 2, 26));
    let processor = if engine == GRAPHICS_ENGINE { 0 } else { field(packet[1], 18, 3) + 1 };
    let place = queue_place(processor, field(packet[1], 16, 2), field(packet[1], 13, 3));
    let language = if engine == MES_ENGINE { Language::Mes } else { Language::Pm4 };
    let descriptor = Descriptor::read(view, pair_at(packet, 3), QueueKind::Aql, device.slot.model)?;
    let ring = Ring::of_command_processor(&device.slot, &descriptor, language, (doorbell, place));
    device.rings.insert(doorbell, ring);
    Ok(())
}

/// Each process is followed by its queues. With more than the hardware holds, the list ends by
/// naming itself, so that they take turns. Here they all fit.
fn run_list(device: &mut Device, view: &View<'_>, mut rest: &[u32]) -> Result<(), String> {
    let mut process = None;
    while !rest.is_empty() {
        match next(&mut rest)? {
            (Some(MAP_PROCESS), packet) => {
                let can_retry = device.slot.chip.xnack != Xnack::Absent;
                process = Some(ProcessSetup {
                    pasid: field(packet[1], 0, 16),
                    directory: device.registers.directory(pair_at(packet, 2)),
                    trap_memory: pair_at(packet, 8) << 8,
                    retries_faults: can_retry && !bit(packet[5], RETRY_DISABLE),
                });
            }
            (Some(MAP_QUEUES), packet) => {
                let is_compute = field(packet[1], 26, 3) == 0 && field(packet[1], 2, 2) == 0;
                let queue = QueueMapping {
                    kind: if is_compute { QueueKind::Aql } else { QueueKind::Sdma },
                    doorbell: field(packet[2], 2, 26),
                    descriptor: pair_at(packet, 3),
                    write_pointer: Some(pair_at(packet, 5)),
                    has_wave_sync: bit(packet[1], 12),
                };
                let process = process.ok_or("a run list has a queue before any process")?;
                device.processes.map(view, &process, &queue)?;
            }
            _ => {}
        }
    }
    Ok(())
}
