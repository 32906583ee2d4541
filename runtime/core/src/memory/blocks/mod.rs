//! The driver buffers that small allocations share, and the pieces in them. It makes no driver
//! call, so its owner can keep it under a lock. No operation searches the pieces.

mod stale_pieces;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::ops::Range;
use std::sync::Arc;

use super::entry::{Notes, Placement, TableEntry};
use super::heap::{BlockSlot, GRANULES, Heap};
use super::object::BufferObject;
use super::pool::{Location, Pool};
use super::sizes::{BLOCK, GRANULE, SMALLEST_BLOCK, block_bytes};
use super::stale::Stale;

/// A stock keeps this many empty blocks, or as many as have [`SPARE_GRANULES`] if those are more. So
/// allocating and freeing in turn makes no driver call.
const SPARE_BLOCKS: usize = 2;
const SPARE_GRANULES: usize = (1 << 20) / GRANULE;
/// A host block takes two of the process's 65,530 mappings. Past this many, all have the full size.
const MOST_SMALL_BLOCKS: usize = 4096;
const NO_PIECE: u16 = u16::MAX;
/// A freed piece that another process may still use.
const RETIRED: u16 = u16::MAX - 1;
/// A freed piece that must be zeroed before its next use.
const STALE: u16 = u16::MAX - 2;

#[derive(Default)]
pub(super) struct Blocks {
    blocks: Vec<Option<Box<Block>>>,
    vacant: Vec<usize>,
    /// By each of a block's [`keys`].
    index_of: HashMap<u64, usize, BuildHasherDefault<Scatter>>,
    stocks: Vec<Stock>,
    /// By pool, and by the size of its blocks.
    stock_of: BTreeMap<(Pool, usize), usize>,
    /// For each pool, the [`size_class`] of each allocation that has been exported.
    exported_sizes: BTreeMap<Pool, usize>,
    /// Programs mostly go on with the pool that they used last.
    latest: Option<((Pool, usize), Latest)>,
    /// The addresses and the index of the block that a piece was last freed in.
    latest_block: (Range<u64>, usize),
}

/// One pool's blocks of one size, but for the sealed.
struct Stock {
    heap: Heap,
    /// How many have no piece.
    empty_blocks: usize,
    /// Whether a freed piece is stale, and so does not go back to the heap at once.
    needs_zeroes: bool,
    stale_granules: usize,
    stale_blocks: BTreeSet<usize>,
}

#[derive(Clone, Copy)]
struct Latest {
    stock: usize,
    exported_sizes: usize,
}

pub(super) struct Block {
    object: Arc<BufferObject>,
    address: u64,
    /// Its stock and its place in that one's heap, unless it is sealed.
    home: Option<(usize, BlockSlot)>,
    /// For each granule, the index of the piece that has it.
    piece_at: [u16; GRANULES],
    /// The entry of a freed piece stays, for the next.
    pieces: Vec<TableEntry>,
    vacant: Vec<u16>,
    /// Whether any piece has been freed, so that a later one may have begun with its data.
    is_reused: bool,
    has_retired: bool,
    stale_granules: usize,
    /// Whether others may hold its buffer, so that a freed piece must be zeroed at once.
    is_shown: bool,
}

/// What a freed piece leaves, to be dropped after the lock. The last is to be zeroed first.
pub(super) type Remains = (Option<Box<Notes>>, Option<Box<Block>>, Option<Box<(Pool, Stale)>>);

/// Hashes a block's key, which the kernel chose and no client did.
#[derive(Default)]
struct Scatter(u64);

