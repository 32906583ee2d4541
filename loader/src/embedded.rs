//! Finds the GPU code that compilers embed in host programs, libraries and archives.

use std::collections::VecDeque;
use std::ops::Range;

use memchr::memmem;
use object::Endianness;
use object::elf::{self, FileHeader64};
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};

use crate::bundle::{find_compressed, find_plain, unpacking_tally};
use crate::error::file_range;
use crate::limits::Tally;
use crate::{Bundle, ElfLength, Error, Result, elf_length, limits};

/// A 64-bit little-endian ELF file for the AMDHSA ABI.
const CODE_OBJECT_MAGIC: &[u8] = b"\x7fELF\x02\x01\x01\x40";

/// One piece of GPU code in a file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Embedded<'a> {
    /// A bundle. HIP has one for each source file, and needs an entry of each.
    Bundle(Bundle<'a>),
    /// A code object, not checked yet. OpenMP has one for each target, and needs one of them.
    CodeObject(&'a [u8]),
}

/// The GPU code in a file, with where each piece starts, in the file's order.
///
/// A code object or bundle yields itself. A compressed bundle is unpacked when its turn comes.
///
/// ```
/// use hsa_loader::{Embedded, EmbeddedCode};
///
/// let file = std::fs::read("tests/objects/plain.bundle")?;
/// let mut targets = Vec::new();
/// for (_offset, code) in EmbeddedCode::find(&file)? {
///     if let Embedded::Bundle(bundle) = code? {
///         targets.extend(bundle.entries().filter_map(|entry| entry.target));
///     }
/// }
/// assert!(targets.contains(&"gfx1100".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct EmbeddedCode<'a> {
    file: &'a [u8],
    unread: VecDeque<(Holds, Range<usize>)>,
    unpacked: Tally,
    /// For each of [`SEARCHES`], an offset before which it finds nothing. So none repeats its work.
    searched: [usize; SEARCHES.len()],
}

/// Each finds the first piece of its kind in any data.
type Search = fn(&[u8]) -> Option<usize>;
const SEARCHES: [Search; 3] = [find_code_object, find_plain, find_compressed];

#[derive(Clone, Copy, Debug)]
enum Holds {
    /// Exactly one code object.
    CodeObject,
    /// Bundles, with zeros between them.
    Bundles,
    /// Any data. Clang and GCC each wrap OpenMP's code objects differently, but store them whole.
    /// A Rust program includes code objects and bundles as they are.
    Data,
}

impl<'a> EmbeddedCode<'a> {
    /// Reads the headers that say where to look.
    pub fn find(file: &'a [u8]) -> Result<Self> {
        let (unread, unpacked) = (VecDeque::new(), unpacking_tally(file));
        let mut found = Self { file, unread, unpacked, searched: [0; _] };
        if Bundle::is_bundle(file) {
            found.unread.push_back((Holds::Bundles, 0..file.len()));
        } else if file.starts_with(b"!<arch>\n") {
            for member in ArchiveFile::parse(file).map_err(damaged)?.members() {
                let (offset, size) = member.map_err(damaged)?.file_range();
                let member = file_range(file, "a member of the archive", offset, size)?;
                if is_host_elf(&file[member.clone()]) {
                    found.add_sections(member)?;
                }
            }
        } else if is_host_elf(file) {
            found.add_sections(0..file.len())?;
        } else {
            // If it is something else, the loader's own check says what.
            elf_length(file)?;
            found.unread.push_back((Holds::CodeObject, 0..file.len()));
        }
        Ok(found)
    }

