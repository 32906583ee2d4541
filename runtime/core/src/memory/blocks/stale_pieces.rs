//! The freed pieces that wait for their [zeroes](crate::memory::stale), and the blocks that others hold.

use super::{Blocks, NO_PIECE, STALE};
use crate::memory::heap::GRANULES;
use crate::memory::pool::Pool;
use crate::memory::sizes::{BLOCK, GRANULE};
use crate::memory::stale::{MOST_RANGES, Stale};

/// With fewer stale granules than this, a new block is better. A program whose blocks are nearly
/// full would otherwise wait for the GPU at every allocation.
const WORTH_ZEROING: usize = GRANULES / 2;

impl Blocks {
    /// Whether a pool has enough stale pieces for a batch, or any if memory `is_short`.
    pub fn is_worth_zeroing(&self, pool: Pool, is_short: bool) -> bool {
        self.stock_of.get(&(pool, BLOCK)).map(|&stock| &self.stocks[stock]).is_some_and(|stock| {
            stock.stale_granules
                >= if is_short || stock.empty_blocks > 0 { 1 } else { WORTH_ZEROING }
        })
    }

    /// The next batch of a pool's stale pieces.
    pub fn take_stale(&mut self, pool: Pool) -> Vec<Stale> {
        let (mut batch, stock) = (Vec::new(), self.stock_of[&(pool, BLOCK)]);
        let before = self.stocks[stock].stale_granules;
        while batch.len() < MOST_RANGES
            && before - self.stocks[stock].stale_granules < 2 * GRANULES
            && let Some(&index) = self.stocks[stock].stale_blocks.first()
        {
            self.take_stale_of(index, &mut batch);
        }
        batch
    }

    /// Notes that others are about to hold the block of `address`. If that has stale pieces, it gives
    /// their next batch, which is empty unless it is to `take` them.
    pub fn show(&mut self, address: u64, take: bool) -> Option<Vec<Stale>> {
        let (index, mut batch) = (self.index_at(address)?, Vec::new());
        let block = self.blocks[index].as_mut()?;
        block.is_shown = true;
        let has_stale = block.stale_granules > 0;
        if take {
            self.take_stale_of(index, &mut batch);
        }
        has_stale.then_some(batch)
    }

    fn take_stale_of(&mut self, index: usize, batch: &mut Vec<Stale>) {
        let Some(block) = &mut self.blocks[index] else { return };
        let (mut end, before) = (block.address, block.stale_granules);
        for run in block.piece_at.chunk_by_mut(|first, second| first == second) {
            if block.stale_granules == 0 || batch.len() == MOST_RANGES {
                break;
            }
            let addresses = end..end + (run.len() * GRANULE) as u64;
            end = addresses.end;
            if run[0] == STALE {
                run.fill(NO_PIECE);
                block.stale_granules -= run.len();
                batch.push(Stale { object: block.object.clone(), addresses });
            }
        }
        if let Some((stock, _)) = block.home {
            self.stocks[stock].stale_granules -= before - block.stale_granules;
            if block.stale_granules == 0 {
                self.stocks[stock].stale_blocks.remove(&index);
            }
        }
    }

    /// Lets a range that has been zeroed be used again, if it is in one of these blocks. Its buffer
    /// has been kept meanwhile, so no other has its addresses.
    pub fn take_back(&mut self, Stale { addresses, .. }: &Stale) {
        let Some(block) = self.block_at(addresses.start) else { return };
        let [first, end] = [addresses.start, addresses.end].map(|it| block.granule_of(it));
        if let Some((stock, slot)) = block.home {
            self.stocks[stock].heap.give(slot, first, end - first);
        }
    }

    /// Places nothing more in the block of a live piece, and lets it go with its last one. All that
    /// is free in it becomes stale. Returns whether it has other pieces.
    pub fn seal(&mut self, address: u64) -> bool {
        let Some(index) = self.index_at(address) else { return false };
        let was_open = self.withdraw(index);
        let Some(block) = &mut self.blocks[index] else { return false };
        block.is_shown = true;
        for piece in block.piece_at.iter_mut().filter(|piece| was_open && **piece == NO_PIECE) {
            *piece = STALE;
            block.stale_granules += 1;
        }
        block.has_retired || block.pieces.len() - block.vacant.len() > 1
    }
}
