//! Memory for descriptors, which the CPU and every GPU read. Any thread may call anything here.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::error::Result;
use crate::memory::{Allocation, Location, Memory, Pool, Usage};
use crate::sync::Mutex;

const SLOT_WORDS: usize = 16;
const BLOCK_BYTES: usize = 16 << 10;
/// A slot is reused only after this many others, so a stale handle is seldom a new object's.
const SPARE_SLOTS: usize = 128;

#[derive(Default)]
pub struct DescriptorSlots(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    blocks: Vec<Allocation>,
    free: VecDeque<u64>,
}

/// One descriptor. Its address is the handle that kernels get.
pub struct DescriptorSlot {
    address: u64,
    state: Arc<Mutex<State>>,
}

impl DescriptorSlots {
    pub fn store(&self, memory: &Arc<Memory>, descriptor: &[u32]) -> Result<DescriptorSlot> {
        let mut words = [0; SLOT_WORDS];
        words[..descriptor.len()].copy_from_slice(descriptor);
        loop {
            let mut state = self.0.lock();
            if state.free.len() > SPARE_SLOTS
                && let Some(address) = state.free.pop_front()
            {
                // SAFETY: the slot is aligned, lies in one of the blocks, and has no other owner.
                unsafe { (address as *mut [u32; SLOT_WORDS]).write_volatile(words) };
                return Ok(DescriptorSlot { address, state: self.0.clone() });
            }
            drop(state);
            let pool = Pool { location: Location::Host, usage: Usage::CONTROL };
            let block = memory.allocate(pool, BLOCK_BYTES)?;
            let mut state = self.0.lock();
            state.free.extend(
                (block.address()..).step_by(SLOT_WORDS * 4).take(BLOCK_BYTES / SLOT_WORDS / 4),
            );
            state.blocks.push(block);
        }
    }
}

impl DescriptorSlot {
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for DescriptorSlot {
    fn drop(&mut self) {
        self.state.lock().free.push_back(self.address);
    }
}
