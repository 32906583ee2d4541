//! The kernel's own rings, through which it moves memory, flushes TLBs and schedules processes' queues.
//!
//! Each runs to its end inside the write to its doorbell, while the guest's CPU waits. So the driver's
//! time-outs hold however busy the host is, and whatever a packet would wait for has already happened.

mod device;
mod mes;
mod pm4;
mod ring;
mod sdma;

use std::sync::Arc;

use self::device::Device;
use self::ring::{Language, Ring};
use crate::interrupts::Interrupts;
use crate::memory::Bus;
use crate::report::Report;
use crate::slot::Slot;

pub struct Rings {
    pub device: Device,
    report: Arc<Report>,
}

impl Rings {
    pub fn new(
        slot: Slot,
        bus: Arc<Bus>,
        interrupts: Arc<Interrupts>,
        report: Arc<Report>,
    ) -> Self {
        Self { device: Device::new(slot, bus, interrupts, report.clone()), report }
    }

    pub fn write_register(&mut self, register: u32, value: u32) {
        self.device.write_register(register, value);
    }

    pub fn object(&self, problem: String) {
        self.report.object(format!("{problem} (GPU {})", self.device.slot.index));
    }

    pub fn reset(&mut self) {
        self.device.rings.clear();
        self.device.processes.clear();
    }

    /// `doorbell` counts 32-bit words, and `data` is what was stored there.
    pub fn ring_doorbell(&mut self, doorbell: u32, data: &[u8]) {
        let device = &mut self.device;
        let value = data.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
        if let Some(&ring) = device.rings.get(&doorbell) {
            if let Err(problem) = run(device, doorbell, ring, value) {
                self.object(format!("in a ring of the kernel's, {problem}"));
            }
        } else if !device.interrupts.answer_doorbell(doorbell, value as u32) {
            device.processes.ring_doorbell(doorbell, value, data.len());
        }
    }
}

fn run(device: &mut Device, doorbell: u32, ring: Ring, rung: u64) -> Result<(), String> {
    let bus = device.bus.clone();
    let view = device.view(&bus, ring.directory);
    let is_sdma = ring.language == Language::Sdma;
    let written = if is_sdma { rung / 4 } else { rung };
    let words = (0..written.wrapping_sub(ring.read) % ring.words)
        .map(|index| view.load(ring.base + (ring.read + index) % ring.words * 4))
        .collect::<Result<Vec<_>, _>>()?;
    device.rings.insert(doorbell, Ring { read: written, ..ring });
    match ring.language {
        Language::Pm4 => pm4::run(device, &ring, &view, &words),
        Language::Sdma => sdma::run(device, &ring, &view, &words),
        Language::Mes => {
            words.chunks(mes::FRAME_WORDS).try_for_each(|it| mes::run(device, &view, it))
        }
    }?;
    if is_sdma {
        view.store_long(ring.read_pointer, rung)
    } else {
        view.store(ring.read_pointer, (written % ring.words) as u32)
    }
}

/// Takes the first packet off `rest`.
fn next_packet<'a>(rest: &mut &'a [u32], words: u32) -> Result<&'a [u32], String> {
    let header = rest[0];
    rest.split_off(..words as usize).ok_or_else(|| format!("the packet {header:#x} is cut short"))
}
