//! One card: what it does with each of the guest's accesses.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use vfio_user::{DmaMapFlags, DmaUnmapFlags, ServerBackend};

use crate::bits::{bit, pair};
use crate::interrupts::Interrupts;
use crate::memory::{Bar, Bus};
use crate::pci::{self, ConfigSpace};
use crate::report::Report;
use crate::rings::Rings;
use crate::slot::Slot;

/// A window on VRAM, which the driver uses before it has mapped the BAR: the address, and the word there.
const VRAM_ADDRESS: [u32; 2] = [0, 6];
const VRAM_WORD: u32 = 1;

/// Two such windows on registers beyond the BAR. Each one's address is in the register before.
const FAR_WORDS: [u32; 2] = [0xf, 0x15];

/// Nothing changes a register while the driver polls it, so a model that needs one more answer shows so.
const ENDLESS_POLL: u32 = 10_000;

pub struct Card {
    config: ConfigSpace,
    bus: Arc<Bus>,
    interrupts: Arc<Interrupts>,
    rings: Rings,
    reads_since_write: u32,
}

impl Card {
    pub fn new(slot: Slot, bus: Arc<Bus>, report: Arc<Report>) -> Self {
        let (config, interrupts) = (ConfigSpace::new(&slot), Interrupts::new(&slot, bus.clone()));
        let interrupts = Arc::new(interrupts);
        let rings = Rings::new(slot, bus.clone(), interrupts.clone(), report);
        Self { config, bus, interrupts, rings, reads_since_write: 0 }
    }

    /// Where an access to the register BAR really goes.
    fn decode(&self, offset: u64) -> Target {
        let (register, file) = ((offset / 4) as u32, &self.rings.device.registers);
        let [low, high] = VRAM_ADDRESS.map(|half| file.read(half));
        match register {
            VRAM_WORD if bit(low, 31) => {
                Target::Vram(pair(low & !(1 << 31), 0) | u64::from(high) << 31)
            }
            _ if FAR_WORDS.contains(&register) => Target::Register(file.read(register - 1) / 4),
            _ => Target::Register(register),
        }
    }

    fn read_register(&mut self, register: u32) -> u32 {
        self.reads_since_write +=
            u32::from(!self.rings.device.slot.model.clock.contains(&register));
        if self.reads_since_write == ENDLESS_POLL {
            self.rings.object(format!("the driver waits for register {register:#x} to change"));
        }
        self.rings.device.read_register(register)
    }

    fn write_config(&mut self, offset: usize, data: &[u8]) {
        let was_master = self.config.is_bus_master();
        self.config.write(offset, data);
        self.bus.board().move_bars(|bar| self.config.address_of(bar));
        // The driver would ask the security processor for a reset, and there is none. So this step
        // before it is all that the card sees of one.
        if was_master && !self.config.is_bus_master() {
            self.rings.reset();
        }
    }
}

enum Target {
    Register(u32),
    Vram(u64),
}

fn refused<T>() -> io::Result<T> {
    Err(io::ErrorKind::InvalidInput.into())
}

impl ServerBackend for Card {
    fn region_read(&mut self, region: u32, offset: u64, data: &mut [u8]) -> io::Result<()> {
        let vram = &self.bus.board().vram_file;
        match pci::bar(region) {
            Some(Bar::Vram) => vram.read_exact_at(data, offset)?,
            Some(Bar::Doorbells) => data.fill(0),
            Some(Bar::Registers) => match self.decode(offset) {
                Target::Vram(offset) => vram.read_exact_at(data, offset)?,
                Target::Register(register) => {
                    let value = self.read_register(register).to_le_bytes();
                    data.iter_mut().zip(value).for_each(|(to, from)| *to = from);
                }
            },
            None if region == pci::CONFIG_REGION => self.config.read(offset as usize, data),
            None => return refused(),
        }
        Ok(())
    }

    fn region_write(&mut self, region: u32, offset: u64, data: &[u8]) -> io::Result<()> {
        self.reads_since_write = 0;
        let vram = &self.bus.board().vram_file;
        match pci::bar(region) {
            Some(Bar::Vram) => vram.write_all_at(data, offset)?,
            Some(Bar::Doorbells) => self.rings.ring_doorbell((offset / 4) as u32, data),
            Some(Bar::Registers) => match (self.decode(offset), data.first_chunk()) {
                (Target::Vram(offset), _) => vram.write_all_at(data, offset)?,
                (Target::Register(register), Some(&value)) => {
                    self.rings.write_register(register, u32::from_le_bytes(value));
                }
                (Target::Register(_), None) => return refused(),
            },
            None if region == pci::CONFIG_REGION => self.write_config(offset as usize, data),
            None => return refused(),
        }
        Ok(())
    }

    /// What comes without a file is a ROM or a BAR.
    fn dma_map(
        &mut self,
        _: DmaMapFlags,
        offset: u64,
        address: u64,
        bytes: u64,
        file: Option<File>,
    ) -> io::Result<()> {
        match file {
            Some(file) if !self.bus.is_vram(&file)? => {
                self.bus.add_ram(address..address + bytes, &file, offset)
            }
            _ => Ok(()),
        }
    }

    fn dma_unmap(&mut self, _: DmaUnmapFlags, address: u64, bytes: u64) -> io::Result<()> {
        self.bus.remove_ram(&(address..address + bytes));
        Ok(())
    }

    fn reset(&mut self) -> io::Result<()> {
        self.rings.reset();
        Ok(())
    }

    fn set_irqs(
        &mut self,
        kind: u32,
        _: u32,
        _: u32,
        _: u32,
        mut files: Vec<File>,
    ) -> io::Result<()> {
        if kind == pci::MSI {
            self.interrupts.connect(files.pop());
        }
        Ok(())
    }
}
