//! Cuts small allocations of one pool from large driver buffers. It makes no driver call, so its
//! owner can keep it under a lock.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::free_ranges::FreeRanges;
use super::object::BufferObject;
use crate::raw::process::HUGE_PAGE;

/// The size of a shared driver buffer, and its alignment.
pub const BLOCK: usize = HUGE_PAGE;
/// The alignment of a piece, and the unit of its size.
pub const GRANULE: usize = 4096;
/// Larger allocations get a driver buffer of their own.
pub const LARGEST_PIECE: usize = BLOCK / 2;
/// Empty blocks that a pool keeps, so that allocating and freeing in turn makes no driver call.
const SPARE_BLOCKS: usize = 2;

#[derive(Default)]
pub struct Heap {
    blocks: BTreeMap<u64, Arc<BufferObject>>,
    free: FreeRanges,
}

fn block_of(address: u64) -> u64 {
    address & !(BLOCK as u64 - 1)
}

fn rounded(bytes: usize) -> u64 {
    bytes.next_multiple_of(GRANULE) as u64
}

impl Heap {
    /// A piece's block and address, if some block has room.
    pub fn take(&mut self, bytes: usize) -> Option<(Arc<BufferObject>, u64)> {
        let address = self.free.take(rounded(bytes))?;
        Some((self.blocks.get(&block_of(address))?.clone(), address))
    }

    /// Adds a block, of which the first `bytes` are already taken.
    pub fn add(&mut self, block: Arc<BufferObject>, bytes: usize) {
        self.free.give(block.address() + rounded(bytes), BLOCK as u64 - rounded(bytes));
        self.blocks.insert(block.address(), block);
    }

    /// Frees a piece. Returns its block if that is now one spare too many.
    pub fn give(&mut self, address: u64, bytes: usize) -> Option<Arc<BufferObject>> {
        let emptied = self.free.give(address, rounded(bytes)) == BLOCK as u64;
        (emptied && self.spare_blocks() > SPARE_BLOCKS).then(|| self.remove(block_of(address)))?
    }

    pub fn spare_blocks(&self) -> usize {
        self.free.at_least(BLOCK as u64).count()
    }

    /// Gives up every empty block.
    pub fn trim(&mut self) -> Vec<Arc<BufferObject>> {
        let empty: Vec<u64> = self.free.at_least(BLOCK as u64).collect();
        empty.into_iter().filter_map(|block| self.remove(block)).collect()
    }

    fn remove(&mut self, block: u64) -> Option<Arc<BufferObject>> {
        self.free.remove(block, BLOCK as u64);
        self.blocks.remove(&block)
    }
}
