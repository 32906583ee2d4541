//! The addresses in the kernel's own rings.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;

use super::{Bus, Extent, PAGE, PageDirectory, Physical};

/// How the kernel's addresses are laid out, as the memory hub's registers say.
pub struct Apertures {
    pub frame_buffer: Range<u64>,
    /// Leads straight to the bus.
    pub agp: Range<u64>,
    /// The addresses that one flat page table maps, and that table.
    pub gart: (Range<u64>, Physical),
}

enum Addresses {
    Kernel(Apertures),
    Process(PageDirectory),
}

/// An address that leads nowhere is the driver's mistake or ours, and the error says which it was.
pub struct View<'a> {
    bus: &'a Bus,
    addresses: Addresses,
}

impl<'a> View<'a> {
    pub fn of_kernel(bus: &'a Bus, apertures: Apertures) -> Self {
        Self { bus, addresses: Addresses::Kernel(apertures) }
    }

    pub fn of_process(bus: &'a Bus, directory: PageDirectory) -> Self {
        Self { bus, addresses: Addresses::Process(directory) }
    }

    fn translate(&self, address: u64) -> Option<Extent<'a>> {
        let address = address & 0xffff_ffff_ffff;
        let page = match &self.addresses {
            Addresses::Kernel(Apertures { frame_buffer, .. })
                if frame_buffer.contains(&address) =>
            {
                return self.bus.find(Physical::Vram(address - frame_buffer.start));
            }
            Addresses::Kernel(Apertures { gart: (range, table), .. })
                if range.contains(&address) =>
            {
                let entry = self.bus.entry(*table, (address - range.start) / PAGE)?;
                (entry & 1 == 1).then(|| Physical::page_of(entry).plus(address % PAGE))?
            }
            Addresses::Kernel(Apertures { agp, .. }) => {
                agp.contains(&address).then(|| Physical::System(address - agp.start))?
            }
            Addresses::Process(directory) => {
                directory.walk(self.bus, address).filter(|leaf| leaf.allows(false))?.target()
            }
        };
        Some(self.bus.find(page)?.at_most(PAGE - address % PAGE))
    }

    pub fn find(&self, address: u64) -> Result<Extent<'a>, String> {
        self.translate(address).ok_or_else(|| format!("{address:#x} leads to no memory"))
    }

    pub fn load(&self, address: u64) -> Result<u32, String> {
        Ok(self.find(address)?.word().load(SeqCst))
    }

    pub fn words(&self, address: u64, count: u32) -> Result<Vec<u32>, String> {
        (0..u64::from(count)).map(|index| self.load(address + 4 * index)).collect()
    }

    pub fn store(&self, address: u64, value: u32) -> Result<(), String> {
        self.find(address).map(|extent| extent.word().store(value, SeqCst))
    }

    pub fn store_long(&self, address: u64, value: u64) -> Result<(), String> {
        self.find(address).map(|extent| extent.long_word().store(value, SeqCst))
    }
}
