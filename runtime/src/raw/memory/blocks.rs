//! The driver buffers that small allocations share, and the pieces in them. It makes no driver
//! call, so its owner can keep it under a lock. No operation searches the pieces.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

use super::heap::{BLOCK, GRANULE, GRANULES, Heap, Place};
use super::{BufferObject, Entry, Location, Notes, Pool, Record};

/// Empty blocks that a pool keeps, so that allocating and freeing in turn makes no driver call.
const SPARE_BLOCKS: usize = 2;
const NO_PIECE: u16 = u16::MAX;

#[derive(Default)]
pub(super) struct Blocks {
    blocks: Vec<Option<Box<Block>>>,
    vacant: Vec<usize>,
    index_of: HashMap<u64, usize, BuildHasherDefault<Scatter>>,
    heaps: Vec<Heap>,
    heap_of: BTreeMap<Pool, usize>,
    /// Programs mostly go on with the pool that they used last.
    latest: Option<(Pool, usize)>,
    /// The number and index of the block that a piece was last freed in.
    latest_block: Option<(u64, usize)>,
}

pub(super) struct Block {
    object: Arc<BufferObject>,
    address: u64,
    /// Its heap and its place there, unless it is sealed.
    home: Option<(usize, Place)>,
    /// For each granule, the index of the piece that has it.
    piece_at: [u16; GRANULES],
    /// The entry of a freed piece stays, for the next.
    pieces: Vec<Entry>,
    vacant: Vec<u16>,
}

/// What a freed piece leaves, to be dropped after the lock.
pub(super) type Remains = (Option<Box<Notes>>, Option<Box<Block>>);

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
    #[inline]
    fn mark(&mut self, first: usize, length: usize, piece: u16) {
        match length {
            1 => self.piece_at[first] = piece,
            _ => self.piece_at[first..][..length].fill(piece),
        }
    }

    #[cold]
    fn add_entry(&mut self, pool: Pool) -> u16 {
        self.pieces.push(Entry::new(Record { address: 0, bytes: 0, pool }, self.object.clone()));
        self.pieces.len() as u16 - 1
    }
}

impl Blocks {
    #[cold]
    pub fn add(&mut self, pool: Pool, object: BufferObject) -> &mut Self {
        let heap = *self.heap_of.entry(pool).or_insert_with(|| {
            self.heaps.push(Heap::default());
            self.heaps.len() - 1
        });
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.blocks.push(None);
            self.blocks.len() - 1
        });
        self.index_of.insert(split(object.address()).0, index);
        self.blocks[index] = Some(Box::new(Block {
            address: object.address(),
            object: Arc::new(object),
            home: Some((heap, self.heaps[heap].add(index))),
            piece_at: [NO_PIECE; GRANULES],
            pieces: Vec::new(),
            vacant: Vec::new(),
        }));
        self
    }

    /// A new piece, if some block has room.
    #[inline(always)]
    pub fn cut(&mut self, pool: Pool, bytes: usize) -> Option<&mut Entry> {
        let heap = match self.latest {
            Some((latest, heap)) if latest == pool => heap,
            _ => self.latest.insert((pool, *self.heap_of.get(&pool)?)).1,
        };
        let (index, first) = self.heaps[heap].take(granules(bytes))?;
        let block = self.blocks[index].as_mut()?;
        let piece = block.vacant.pop().unwrap_or_else(|| block.add_entry(pool));
        block.mark(first, granules(bytes), piece);
        let entry = &mut block.pieces[usize::from(piece)];
        entry.record.address = block.address + (first * GRANULE) as u64;
        (entry.record.bytes, entry.adopted) = (bytes, false);
        Some(entry)
    }

    #[inline(always)]
    fn index_of_latest(&mut self, number: u64) -> Option<usize> {
        Some(match self.latest_block {
            Some((latest, index)) if latest == number => index,
            _ => self.latest_block.insert((number, *self.index_of.get(&number)?)).1,
        })
    }

    /// The piece that has the granule of `address`.
    #[inline(always)]
    pub fn get(&mut self, address: u64) -> Option<&mut Entry> {
        let (number, granule) = split(address);
        let block = self.blocks[*self.index_of.get(&number)?].as_mut()?;
        block.pieces.get_mut(usize::from(block.piece_at[granule]))
    }

    /// Frees the piece that starts at `address`, if `agree` does.
    #[inline(always)]
    pub fn remove(&mut self, address: u64, agree: impl FnOnce(&Entry) -> bool) -> Option<Remains> {
        let (number, first) = split(address);
        let index = self.index_of_latest(number)?;
        let block = self.blocks[index].as_mut()?;
        let piece = block.piece_at[first];
        let entry = block.pieces.get_mut(usize::from(piece))?;
        if entry.record.address != address || !agree(entry) {
            return None;
        }
        let (length, notes) = (granules(entry.record.bytes), entry.notes.clear());
        block.mark(first, length, NO_PIECE);
        block.vacant.push(piece);
        let heap = block.home.map(|(heap, place)| {
            self.heaps[heap].give(place, first, length);
            &self.heaps[heap]
        });
        let is_surplus = block.vacant.len() == block.pieces.len()
            && heap.is_none_or(
                #[inline(always)]
                |it| it.other_empty_blocks().nth(SPARE_BLOCKS - 1).is_some(),
            );
        Some((notes, if is_surplus { self.release(index) } else { None }))
    }

    /// Places nothing more in the block of a live piece, and lets it go with its last one.
    pub fn seal(&mut self, address: u64) {
        if let Some(&index) = self.index_of.get(&split(address).0) {
            self.withdraw(index);
        }
    }

    fn withdraw(&mut self, index: usize) {
        if let Some((heap, place)) = self.blocks[index].as_mut().and_then(|it| it.home.take()) {
            self.heaps[heap].withdraw(place);
        }
    }

    #[cold]
    fn release(&mut self, index: usize) -> Option<Box<Block>> {
        self.withdraw(index);
        let block = self.blocks[index].take()?;
        self.index_of.remove(&split(block.address).0);
        self.latest_block = None;
        self.vacant.push(index);
        Some(block)
    }

    /// Gives up every empty block.
    pub fn trim(&mut self) -> Vec<Arc<BufferObject>> {
        let empty: Vec<usize> = self.heaps.iter_mut().flat_map(Heap::empty_blocks).collect();
        empty.into_iter().filter_map(|index| Some(self.release(index)?.object)).collect()
    }

    pub fn empty_at(&mut self, location: Location) -> usize {
        let heaps = self.heap_of.iter().filter(|(pool, _)| pool.location == location);
        heaps.map(|(_, &heap)| self.heaps[heap].empty_blocks().count()).sum()
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Entry> + Clone {
        self.blocks.iter().flatten().flat_map(|block| {
            let is_live = |(piece, entry): &(u16, &Entry)| {
                block.piece_at[split(entry.record.address).1] == *piece
            };
            (0..).zip(&block.pieces).filter(is_live).map(|(_, entry)| entry)
        })
    }
}
