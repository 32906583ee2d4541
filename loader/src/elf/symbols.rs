//! The dynamic symbol table: what a code object offers and what it needs.

use std::ops::Range;

use object::elf::{self, Sym64};
use object::{LittleEndian, U32};

use super::hash::GnuHash;
use super::{Dynamic, LE, Layout, records};
use crate::descriptor::{DESCRIPTOR_SIZE, DESCRIPTOR_SUFFIX};
use crate::error::{Quoted, ensure};
use crate::{Error, Result, limits};

pub(super) type Entry = Sym64<LittleEndian>;

/// What a symbol stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SymbolKind {
    /// A kernel's descriptor. Its name ends in `.kd`.
    Kernel,
    /// A global variable or constant.
    Variable,
    /// A device function, or a kernel's first instruction.
    Function,
    /// A label or a number. Most undefined symbols have this kind too.
    Other,
}

/// A symbol that is visible outside its code object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Symbol<'a> {
    /// Its position in the table, for [`CodeObject::symbol_at`](crate::CodeObject::symbol_at).
    pub index: u32,
    /// The name as stored. It may hold control characters.
    pub name: &'a str,
    /// What it stands for.
    pub kind: SymbolKind,
    /// Where it lies in the image. `None` if it is undefined or a plain number.
    pub offset: Option<u64>,
    /// Its size in bytes.
    pub size: u64,
    /// Whether this code object defines it.
    pub defined: bool,
    /// Whether it has weak binding. Such a symbol is 0 if nothing defines it.
    pub weak: bool,
    /// Whether it lies in a writable segment.
    pub writable: bool,
}

/// Where the value of a symbol comes from.
pub(super) enum Value {
    Image(u64),
    Absolute(u64),
    External,
}