    fn add_sections(&mut self, host: Range<usize>) -> Result<()> {
        let data = &self.file[host.clone()];
        let header = FileHeader64::<Endianness>::parse(data).map_err(damaged)?;
        let endian = header.endian().map_err(damaged)?;
        let sections = header.sections(endian, data).map_err(damaged)?;
        let mut parts = Vec::new();
        // Sections may share one long name, so reading names must not take quadratic time.
        let limit = data.len() as u64 * limits::NAME_SHARING;
        let mut name_bytes = Tally::new("the total length of the sections' names", limit);
        for section in sections.iter() {
            let Some((offset, size)) = section.file_range(endian) else { continue };
            let range = file_range(data, "a section of the host file", offset, size)?;
            let name = sections.section_name(endian, section).map_err(damaged)?;
            name_bytes.add(name.len() as u64)?;
            let holds = match name {
                b".hip_fatbin" => Holds::Bundles,
                name if name.starts_with(b".text") || name.starts_with(b".debug") => continue,
                _ => Holds::Data,
            };
            parts.push((holds, host.start + range.start..host.start + range.end));
        }
        if sections.is_empty() {
            parts.push((Holds::Data, host));
        }
        parts.retain(|(_, range)| !range.is_empty());
        parts.sort_by_key(|(_, range)| range.start);
        // Overlapping sections would make a small file take long to read.
        if parts.windows(2).any(|pair| pair[0].1.end > pair[1].1.start) {
            return Err(Error::Damaged("the host file's sections overlap".into()));
        }
        self.unread.extend(parts);
        Ok(())
    }

    fn first_in(&mut self, range: Range<usize>, holds: Holds) -> Option<usize> {
        let bytes = &self.file[range.clone()];
        let start = match holds {
            Holds::CodeObject => range.start,
            Holds::Bundles => range.start + bytes.iter().position(|&byte| byte != 0)?,
            Holds::Data => {
                for (next, search) in self.searched.iter_mut().zip(SEARCHES) {
                    if *next <= range.start {
                        *next = range.start + search(bytes).unwrap_or(bytes.len());
                    }
                }
                self.searched.into_iter().min()?
            }
        };
        (start < range.end).then_some(start)
    }

    fn read(&mut self, bytes: &'a [u8], holds: Holds) -> Result<Embedded<'a>> {
        match holds {
            Holds::CodeObject => Ok(Embedded::CodeObject(bytes)),
            Holds::Data if !Bundle::is_bundle(bytes) => Ok(match elf_length(bytes)? {
                ElfLength::Exactly(length) => Embedded::CodeObject(&bytes[..length]),
                // Checking it will say what is cut off.
                ElfLength::AtLeast(_) => Embedded::CodeObject(bytes),
            }),
            _ => Bundle::parse_counted(bytes, &mut self.unpacked).map(Embedded::Bundle),
        }
    }
}

impl<'a> Iterator for EmbeddedCode<'a> {
    type Item = (usize, Result<Embedded<'a>>);

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let (holds, range) = self.unread.pop_front()?;
            let Some(start) = self.first_in(range.clone(), holds) else { continue };
            let found = self.read(&self.file[start..range.end], holds);
            let size = match &found {
                Ok(Embedded::Bundle(bundle)) => bundle.file_size(),
                Ok(Embedded::CodeObject(bytes)) => bytes.len(),
                // Where it ends is unknown, so the rest of its section cannot be read.
                Err(_) => return Some((start, found)),
            };
            self.unread.push_front((holds, start + size..range.end));
            return Some((start, found));
        }
    }
}

fn find_code_object(data: &[u8]) -> Option<usize> {
    memmem::find_iter(data, CODE_OBJECT_MAGIC).find(|&start| is_for_amdgpu(&data[start..]))
}

fn is_for_amdgpu(file: &[u8]) -> bool {
    const MACHINE: Range<usize> = 18..20;
    file.get(MACHINE) == Some(&elf::EM_AMDGPU.0.to_le_bytes())
}

fn is_host_elf(file: &[u8]) -> bool {
    file.starts_with(b"\x7fELF\x02") && !file.starts_with(CODE_OBJECT_MAGIC) && !is_for_amdgpu(file)
}

fn damaged(error: object::Error) -> Error {
    Error::Damaged(format!("the host file's headers are invalid: {error}"))
}