impl Hasher for Scatter {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    #[inline]
    fn write_u64(&mut self, number: u64) {
        let mixed = (self.0 ^ number).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = mixed ^ mixed >> 32;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// The key of an address in a block of the full size.
#[inline]
fn full_key(address: u64) -> u64 {
    address / BLOCK as u64 * 2
}

/// The key of an address in any smaller block.
#[inline]
fn small_key(address: u64) -> u64 {
    address / SMALLEST_BLOCK as u64 * 2 + 1
}

fn keys(block: Range<u64>) -> impl Iterator<Item = u64> {
    let is_full = block.end - block.start == BLOCK as u64;
    let (unit, key): (_, fn(u64) -> u64) =
        if is_full { (BLOCK, full_key) } else { (SMALLEST_BLOCK, small_key) };
    block.step_by(unit).map(key)
}

#[inline]
fn granules(bytes: usize) -> usize {
    bytes.max(1).div_ceil(GRANULE)
}

/// A bit that sizes within a factor of two have in common.
#[inline]
fn size_class(bytes: usize) -> usize {
    granules(bytes).next_power_of_two()
}

impl Block {
    fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.object.bytes() as u64
    }

    #[inline]
    fn granule_of(&self, address: u64) -> usize {
        (address - self.address) as usize / GRANULE
    }

    #[inline(always)]
    fn mark(&mut self, first: usize, length: usize, piece: u16) {
        match length {
            1 => self.piece_at[first] = piece,
            _ => self.piece_at[first..][..length].fill(piece),
        }
    }

    #[cold]
    fn add_entry(&mut self, pool: Pool) -> u16 {
        self.pieces
            .push(TableEntry::new(Placement { address: 0, bytes: 0, pool }, self.object.clone()));
        self.pieces.len() as u16 - 1
    }

    #[inline(always)]
    fn is_empty(&self) -> bool {
        self.vacant.len() == self.pieces.len()
    }

    #[cold]
    fn stale(&self, Placement { address, bytes, pool }: Placement) -> Box<(Pool, Stale)> {
        let addresses = address..address + (granules(bytes) * GRANULE) as u64;
        Box::new((pool, Stale { object: self.object.clone(), addresses }))
    }
}

impl Blocks {
    /// `block_bytes` is the size that was asked for. With large pages the object has more.
    #[cold]
    pub fn add(
        &mut self,
        pool: Pool,
        block_bytes: usize,
        object: BufferObject,
        needs_zeroes: bool,
    ) -> &mut Self {
        let stock = *self.stock_of.entry((pool, block_bytes)).or_insert_with(|| {
            let heap = Heap::new(object.bytes() / GRANULE);
            let (empty_blocks, stale_granules, stale_blocks) = Default::default();
            self.stocks.push(Stock {
                heap,
                empty_blocks,
                needs_zeroes,
                stale_granules,
                stale_blocks,
            });
            self.stocks.len() - 1
        });
        self.stocks[stock].empty_blocks += 1;
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.blocks.push(None);
            self.blocks.len() - 1
        });
        let block = self.blocks[index].insert(Box::new(Block {
            address: object.address(),
            object: Arc::new(object),
            home: Some((stock, self.stocks[stock].heap.add(index))),
            piece_at: [NO_PIECE; GRANULES],
            pieces: Vec::new(),
            vacant: Vec::new(),
            is_reused: false,
            has_retired: false,
            stale_granules: 0,
            is_shown: false,
        }));
        self.index_of.extend(keys(block.addresses()).map(|key| (key, index)));
        self
    }

    /// A new piece, if some block has room.
    #[inline(always)]
    pub fn cut(&mut self, pool: Pool, bytes: usize) -> Option<&mut TableEntry> {
        self.cut_from(pool, block_bytes(pool.location, bytes), bytes)
    }

    /// The size of the block for a piece that found no room.
    pub fn next_block_bytes(&self, pool: Pool, bytes: usize) -> usize {
        match self.blocks.len() - self.vacant.len() {
            ..MOST_SMALL_BLOCKS => block_bytes(pool.location, bytes),
            _ => BLOCK,
        }
    }

    /// As [`Self::cut`], among the blocks of one size.
    #[inline(always)]
    pub fn cut_from(
        &mut self,
        pool: Pool,
        block_bytes: usize,
        bytes: usize,
    ) -> Option<&mut TableEntry> {
        let kind = (pool, block_bytes);
        let Latest { stock, exported_sizes } = match self.latest {
            Some((latest, found)) if latest == kind => found,
            _ => self.turn_to(kind)?,
        };
        if exported_sizes != 0 && exported_sizes & size_class(bytes) != 0 {
            return None;
        }
        let stock = &mut self.stocks[stock];
        let (index, first) = stock.heap.take(granules(bytes))?;
        let block = self.blocks[index].as_mut()?;
        stock.empty_blocks -= usize::from(block.is_empty());
        let piece = block.vacant.pop().unwrap_or_else(|| block.add_entry(pool));
        block.mark(first, granules(bytes), piece);
        block.object.set_idle(false);
        let entry = &mut block.pieces[usize::from(piece)];
        entry.placement.address = block.address + (first * GRANULE) as u64;
        (entry.placement.bytes, entry.held_by_address, entry.is_shared) = (bytes, false, false);
        entry.is_reused = block.is_reused;
        Some(entry)
    }

    #[inline(never)]
    fn turn_to(&mut self, kind: (Pool, usize)) -> Option<Latest> {
        let exported_sizes = self.exported_sizes.get(&kind.0).copied().unwrap_or(0);
        let found = Latest { stock: *self.stock_of.get(&kind)?, exported_sizes };
        Some(self.latest.insert((kind, found)).1)
    }

    /// Gives later allocations of about this size new buffers of their own. A program that has
    /// exported one is likely to export the next, and each would otherwise seal a block.
    pub fn set_apart(&mut self, pool: Pool, bytes: usize) {
        *self.exported_sizes.entry(pool).or_default() |= size_class(bytes);
        self.latest = None;
    }

    pub fn is_set_apart(&self, pool: Pool, bytes: usize) -> bool {
        self.exported_sizes.get(&pool).is_some_and(|sizes| sizes & size_class(bytes) != 0)
    }

    #[inline(always)]
    fn index_at(&self, address: u64) -> Option<usize> {
        let full = self.index_of.get(&full_key(address));
        full.or_else(|| self.index_of.get(&small_key(address))).copied()
    }

    #[inline(always)]
    fn block_at(&mut self, address: u64) -> Option<&mut Block> {
        let index = self.index_at(address)?;
        self.blocks[index].as_deref_mut()
    }

    #[inline(always)]
    fn index_of_latest(&mut self, address: u64) -> Option<usize> {
        if !self.latest_block.0.contains(&address) {
            let index = self.index_at(address)?;
            self.latest_block = (self.blocks[index].as_ref()?.addresses(), index);
        }
        Some(self.latest_block.1)
    }

    /// The piece that has the granule of `address`.
    #[inline(always)]
    pub fn get(&mut self, address: u64) -> Option<&mut TableEntry> {
        let block = self.block_at(address)?;
        let piece = block.piece_at[block.granule_of(address)];
        block.pieces.get_mut(usize::from(piece))
    }

    /// Frees the piece that starts at `address`, if `agree` does.
    #[inline(always)]
    pub fn remove(
        &mut self,
        address: u64,
        agree: impl FnOnce(&TableEntry) -> bool,
    ) -> Option<Remains> {
        let index = self.index_of_latest(address)?;
        let block = self.blocks[index].as_mut()?;
        let first = block.granule_of(address);
        let piece = block.piece_at[first];
        let entry = block.pieces.get_mut(usize::from(piece))?;
        if entry.placement.address != address || !agree(entry) {
            return None;
        }
        let (placement, notes) = (entry.placement, entry.notes.clear());
        let length = granules(placement.bytes);
        let retires = entry.is_shared || block.object.is_read_by_child();
        let shown = (block.is_shown && !retires).then(|| block.stale(placement));
        block.vacant.push(piece);
        block.is_reused |= !retires;
        block.has_retired |= retires;
        let is_empty = block.is_empty();
        block.object.set_idle(is_empty);
        let (mut mark, mut is_surplus) = (if retires { RETIRED } else { NO_PIECE }, is_empty);
        if let Some((stock, slot)) = block.home {
            let stock = &mut self.stocks[stock];
            let others = stock.empty_blocks;
            stock.empty_blocks += usize::from(is_empty);
            is_surplus &= block.has_retired
                || others >= SPARE_BLOCKS && others * stock.heap.granules() >= SPARE_GRANULES;
            match stock.needs_zeroes {
                _ if retires || block.is_shown => {}
                true => {
                    if block.stale_granules == 0 {
                        stock.stale_blocks.insert(index);
                    }
                    block.stale_granules += length;
                    stock.stale_granules += length;
                    mark = STALE;
                }
                false => stock.heap.give(slot, first, length),
            }
        }
        block.mark(first, length, mark);
        Some((notes, if is_surplus { self.release(index) } else { None }, shown))
    }

    /// Takes a block out of its stock. Returns whether it was in one.
    fn withdraw(&mut self, index: usize) -> bool {
        let Some(block) = &mut self.blocks[index] else { return false };
        let Some((stock, slot)) = block.home.take() else { return false };
        let stock = &mut self.stocks[stock];
        stock.heap.withdraw(slot);
        stock.empty_blocks -= usize::from(block.is_empty());
        stock.stale_granules -= block.stale_granules;
        stock.stale_blocks.remove(&index);
        true
    }

    #[cold]
    fn release(&mut self, index: usize) -> Option<Box<Block>> {
        self.withdraw(index);
        let block = self.blocks[index].take()?;
        keys(block.addresses()).for_each(|key| _ = self.index_of.remove(&key));
        self.latest_block = Default::default();
        self.vacant.push(index);
        Some(block)
    }

    /// Gives up every empty block.
    pub fn trim(&mut self) -> Vec<Arc<BufferObject>> {
        if self.stocks.iter().all(|stock| stock.empty_blocks == 0) {
            return Vec::new();
        }
        let count = self.blocks.len();
        let release_if_empty = |index: usize| {
            self.blocks[index].as_ref().filter(|block| block.is_empty())?;
            Some(self.release(index)?.object)
        };
        (0..count).filter_map(release_if_empty).collect()
    }

    pub fn empty_bytes_at(&self, location: Location) -> usize {
        let stocks = self.stock_of.iter().filter(|((pool, _), _)| pool.location == location);
        let stocks = stocks.map(|(_, &stock)| &self.stocks[stock]);
        stocks.map(|stock| stock.empty_blocks * stock.heap.granules() * GRANULE).sum()
    }

    pub fn pieces(&self) -> impl Iterator<Item = &TableEntry> + Clone {
        self.blocks.iter().flatten().flat_map(|block| {
            let is_live = |(piece, entry): &(u16, &TableEntry)| {
                block.piece_at[block.granule_of(entry.placement.address)] == *piece
            };
            (0..).zip(&block.pieces).filter(is_live).map(|(_, entry)| entry)
        })
    }
}
