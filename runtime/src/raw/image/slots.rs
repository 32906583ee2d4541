//! Memory for descriptors, which the CPU and every GPU read. Any thread may call anything here.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::Result;
use crate::raw::memory::{Allocation, Location, Memory, Pool, Usage};
use crate::raw::sync::lock;

const SLOT_WORDS: usize = 16;
const BLOCK_BYTES: usize = 16 << 10;
/// A slot is reused only after this many others, so a stale handle is seldom a new object's.
const SPARE_SLOTS: usize = 128;

#[derive(Default)]
pub struct Slots(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    blocks: Vec<Allocation>,
    free: VecDeque<u64>,
}

/// One descriptor. Its address is the handle that kernels get.
pub struct Slot {
    address: u64,
    state: Arc<Mutex<State>>,
}

impl Slots {
    pub fn store(&self, memory: &Arc<Memory>, descriptor: &[u32]) -> Result<Slot> {
        let mut words = [0; SLOT_WORDS];
        words[..descriptor.len()].copy_from_slice(descriptor);
        loop {
            let mut state = lock(&self.0);
            if state.free.len() > SPARE_SLOTS
                && let Some(address) = state.free.pop_front()
            {
                // SAFETY: the slot is aligned, lies in one of the blocks, and has no other owner.
                unsafe { (address as *mut [u32; SLOT_WORDS]).write_volatile(words) };
                return Ok(Slot { address, state: self.0.clone() });
            }
            drop(state);
            let pool = Pool { location: Location::Host, usage: Usage::CONTROL };
            let block = memory.allocate(pool, BLOCK_BYTES)?;
            let mut state = lock(&self.0);
            state.free.extend(
                (block.address()..).step_by(SLOT_WORDS * 4).take(BLOCK_BYTES / SLOT_WORDS / 4),
            );
            state.blocks.push(block);
        }
    }
}

impl Slot {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.state).free.push_back(self.address);
    }
}
