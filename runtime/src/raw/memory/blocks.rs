//! The driver buffers that small allocations share, and the pieces in them. It makes no driver
//! call, so its owner can keep it under a lock. No operation searches the pieces.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use super::heap::{BLOCK, GRANULE, GRANULES, Heap, Place};
use super::{BufferObject, Entry, Location, Pool, Record};

/// Empty blocks that a pool keeps, so that allocating and freeing in turn makes no driver call.
const SPARE_BLOCKS: usize = 2;
const NO_PIECE: u16 = u16::MAX;

#[derive(Default)]
pub(super) struct Blocks {
    by_number: HashMap<u64, Box<Block>, BuildHasherDefault<Scatter>>,
    heaps: Vec<Heap>,
    heap_of: BTreeMap<Pool, usize>,
}

struct Block {
    object: Arc<BufferObject>,
    /// Its heap and its place there, unless it is sealed.
    home: Option<(usize, Place)>,
    /// For each granule, the index of the piece that has it.
    piece_at: [u16; GRANULES],
    pieces: Vec<Option<Entry>>,
    vacant: Vec<u16>,
}

/// Hashes a block's number, which the kernel chose and no client did.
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

/// The number of an address's block, and of its granule in that.
#[inline]
fn split(address: u64) -> (u64, usize) {
    (address / BLOCK as u64, address as usize % BLOCK / GRANULE)
}

#[inline]
fn granules(bytes: usize) -> usize {
    bytes.max(1).div_ceil(GRANULE)
}

impl Block {
    fn is_empty(&self) -> bool {
        self.vacant.len() == self.pieces.len()
    }
}

impl Blocks {
    pub fn add(&mut self, pool: Pool, object: BufferObject) {
        let heap = *self.heap_of.entry(pool).or_insert_with(|| {
            self.heaps.push(Heap::default());
            self.heaps.len() - 1
        });
        let address = object.address();
        let block = Block {
            object: Arc::new(object),
            home: Some((heap, self.heaps[heap].add(address))),
            piece_at: [NO_PIECE; GRANULES],
            pieces: Vec::new(),
            vacant: Vec::new(),
        };
        self.by_number.insert(split(address).0, Box::new(block));
    }

    /// A new piece, if some block has room.
    #[inline]
    pub fn cut(&mut self, pool: Pool, bytes: usize) -> Option<&mut Entry> {
        let address = self.heaps[*self.heap_of.get(&pool)?].take(granules(bytes))?;
        let (number, first) = split(address);
        let block = self.by_number.get_mut(&number)?;
        let index = block.vacant.pop().unwrap_or_else(|| {
            block.pieces.push(None);
            block.pieces.len() as u16 - 1
        });
        block.piece_at[first..][..granules(bytes)].fill(index);
        let entry = Entry::new(Record { address, bytes, pool }, block.object.clone());
        Some(block.pieces[usize::from(index)].insert(entry))
    }

    /// The piece that has the granule of `address`.
    #[inline]
    pub fn get(&mut self, address: u64) -> Option<&mut Entry> {
        let (number, granule) = split(address);
        let block = self.by_number.get_mut(&number)?;
        block.pieces.get_mut(usize::from(block.piece_at[granule]))?.as_mut()
    }

    /// Frees the piece at `address`. If its block is not kept, the entry is left as its owner.
    #[inline]
    pub fn remove(&mut self, address: u64) -> Option<Entry> {
        let (number, first) = split(address);
        let block = self.by_number.get_mut(&number)?;
        let index = block.piece_at[first];
        let entry = block.pieces.get_mut(usize::from(index))?.take()?;
        let length = granules(entry.record.bytes);
        block.piece_at[first..][..length].fill(NO_PIECE);
        block.vacant.push(index);
        let heap = block.home.map(|(heap, place)| {
            self.heaps[heap].give(place, first, length);
            &self.heaps[heap]
        });
        if block.is_empty() && heap.is_none_or(|it| it.empty_blocks().count() > SPARE_BLOCKS) {
            self.release(number);
        }
        Some(entry)
    }

    /// Places nothing more in the block of a live piece, and lets it go with its last one.
    pub fn seal(&mut self, address: u64) {
        let block = self.by_number.get_mut(&split(address).0);
        if let Some((heap, place)) = block.and_then(|block| block.home.take()) {
            self.heaps[heap].withdraw(place);
        }
    }

    #[cold]
    fn release(&mut self, number: u64) -> Option<Arc<BufferObject>> {
        self.seal(number * BLOCK as u64);
        Some(self.by_number.remove(&number)?.object)
    }

    /// Gives up every empty block.
    pub fn trim(&mut self) -> Vec<Arc<BufferObject>> {
        let empty: Vec<u64> = self.heaps.iter().flat_map(Heap::empty_blocks).collect();
        empty.into_iter().filter_map(|address| self.release(split(address).0)).collect()
    }

    pub fn empty_at(&self, location: Location) -> usize {
        let heaps = self.heap_of.iter().filter(|(pool, _)| pool.location == location);
        heaps.map(|(_, &heap)| self.heaps[heap].empty_blocks().count()).sum()
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.by_number.values().flat_map(|block| block.pieces.iter().flatten())
    }
}
