//! The kernel's SDMA packets, with which it clears and moves buffers and writes page tables.

use super::device::Device;
use super::next_packet;
use super::ring::Ring;
use crate::bits::{bit, field, pair_at};
use crate::interrupts::Entry;
use crate::memory::{Extent, View};

const NOP: u32 = 0;
const COPY: u32 = 1;
const WRITE: u32 = 2;
const INDIRECT: u32 = 4;
const FENCE: u32 = 5;
const TRAP: u32 = 6;
const POLL: u32 = 8;
const CONDITION: u32 = 9;
const FILL: u32 = 11;
const PAGE_TABLE_ENTRIES: u32 = 12;
const WRITE_REGISTER: u32 = 14;
const CACHE_CONTROL: u32 = 17;

/// The kind of poll that flushes TLBs.
const INVALIDATE: u32 = 4;

fn length(rest: &[u32]) -> Result<u32, String> {
    let header = rest[0];
    Ok(match (field(header, 0, 8), field(header, 8, 8)) {
        (NOP, _) => 1 + field(header, 16, 14),
        // On gfx12 a word about compression follows.
        (COPY, 0) => 7 + u32::from(bit(header, 19)),
        (WRITE, 0) => 5 + rest.get(3).map_or(0, |&count| field(count, 0, 20)),
        (TRAP, _) => 2,
        (WRITE_REGISTER, _) => 3,
        (FENCE, _) | (POLL, INVALIDATE) => 4,
        (CONDITION | FILL | CACHE_CONTROL, _) => 5,
        (INDIRECT | POLL, _) => 6,
        (PAGE_TABLE_ENTRIES, 0) => 10,
        _ => return Err(format!("the SDMA packet {header:#x} is not emulated")),
    })
}

/// Up to `bytes` from `address`. The kernel's engine sees waves' stores, and they see its own.
fn reach<'a>(
    device: &Device,
    view: &View<'a>,
    address: u64,
    bytes: u64,
) -> Result<Extent<'a>, String> {
    let extent = view.find(address)?.at_most(bytes);
    if extent.vram_of == Some(device.slot.index) {
        device.processes.evict(&extent.host());
    }
    Ok(extent)
}

pub fn run(
    device: &mut Device,
    ring: &Ring,
    view: &View<'_>,
    mut rest: &[u32],
) -> Result<(), String> {
    while !rest.is_empty() {
        let words = length(rest)?;
        let packet = next_packet(&mut rest, words)?;
        let mut done = 0;
        match field(packet[0], 0, 8) {
            COPY => {
                let bytes = u64::from(field(packet[1], 0, 30)) + 1;
                while done < bytes {
                    let source = reach(device, view, pair_at(packet, 3) + done, bytes - done)?;
                    let target = reach(device, view, pair_at(packet, 5) + done, source.bytes)?;
                    target.copy_from(&source);
                    done += target.bytes;
                }
            }
            FILL => {
                let bytes = u64::from(field(packet[4], 0, 30)) + 1;
                while done < bytes {
                    let target = reach(device, view, pair_at(packet, 1) + done, bytes - done)?;
                    target.fill(packet[3] as u8);
                    done += target.bytes;
                }
            }
            WRITE => {
                for (index, &word) in (0..).zip(&packet[4..]) {
                    view.store(pair_at(packet, 1) + 4 * index, word)?;
                }
            }
            PAGE_TABLE_ENTRIES => {
                let [table, flags, first] = [1, 3, 5].map(|index| pair_at(packet, index));
                for index in 0..=u64::from(packet[9]) {
                    let page = first.wrapping_add(index * u64::from(packet[7]));
                    view.store_long(table + 8 * index, flags | page)?;
                }
            }
            INDIRECT if ring.directory.is_none() && field(packet[0], 16, 4) != 0 => {
                return Err("a copy job of a render node is not emulated".into());
            }
            INDIRECT => run(device, ring, view, &view.words(pair_at(packet, 1), packet[3])?)?,
            FENCE => view.store(pair_at(packet, 1), packet[3])?,
            TRAP => device.interrupts.post(Entry { data: [packet[1], 0], ..ring.interrupt }),
            POLL if field(packet[0], 8, 8) == INVALIDATE => device.processes.flush_vmids(packet[1]),
            WRITE_REGISTER => {
                device.write_register(packet[1] / device.slot.model.sdma.register_scale, packet[2]);
            }
            _ => {}
        }
    }
    Ok(())
}
