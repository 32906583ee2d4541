//! The memory on one card, which its BARs show to the CPU and to other cards.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use memmap2::{MmapMut, MmapRaw};
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::slot::Slot;

/// The values are the BARs' numbers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bar {
    Vram = 0,
    Doorbells = 2,
    Registers = 5,
}

impl Bar {
    pub const ALL: [Self; 3] = [Self::Vram, Self::Doorbells, Self::Registers];

    pub fn bytes(self, slot: &Slot) -> u64 {
        match self {
            Self::Vram => slot.vram_bar_bytes(),
            Self::Doorbells => 2 << 20,
            Self::Registers => 512 << 10,
        }
    }
}

pub struct OnBoard {
    /// Sparse, so that VRAM costs the host only what is written.
    pub vram_file: File,
    pub(super) vram: MmapRaw,
    pub vram_bytes: u64,
    /// The engines poll these words, and a GPU that rings a doorbell stores to them.
    pub(super) doorbells: Arc<MmapRaw>,
    /// Takes a GPU's stores to the registers. They are flushes of the HDP, which is not modelled.
    pub(super) register_sink: MmapRaw,
    /// Where the guest has put each BAR, and its size.
    places: [(AtomicU64, u64); 3],
}

impl OnBoard {
    pub fn new(slot: &Slot) -> io::Result<Self> {
        let vram_file = File::from(memfd_create(c"vram", MFdFlags::MFD_CLOEXEC)?);
        let vram_bytes = slot.chip.vram_bytes;
        vram_file.set_len(vram_bytes.next_power_of_two())?;
        let anonymous = |bar: Bar| MmapMut::map_anon(bar.bytes(slot) as usize).map(MmapRaw::from);
        Ok(Self {
            vram: MmapRaw::map_raw(&vram_file)?,
            vram_file,
            vram_bytes,
            doorbells: Arc::new(anonymous(Bar::Doorbells)?),
            register_sink: anonymous(Bar::Registers)?,
            places: Bar::ALL.map(|bar| (AtomicU64::new(u64::MAX), bar.bytes(slot))),
        })
    }

    pub fn move_bars(&self, address_of: impl Fn(Bar) -> u64) {
        for (bar, (address, _)) in Bar::ALL.into_iter().zip(&self.places) {
            address.store(address_of(bar), Relaxed);
        }
    }

    /// The BAR that holds a bus address, and the offset in it.
    pub(super) fn decode(&self, address: u64) -> Option<(Bar, u64)> {
        Bar::ALL.into_iter().zip(&self.places).find_map(|(bar, (start, bytes))| {
            let offset = address.checked_sub(start.load(Relaxed))?;
            (offset < *bytes).then_some((bar, offset))
        })
    }

    /// Those of the process that has the doorbell with this index, which counts 32-bit words.
    pub fn doorbells_around(&self, index: u32) -> Doorbells {
        let first = index as usize / 2 / Doorbells::COUNT * Doorbells::COUNT;
        Doorbells { memory: self.doorbells.clone(), first }
    }
}

/// One process's doorbells.
pub struct Doorbells {
    memory: Arc<MmapRaw>,
    first: usize,
}

impl Doorbells {
    const COUNT: usize = 1024;

    /// A doorbell's number within its process.
    pub fn id(index: u32) -> u32 {
        index / 2 % Self::COUNT as u32
    }
}

impl AsRef<[AtomicU64]> for Doorbells {
    fn as_ref(&self) -> &[AtomicU64] {
        let (start, words) = (self.memory.as_ptr().cast(), self.memory.len() / 8);
        // SAFETY: the mapping is aligned, lives as long as `self`, and is used only as atomics.
        let all: &[AtomicU64] = unsafe { std::slice::from_raw_parts(start, words) };
        &all[self.first..][..Self::COUNT]
    }
}
