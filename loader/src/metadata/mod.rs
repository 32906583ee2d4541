//! The MessagePack notes in which the compiler describes kernels and their arguments.

mod argument;
mod kernel;
mod reader;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::OnceLock;

use object::elf::{FileHeader64, PT_NOTE};
use object::read::elf::ProgramHeader;
use object::{LittleEndian, read};

pub use argument::{Access, AddressSpace, Argument, ValueKind};
pub use kernel::{KernelKind, KernelMetadata};
use reader::Reader;

use crate::elf::Header;
use crate::error::ensure;
use crate::limits::Tally;
use crate::{Error, Result, limits};

const NT_AMDGPU_METADATA: u32 = 32;

/// All that a code object's metadata says.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// The major and minor version of the metadata's format.
    pub version: Option<[u32; 2]>,
    /// The target as the compiler wrote it. Version 3 has none.
    pub target: Option<String>,
    /// OpenCL `printf` formats, each as `id:argument count:size:...:format`.
    pub printf: Vec<String>,
    /// The kernels, in the compiler's order.
    pub kernels: Vec<KernelMetadata>,
}

/// Where the metadata lies in the file. Each object that was linked in brings a note of its own.
#[derive(Clone, Debug)]
pub(crate) struct Notes {
    documents: Vec<Range<usize>>,
    /// Where each kernel's map lies in the file, by its symbol.
    index: OnceLock<Result<HashMap<String, Range<usize>>>>,
}

impl Notes {
    pub fn locate(file: &[u8], header: &Header<'_>) -> Result<Self> {
        let damaged =
            |error: read::Error| Error::Damaged(format!("its notes are invalid: {error}"));
        let mut documents = Vec::new();
        let mut total = 0;
        let mut count = Tally::new("the number of metadata notes", limits::METADATA_ITEMS);
        for segment in header.program_headers {
            if segment.p_type(LittleEndian) != PT_NOTE {
                continue;
            }
            // Overlapping segments would make a small file take long to read.
            total += segment.p_filesz(LittleEndian);
            ensure!(total <= file.len() as u64, "its note segments overlap");
            // Removing a note's section leaves its segment, over zeros.
            if segment.data(LittleEndian, file).is_ok_and(|it| it.iter().all(|&byte| byte == 0)) {
                continue;
            }
            let notes: Option<read::elf::NoteIterator<'_, FileHeader64<_>>> =
                segment.notes(LittleEndian, file).map_err(damaged)?;
            for note in notes.into_iter().flatten() {
                let note = note.map_err(damaged)?;
                if note.name() == b"AMDGPU" && note.n_type(LittleEndian).0 == NT_AMDGPU_METADATA {
                    ensure!(!note.desc().is_empty(), "its metadata note is empty");
                    count.add(1)?;
                    documents.push(range_in(file, note.desc()));
                }
            }
        }
        Ok(Self { documents, index: OnceLock::new() })
    }

    pub fn all(&self, file: &[u8]) -> Result<Metadata> {
        let mut all = Metadata::default();
        let mut kernels = kernel_tally();
        let mut formats = Tally::new("the number of printf formats", limits::METADATA_ITEMS);
        self.visit(file, |key, reader| {
            match key {
                "amdhsa.version" => all.version = Some(reader.integers()?),
                "amdhsa.target" => all.target = Some(reader.string()?),
                "amdhsa.printf" => reader.array(|reader| {
                    formats.add(1)?;
                    reader.string().map(|format| all.printf.push(format))
                })?,
                "amdhsa.kernels" => reader.array(|reader| {
                    kernels.add(1)?;
                    KernelMetadata::read(reader).map(|kernel| all.kernels.push(kernel))
                })?,
                _ => reader.skip()?,
            }
            Ok(())
        })?;
        Ok(all)
    }

    pub fn kernel(&self, file: &[u8], symbol: &str) -> Result<Option<KernelMetadata>> {
        let index = self.index.get_or_init(|| self.index(file)).as_ref().map_err(Error::clone)?;
        let read =
            |range: &Range<usize>| KernelMetadata::read(&mut Reader::new(&file[range.clone()]));
        index.get(symbol).map(read).transpose()
    }

    fn index(&self, file: &[u8]) -> Result<HashMap<String, Range<usize>>> {
        let mut index = HashMap::new();
        let mut kernels = kernel_tally();
        self.visit(file, |key, reader| match key {
            "amdhsa.kernels" => reader.array(|reader| {
                kernels.add(1)?;
                let range = range_in(file, reader.rest());
                let mut symbol = None;
                reader.map(|key, reader| match key {
                    ".symbol" => reader.string().map(|text| symbol = Some(text)),
                    _ => reader.skip(),
                })?;
                if let Some(symbol) = symbol {
                    // Of several weak definitions the linker keeps the first.
                    index.entry(symbol).or_insert(range);
                }
                Ok(())
            }),
            _ => reader.skip(),
        })?;
        Ok(index)
    }

    /// Calls `field` for each top-level key of each note.
    fn visit<'a>(
        &self,
        file: &'a [u8],
        mut field: impl FnMut(&'a str, &mut Reader<'a>) -> Result<()>,
    ) -> Result<()> {
        let mut reader = Reader::new(&[]);
        self.documents.iter().try_for_each(|range| {
            reader.continue_with(&file[range.clone()]);
            reader.map(&mut field)
        })
    }
}

fn kernel_tally() -> Tally {
    Tally::new("the number of kernels", limits::METADATA_ITEMS)
}

/// Where `part`, which was sliced from `file`, lies in it.
fn range_in(file: &[u8], part: &[u8]) -> Range<usize> {
    let start = part.as_ptr().addr() - file.as_ptr().addr();
    start..start + part.len()
}
