//! Physical addresses, as one card sees them.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, RwLock};

use memmap2::MmapRaw;
use nix::libc;

use super::{Bar, OnBoard, PAGE};
use crate::slot::Slot;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Physical {
    /// The VRAM of a hive's cards lies end to end.
    Vram(u64),
    /// The guest's RAM, or a BAR of any card.
    System(u64),
}

/// Contiguous memory of this process, which stays mapped while the bus exists.
#[derive(Clone, Copy)]
pub struct Extent<'a> {
    start: u64,
    pub bytes: u64,
    /// The index of the card whose VRAM it is.
    pub vram_of: Option<usize>,
    bus: PhantomData<&'a Bus>,
}

impl<'a> Extent<'a> {
    fn of(mapping: &MmapRaw, range: Range<u64>, vram_of: Option<usize>) -> Option<Self> {
        let bytes = range.end.min(mapping.len() as u64).checked_sub(range.start)?;
        let start = mapping.as_ptr() as u64 + range.start;
        (bytes > 0).then_some(Self { start, bytes, vram_of, bus: PhantomData })
    }

    pub fn host(&self) -> Range<u64> {
        self.start..self.start + self.bytes
    }

    pub fn at_most(self, bytes: u64) -> Self {
        Self { bytes: self.bytes.min(bytes), ..self }
    }

    /// Its first word. Like the hardware, this ignores the bits that misalign the address.
    pub fn word(&self) -> &'a AtomicU32 {
        // SAFETY: mappings are whole pages, so the aligned word around a byte of one is in it.
        unsafe { AtomicU32::from_ptr((self.start & !3) as *mut u32) }
    }

    pub fn long_word(&self) -> &'a AtomicU64 {
        // SAFETY: as for `word`.
        unsafe { AtomicU64::from_ptr((self.start & !7) as *mut u64) }
    }

    /// Copies as much as both hold.
    pub fn copy_from(&self, source: &Self) {
        let bytes = self.bytes.min(source.bytes) as usize;
        // SAFETY: both are mapped for that many bytes, and no reference points into either.
        unsafe { std::ptr::copy(source.start as *const u8, self.start as *mut u8, bytes) };
    }

    pub fn fill(&self, byte: u8) {
        let (start, bytes) = (self.start as *mut u8, self.bytes as usize);
        let is_whole_pages = (self.start | self.bytes).is_multiple_of(PAGE);
        // The driver clears VRAM as it allocates and frees, and a hole in the file costs nothing.
        let can_be_hole = byte == 0 && is_whole_pages && self.vram_of.is_some();
        // SAFETY: the extent is mapped, no reference points into it, and a hole reads as zeros.
        unsafe {
            if !can_be_hole || libc::madvise(start.cast(), bytes, libc::MADV_REMOVE) != 0 {
                start.write_bytes(byte, bytes);
            }
        }
    }
}

/// Guest RAM at some bus addresses.
struct Window {
    addresses: Range<u64>,
    file: usize,
    offset: u64,
}

#[derive(Default)]
struct Ram {
    /// By inode. They stay mapped when their windows go, since engines may still point into them.
    files: Vec<(u64, MmapRaw)>,
    windows: Vec<Window>,
}

pub struct Bus {
    /// The index of the card whose view this is.
    pub card: usize,
    hive: Vec<usize>,
    boards: Arc<[OnBoard]>,
    ram: RwLock<Ram>,
}

impl Bus {
    pub fn new(slot: &Slot, boards: Arc<[OnBoard]>) -> Self {
        Self { card: slot.index, hive: slot.hive.clone(), boards, ram: RwLock::default() }
    }

    pub fn board(&self) -> &OnBoard {
        &self.boards[self.card]
    }

    pub fn add_ram(&self, addresses: Range<u64>, file: &File, offset: u64) -> io::Result<()> {
        let (ram, inode) = (&mut *self.ram.write().unwrap(), file.metadata()?.ino());
        let known = ram.files.iter().position(|(known, _)| *known == inode);
        if known.is_none() {
            ram.files.push((inode, MmapRaw::map_raw(file)?));
        }
        ram.windows.push(Window { addresses, file: known.unwrap_or(ram.files.len() - 1), offset });
        Ok(())
    }

    pub fn remove_ram(&self, addresses: &Range<u64>) {
        let windows = &mut self.ram.write().unwrap().windows;
        windows.retain(|window| !addresses.contains(&window.addresses.start));
    }

    /// The memory from `address` to the end of whatever holds it.
    pub fn find(&self, address: Physical) -> Option<Extent<'_>> {
        match address {
            Physical::Vram(address) => {
                let share = self.board().vram_bytes;
                self.vram(*self.hive.get((address / share) as usize)?, address % share)
            }
            Physical::System(address) => self.in_ram(address).or_else(|| self.in_bar(address)),
        }
    }

    pub fn vram(&self, card: usize, offset: u64) -> Option<Extent<'_>> {
        let board = &self.boards[card];
        Extent::of(&board.vram, offset..board.vram_bytes, Some(card))
    }

    fn in_ram(&self, address: u64) -> Option<Extent<'_>> {
        let ram = self.ram.read().unwrap();
        let Window { addresses, file, offset } =
            ram.windows.iter().find(|window| window.addresses.contains(&address))?;
        let in_file = |address| offset + (address - addresses.start);
        Extent::of(&ram.files[*file].1, in_file(address)..in_file(addresses.end), None)
    }

    fn in_bar(&self, address: u64) -> Option<Extent<'_>> {
        self.boards.iter().enumerate().find_map(|(card, board)| match board.decode(address)? {
            (Bar::Vram, offset) => self.vram(card, offset),
            (Bar::Doorbells, offset) => Extent::of(&board.doorbells, offset..u64::MAX, None),
            (Bar::Registers, offset) => Extent::of(&board.register_sink, offset..u64::MAX, None),
        })
    }

    /// Whether a file that QEMU offers as RAM is some card's VRAM, which is found through its BAR.
    pub fn is_vram(&self, file: &File) -> io::Result<bool> {
        let inode = file.metadata()?.ino();
        let is_same =
            |board: &OnBoard| board.vram_file.metadata().is_ok_and(|it| it.ino() == inode);
        Ok(self.boards.iter().any(is_same))
    }

    /// An entry of a page table or directory.
    pub fn entry(&self, table: Physical, index: u64) -> Option<u64> {
        Some(self.find(table.plus(8 * index))?.long_word().load(SeqCst))
    }
}

impl Physical {
    const SYSTEM: u64 = 1 << 1;

    /// The table that an entry, or a register in the same format, points to.
    pub fn table_of(entry: u64) -> Self {
        let address = entry & 0xffff_ffff_ffc0;
        if entry & Self::SYSTEM == 0 { Self::Vram(address) } else { Self::System(address) }
    }

    /// The page that an entry points to.
    pub fn page_of(entry: u64) -> Self {
        Self::table_of(entry & !0xfc0)
    }

    pub fn plus(self, bytes: u64) -> Self {
        match self {
            Self::Vram(address) => Self::Vram(address.wrapping_add(bytes)),
            Self::System(address) => Self::System(address.wrapping_add(bytes)),
        }
    }
}