impl Value {
    #[inline]
    pub fn of(entry: &Entry, layout: &Layout) -> Self {
        let value = entry.st_value.get(LE);
        match entry.st_shndx.get(LE) {
            elf::SHN_ABS => Self::Absolute(value),
            // The other reserved indices mark common and LDS symbols, which have no place yet.
            section if section == elf::SHN_UNDEF || section.0 >= 0xff00 => Self::External,
            _ => Self::Image(layout.offset_of(value)),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct SymbolTable {
    entries: Range<usize>,
    strings: Range<usize>,
    hash: Option<GnuHash>,
}

impl SymbolTable {
    /// Locates the table and checks each name and address in it. `check_kernel` gets each kernel.
    pub fn parse(
        file: &[u8],
        dynamic: &Dynamic<'_>,
        layout: &Layout,
        check_kernel: impl Fn(&str, u64) -> Result<()>,
    ) -> Result<Self> {
        let (hash, count) = read_hash_tables(file, dynamic)?;
        limits::check("the number of symbols", count as u64, limits::SYMBOLS)?;
        dynamic.check_entry_size::<Entry>("symbols", elf::DT_SYMENT)?;
        let size = (count * size_of::<Entry>()) as u64;
        let table = Self {
            entries: dynamic.table("symbol table", elf::DT_SYMTAB, Some(size))?,
            strings: dynamic.table("string table", elf::DT_STRTAB, dynamic.value(elf::DT_STRSZ))?,
            hash,
        };

        table.prefetch_descriptors(file, layout);
        let mut name_bytes = 0;
        let name_limit = (table.strings.len() as u64 * limits::NAME_SHARING).min(limits::TEXT_SIZE);
        // Checking all names at once is far quicker. Only bytes that no symbol uses may be bad.
        let text = str::from_utf8(&file[table.strings.clone()]);
        for (index, entry) in table.entries(file).iter().enumerate() {
            let name = match text {
                Ok(text) => (text.get(entry.st_name.get(LE) as usize..))
                    .and_then(|rest| rest.get(..memchr::memchr(0, rest.as_bytes())?)),
                Err(_) => table.name(file, entry),
            };
            let name = name.ok_or_else(|| {
                Error::Damaged(format!("symbol {index} has no UTF-8 name in the string table"))
            })?;
            limits::check("the length of a symbol's name", name.len() as u64, limits::NAME_SIZE)?;
            name_bytes += name.len() as u64;
            limits::check("the total length of the symbols' names", name_bytes, name_limit)?;
            if let Value::Image(offset) = Value::of(entry, layout) {
                // The linker may put a label, such as the end of an empty array, between segments.
                let inside = match entry.st_type() {
                    elf::STT_NOTYPE => offset <= layout.size,
                    _ => layout.segment_at(offset, entry.st_size.get(LE)).is_some(),
                };
                ensure!(inside, "the symbol {} lies outside the segments", Quoted(name));
                if entry.st_bind() != elf::STB_LOCAL
                    && kind(entry, name.as_bytes()) == SymbolKind::Kernel
                {
                    check_kernel(name, offset)?;
                }
            }
        }
        Ok(table)
    }

    /// Symbols are in the order of their hashes, so each kernel's descriptor would be a cache miss.
    /// Where descriptors lie close together, as linkers put them, one pass in order is far quicker.
    fn prefetch_descriptors(&self, file: &[u8], layout: &Layout) {
        const CACHE_LINE: usize = 64;
        let (mut first, mut last, mut count) = (u64::MAX, 0, 0);
        for entry in self.entries(file).iter().filter(|it| it.st_size.get(LE) == DESCRIPTOR_SIZE) {
            let offset = layout.offset_of(entry.st_value.get(LE));
            if entry.st_type() == elf::STT_OBJECT {
                (first, last, count) = (first.min(offset), last.max(offset), count + 1);
            }
        }
        let span = last.checked_sub(first).filter(|&span| span < 4 * count * DESCRIPTOR_SIZE);
        if let Some(range) = span.and_then(|span| layout.stored(first, span)) {
            std::hint::black_box(
                file[range].iter().step_by(CACHE_LINE).fold(0, |all, it| all | it),
            );
        }
    }

    /// Its parts alone, and a table that takes those for the file.
    pub fn copy(&self, file: &[u8]) -> (Vec<u8>, Self) {
        let (mut parts, mut length) = (Vec::new(), 0);
        let mut place = |range: Range<usize>| {
            parts.push(&file[range.clone()]);
            length += range.len();
            length - range.len()..length
        };
        let table = Self {
            entries: place(self.entries.clone()),
            hash: self.hash.as_ref().map(|hash| hash.moved(self.count(), &mut place)),
            strings: place(self.strings()),
        };
        (parts.concat(), table)
    }

    pub fn strings(&self) -> Range<usize> {
        self.strings.clone()
    }

    #[inline]
    pub(super) fn entries<'a>(&self, file: &'a [u8]) -> &'a [Entry] {
        records(&file[self.entries.clone()])
    }

    pub(super) fn name<'a>(&self, file: &'a [u8], entry: &Entry) -> Option<&'a str> {
        str::from_utf8(self.name_bytes(file, entry)?).ok()
    }

    #[inline]
    fn name_bytes<'a>(&self, file: &'a [u8], entry: &Entry) -> Option<&'a [u8]> {
        let start = file[self.strings()].get(entry.st_name.get(LE) as usize..)?;
        Some(&start[..memchr::memchr(0, start)?])
    }

    /// Whether the symbol at `index`, which exists, is a kernel's descriptor.
    #[inline]
    pub fn is_kernel(&self, file: &[u8], index: usize) -> bool {
        let entry = &self.entries(file)[index];
        self.name_bytes(file, entry).is_some_and(|name| kind(entry, name) == SymbolKind::Kernel)
    }

    pub fn count(&self) -> usize {
        self.entries.len() / size_of::<Entry>()
    }

    /// The symbol at `index`, unless it is local.
    pub fn get<'a>(&self, file: &'a [u8], layout: &Layout, index: usize) -> Option<Symbol<'a>> {
        let entry = self.entries(file).get(index).filter(|e| e.st_bind() != elf::STB_LOCAL)?;
        let name = self.name(file, entry)?;
        let (defined, offset) = match Value::of(entry, layout) {
            Value::Image(offset) => (true, Some(offset)),
            Value::Absolute(_) => (true, None),
            Value::External => (false, None),
        };
        Some(Symbol {
            index: index as u32,
            name,
            kind: kind(entry, name.as_bytes()),
            offset,
            size: entry.st_size.get(LE),
            defined,
            weak: entry.st_bind() == elf::STB_WEAK,
            writable: offset.and_then(|at| layout.segment_at(at, 0)).is_some_and(|s| s.writable),
        })
    }

    /// The index of the defined symbol of this name.
    #[inline]
    pub fn find(&self, file: &[u8], layout: &Layout, name: &[u8]) -> Option<usize> {
        let (entries, strings) = (self.entries(file), &file[self.strings.clone()]);
        let matches = |&index: &usize| {
            entries.get(index).is_some_and(|entry| {
                let stored = strings.get(entry.st_name.get(LE) as usize..);
                matches!(stored.and_then(|it| it.strip_prefix(name)), Some([0, ..]))
                    && entry.st_bind() != elf::STB_LOCAL
                    && !matches!(Value::of(entry, layout), Value::External)
            })
        };
        match &self.hash {
            Some(hash) => hash.candidates(file, name).find(matches),
            None => (0..entries.len()).find(matches),
        }
    }

    /// The image offset of the symbol at `index`, if it is a kernel or a variable that has one.
    #[inline]
    pub fn data_offset(&self, file: &[u8], layout: &Layout, index: usize) -> Option<u64> {
        let entry = self.entries(file).get(index).filter(|e| e.st_bind() != elf::STB_LOCAL)?;
        match (entry.st_type(), Value::of(entry, layout)) {
            (elf::STT_OBJECT | elf::STT_COMMON, Value::Image(offset)) => Some(offset),
            _ => None,
        }
    }
}

#[inline]
fn kind(entry: &Entry, name: &[u8]) -> SymbolKind {
    match entry.st_type() {
        elf::STT_OBJECT if name.ends_with(DESCRIPTOR_SUFFIX.as_bytes()) => SymbolKind::Kernel,
        elf::STT_OBJECT | elf::STT_COMMON => SymbolKind::Variable,
        elf::STT_FUNC => SymbolKind::Function,
        _ => SymbolKind::Other,
    }
}

/// Only the hash tables say how many symbols there are. Linkers write either of them, or both.
fn read_hash_tables(file: &[u8], dynamic: &Dynamic<'_>) -> Result<(Option<GnuHash>, usize)> {
    if dynamic.value(elf::DT_GNU_HASH).is_some() {
        let (hash, count) =
            GnuHash::parse(file, dynamic.table_from("hash table", elf::DT_GNU_HASH)?)
                .ok_or_else(|| Error::Damaged("its symbol hash table is inconsistent".into()))?;
        return Ok((Some(hash), count));
    }
    let header: &[U32<LittleEndian>] =
        records(&file[dynamic.table("hash table", elf::DT_HASH, Some(8))?]);
    Ok((None, header[1].get(LE) as usize))
}
