//! The interrupt ring, and the MSI that announces its entries. Any thread may post.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use hsa_vgpu::device::Clock;

use crate::bits::{bit, field};
use crate::memory::{Bus, Physical};
use crate::model::SdmaEngine;
use crate::registers::Registers;
use crate::slot::Slot;

/// `IH_RB_CNTL`. The ring's other registers follow it.
pub const CONTROL: u32 = 0x1120;
const WRITE_POINTER_ADDRESS: [u32; 2] = [CONTROL + 6, CONTROL + 5];
const DOORBELL: u32 = CONTROL + 7;

const ENTRY_BYTES: u32 = 32;

pub const COMMAND_PROCESSOR: u32 = 0x14;
pub const END_OF_PIPE: u32 = 181;

#[derive(Clone, Copy, Default)]
pub struct Entry {
    /// The block that raised it, and what for.
    pub client: u32,
    pub source: u32,
    pub ring: u32,
    pub vmid: u32,
    pub pasid: u32,
    /// Where on a chip of several dies.
    pub node: u32,
    pub data: [u32; 2],
}

/// The interrupt of one of a copy engine's rings.
pub fn sdma_trap(slot: &Slot, engine: usize, ring: u32) -> Entry {
    let SdmaEngine { client, die, .. } = slot.model.sdma_engines[engine];
    let (source, ring) =
        if slot.chip.has_mes() { (49, (engine as u32) << 4 | ring) } else { (224, ring) };
    Entry { client, source, ring, node: 4 * die, ..Entry::default() }
}

struct Ring {
    base: Physical,
    bytes: u32,
    write_pointer: Physical,
    doorbell: u32,
    written: u32,
    read: u32,
}

#[derive(Default)]
struct State {
    ring: Option<Ring>,
    /// The guest is slower than a real CPU. What a full ring has no room for waits here.
    waiting: VecDeque<[u32; 8]>,
    msi: Option<File>,
}

pub struct Interrupts {
    bus: Arc<Bus>,
    clock: Clock,
    counter_khz: u32,
    base_register: u32,
    state: Mutex<State>,
}

impl Interrupts {
    pub fn new(slot: &Slot, bus: Arc<Bus>) -> Self {
        Self {
            bus,
            clock: slot.clock,
            counter_khz: slot.chip.counter_khz,
            base_register: CONTROL + slot.model.interrupt_ring_base,
            state: Mutex::default(),
        }
    }

    pub fn connect(&self, msi: Option<File>) {
        self.state.lock().unwrap().msi = msi;
    }

    /// Follows a write to the control register. Without a security processor, addresses are the bus's.
    pub fn configure(&self, registers: &Registers) {
        let (state, control) = (&mut *self.state.lock().unwrap(), registers.read(CONTROL));
        if !bit(control, 0) {
            state.ring = None;
            state.waiting.clear();
            return;
        }
        let [low, high] = WRITE_POINTER_ADDRESS;
        state.ring.get_or_insert_with(|| Ring {
            base: Physical::System(registers.pair(self.base_register, self.base_register + 1) << 8),
            bytes: 4 << field(control, 1, 5),
            write_pointer: Physical::System(registers.pair(low, high)),
            doorbell: field(registers.read(DOORBELL), 0, 26),
            written: 0,
            read: 0,
        });
    }

    pub fn post(&self, entry: Entry) {
        let Entry { client, source, ring, vmid, pasid, node, data: [first, second] } = entry;
        let state = &mut *self.state.lock().unwrap();
        let Some(was_empty) = state.ring.as_ref().map(|ring| ring.read == ring.written) else {
            return;
        };
        let (origin, now) =
            (client | source << 8 | ring << 16 | vmid << 24, self.clock.ticks(self.counter_khz));
        let [low, high] = [now as u32, (now >> 32) as u32 & 0xffff];
        state.waiting.push_back([origin, low, high, pasid | node << 16, first, second, 0, 0]);
        self.deliver(state, was_empty);
    }

    /// Takes the ring's read pointer, if the doorbell is the ring's. That arms the interrupt again.
    pub fn answer_doorbell(&self, doorbell: u32, value: u32) -> bool {
        let state = &mut *self.state.lock().unwrap();
        let Some(ring) = state.ring.as_mut().filter(|ring| ring.doorbell == doorbell) else {
            return false;
        };
        ring.read = value % ring.bytes;
        self.deliver(state, true);
        true
    }

    fn deliver(&self, State { ring, waiting, msi }: &mut State, is_armed: bool) {
        let Some(ring) = ring else { return };
        let store = |address: Physical, value| {
            self.bus.find(address).inspect(|place| place.word().store(value, SeqCst));
        };
        while (ring.written + ENTRY_BYTES) % ring.bytes != ring.read
            && let Some(words) = waiting.pop_front()
        {
            for (offset, word) in (ring.written..).step_by(4).zip(words) {
                store(ring.base.plus(offset.into()), word);
            }
            ring.written = (ring.written + ENTRY_BYTES) % ring.bytes;
        }
        store(ring.write_pointer, ring.written);
        if let Some(msi) = msi.as_mut().filter(|_| is_armed && ring.read != ring.written) {
            msi.write_all(&1u64.to_ne_bytes()).expect("an eventfd counts one more");
        }
    }
}
