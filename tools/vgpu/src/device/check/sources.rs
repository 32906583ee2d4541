//! The source lines of loaded code, from its DWARF.

use std::collections::BTreeMap;

use addr2line::Context;
use addr2line::gimli::{self, Dwarf, EndianSlice, LittleEndian, SectionId};
use object::read::elf::ElfFile64;
use object::{Object, ObjectSection, ObjectSegment};

use crate::host::page_floor;
use crate::report::SourceLine;

/// A line in one of these is the library's. The user wants the one that called it.
const LIBRARY_FOLDERS: [&str; 4] =
    ["/usr/include/", "/include/hip/", "/lib/clang/", "/device-libs/"];

/// The code objects that have lines, by the address of their images.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<u64, Vec<u8>>);

fn parse(file: &[u8]) -> Option<ElfFile64<'_>> {
    ElfFile64::parse(file).ok()
}

impl Sources {
    pub fn add(&mut self, address: u64, file: &[u8]) {
        if parse(file).is_some_and(|elf| elf.section_by_name(".debug_line").is_some()) {
            self.0.insert(address, file.to_vec());
        }
    }

    pub fn remove(&mut self, address: u64) {
        self.0.remove(&address);
    }

    /// The innermost line that is not a library's, for the instruction at `pc` and the `calls` that led to it.
    pub fn find(&self, pc: u64, calls: &[u64]) -> Option<SourceLine> {
        let inside_out = [&pc].into_iter().chain(calls.iter().rev());
        let lines: Vec<_> = inside_out.filter_map(|&pc| self.lines(pc)).flatten().collect();
        let is_own =
            |it: &&SourceLine| !LIBRARY_FOLDERS.iter().any(|folder| it.file.contains(folder));
        lines.iter().find(is_own).or(lines.last()).cloned()
    }

    /// That of the instruction, and those into which its function was inlined.
    fn lines(&self, pc: u64) -> Option<Vec<SourceLine>> {
        let (start, file) = self.0.range(..=pc).next_back()?;
        let elf = parse(file)?;
        let linked = pc - start + page_floor(elf.segments().map(|it| it.address()).min()?);
        let section = |id: SectionId| {
            let data = elf.section_by_name(id.name()).and_then(|it| it.data().ok());
            Ok::<_, gimli::Error>(EndianSlice::new(data.unwrap_or_default(), LittleEndian))
        };
        let context = Context::from_dwarf(Dwarf::load(section).ok()?).ok()?;
        // Code that several lines share has none. The nearest line before it is the best guess.
        (0..64).map_while(|words| linked.checked_sub(4 * words)).find_map(|address| {
            let mut frames = context.find_frames(address).skip_all_loads().ok()?;
            let lines: Vec<_> = std::iter::from_fn(|| frames.next().ok()?)
                .filter_map(|frame| {
                    let location = frame.location?;
                    Some(SourceLine { file: location.file?.to_owned(), line: location.line? })
                })
                .collect();
            (!lines.is_empty()).then_some(lines)
        })
    }
}
