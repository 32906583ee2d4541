//! Dynamic relocations (L3).

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ops::Range;

use object::LittleEndian;
use object::elf::{self, Rela64};

use super::symbols::Value;
use super::{Dynamic, LE, Layout, SymbolTable, records};
use crate::error::ensure;
use crate::{Error, Result};

const ABS32_LO: u32 = 1;
const ABS32_HI: u32 = 2;
const ABS64: u32 = 3;
const ABS32: u32 = 6;
const RELATIVE64: u32 = 13;

type Record = Rela64<LittleEndian>;

struct Relocation {
    offset: u64,
    kind: u32,
    symbol: usize,
    addend: i64,
}

impl Relocation {
    /// Which bytes of the little-endian 64-bit value are stored.
    fn stored_bytes(&self) -> Result<Range<usize>> {
        match self.kind {
            ABS32_LO | ABS32 => Ok(0..4),
            ABS32_HI => Ok(4..8),
            ABS64 | RELATIVE64 => Ok(0..8),
            kind => Err(Error::Unsupported(format!("it has a dynamic relocation of type {kind}"))),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Relocations(Range<usize>);

impl Relocations {
    /// Locates the table and checks each type, place and symbol index in it.
    pub fn parse(
        file: &[u8],
        dynamic: &Dynamic<'_>,
        layout: &Layout,
        symbols: &SymbolTable,
    ) -> Result<Self> {
        for (tag, form) in [(elf::DT_REL, "REL"), (elf::DT_RELR, "RELR"), (elf::DT_JMPREL, "PLT")] {
            if dynamic.value(tag).is_some() {
                return Err(Error::Unsupported(format!("it has {form} relocations, not RELA")));
            }
        }
        let size = dynamic.value(elf::DT_RELASZ);
        if size.is_none() && dynamic.value(elf::DT_RELA).is_none() {
            return Ok(Self(0..0));
        }
        dynamic.check_entry_size::<Record>("relocations", elf::DT_RELAENT)?;
        let table = Self(dynamic.table("relocation table", elf::DT_RELA, size)?);
        ensure!(
            table.0.len().is_multiple_of(size_of::<Record>()),
            "its relocation table ends within an entry"
        );
        for relocation in table.iter(file, layout) {
            let Relocation { offset, symbol, .. } = relocation;
            ensure!(
                layout.stored(offset, relocation.stored_bytes()?.len() as u64).is_some(),
                "the relocation at {offset:#x} lies outside the segments' data"
            );
            ensure!(
                symbol < symbols.count(),
                "the relocation at {offset:#x} names symbol {symbol}, which does not exist"
            );
        }
        Ok(table)
    }

    fn iter(&self, file: &[u8], layout: &Layout) -> impl Iterator<Item = Relocation> {
        records::<Record>(&file[self.0.clone()]).iter().map(|record| Relocation {
            offset: layout.offset_of(record.r_offset.get(LE)),
            kind: record.r_info.get(LE) as u32,
            symbol: (record.r_info.get(LE) >> 32) as usize,
            addend: record.r_addend.get(LE),
        })
    }

    /// The index of each symbol that a relocation uses, with repeats.
    pub fn symbols(&self, file: &[u8], layout: &Layout) -> impl Iterator<Item = usize> {
        self.iter(file, layout).filter(|r| r.kind != RELATIVE64).map(|r| r.symbol)
    }

    /// Patches `image`, which holds at least the initialised part of the segments.
    pub fn apply(
        &self,
        file: &[u8],
        layout: &Layout,
        symbols: &SymbolTable,
        image: &mut [u8],
        load_address: u64,
        resolve: &mut dyn FnMut(&str) -> Option<u64>,
    ) -> Result<()> {
        let mut externals = BTreeMap::new();
        for relocation in self.iter(file, layout) {
            let symbol = &symbols.entries(file)[relocation.symbol];
            let base = match Value::of(symbol, layout) {
                _ if relocation.kind == RELATIVE64 => load_address.wrapping_sub(layout.base),
                _ if relocation.symbol == 0 => 0,
                Value::Image(offset) => load_address + offset,
                Value::Absolute(value) => value,
                Value::External => match externals.entry(relocation.symbol) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(slot) => {
                        let name = symbols.name(file, symbol).unwrap_or_default();
                        let address = resolve(name)
                            .or((symbol.st_bind() == elf::STB_WEAK).then_some(0))
                            .ok_or_else(|| Error::UndefinedSymbol(name.into()))?;
                        *slot.insert(address)
                    }
                },
            };
            let value = base.wrapping_add_signed(relocation.addend).to_le_bytes();
            let bytes = &value[relocation.stored_bytes()?];
            image[relocation.offset as usize..][..bytes.len()].copy_from_slice(bytes);
        }
        Ok(())
    }
}
