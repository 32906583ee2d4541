//! The dynamic segment, which locates the symbols and relocations.

use std::ops::Range;

use object::LittleEndian;
use object::elf::{self, Dyn64, DynamicTag};

use super::{Header, LE, Layout, records};
use crate::error::{ensure, file_range};
use crate::{Error, Result};

pub(crate) struct Dynamic<'a> {
    entries: &'a [Dyn64<LittleEndian>],
    layout: &'a Layout,
}

impl<'a> Dynamic<'a> {
    pub fn parse(file: &'a [u8], header: &Header<'_>, layout: &'a Layout) -> Result<Self> {
        let segment = (header.program_headers.iter())
            .find(|p| p.p_type.get(LE) == elf::PT_DYNAMIC)
            .ok_or_else(|| Error::Damaged("it has no dynamic segment".into()))?;
        let (offset, size) = (segment.p_offset.get(LE), segment.p_filesz.get(LE));
        let entries: &[Dyn64<LittleEndian>] =
            records(&file[file_range(file, "the dynamic segment", offset, size)?]);
        let count = (entries.iter().position(|entry| entry.d_tag.get(LE) == elf::DT_NULL))
            .ok_or_else(|| Error::Damaged("its dynamic segment has no final entry".into()))?;
        Ok(Self { entries: &entries[..count], layout })
    }

    pub fn value(&self, tag: DynamicTag) -> Option<u64> {
        self.entries.iter().find(|e| e.d_tag.get(LE) == tag).map(|e| e.d_val.get(LE))
    }

    /// The file's bytes from the table that `tag` points to, to the end of its segment.
    pub fn table_from(&self, name: &str, tag: DynamicTag) -> Result<Range<usize>> {
        let address = self.value(tag).ok_or_else(|| Error::Damaged(format!("it has no {name}")))?;
        (self.layout.stored_from(self.layout.offset_of(address)))
            .ok_or_else(|| Error::Damaged(format!("its {name} lies outside the segments")))
    }

    /// Where the file stores the table of `size` bytes that `tag` points to.
    pub fn table(&self, name: &str, tag: DynamicTag, size: Option<u64>) -> Result<Range<usize>> {
        let rest = self.table_from(name, tag)?;
        let size = size.ok_or_else(|| Error::Damaged(format!("its {name} has no size")))?;
        ensure!(size <= rest.len() as u64, "its {name} runs past the end of its segment");
        Ok(rest.start..rest.start + size as usize)
    }

    /// Checks that the entry size under `tag` is that of `T`.
    pub fn check_entry_size<T>(&self, name: &str, tag: DynamicTag) -> Result<()> {
        let expected = size_of::<T>() as u64;
        ensure!(self.value(tag) == Some(expected), "its {name} do not have {expected} bytes each");
        Ok(())
    }
}
