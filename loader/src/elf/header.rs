//! The file header: what kind of file this is, and how far it extends.

use object::LittleEndian;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};

use super::{LE, records};
use crate::error::{ensure, file_range};
use crate::{Bundle, Error, Result, limits};

const OS_ABI_AMDGPU_HSA: u8 = 64;

type ProgramHeader = ProgramHeader64<LittleEndian>;
type SectionHeader = SectionHeader64<LittleEndian>;

/// The checked header of a linked code object.
pub(crate) struct Header<'a> {
    pub version: u8,
    pub flags: u32,
    pub program_headers: &'a [ProgramHeader],
    /// Where the last thing that the headers describe ends.
    length: usize,
}

impl<'a> Header<'a> {
    pub fn parse(file: &'a [u8]) -> Result<Self> {
        check_magic(file)?;
        let size = size_of::<FileHeader64<LittleEndian>>() as u64;
        let header = &records(&file[file_range(file, "the ELF header", 0, size)?])[0];
        let version = check_identity(header)?;

        let mut length = size as usize;
        let mut claim = |part, offset, size| {
            let range = file_range(file, part, if size == 0 { 0 } else { offset }, size)?;
            length = length.max(range.end);
            Ok::<_, Error>(&file[range])
        };

        let size = table_size::<ProgramHeader>(
            "program",
            header.e_phnum.get(LE),
            header.e_phentsize.get(LE),
        )?;
        let program_headers: &[ProgramHeader] =
            records(claim("the program headers", header.e_phoff.get(LE), size)?);
        let extents = program_headers.iter().map(|p| (p.p_offset.get(LE), p.p_filesz.get(LE)));
        claim("the segments", 0, furthest_end(extents))?;

        // Loading needs no section, but a file that has lost some is not what the compiler wrote.
        let size = table_size::<SectionHeader>(
            "section",
            header.e_shnum.get(LE),
            header.e_shentsize.get(LE),
        )?;
        let sections: &[SectionHeader] =
            records(claim("the section headers", header.e_shoff.get(LE), size)?);
        let stored = sections.iter().filter(|s| s.sh_type.get(LE) != elf::SHT_NOBITS);
        let extents = stored.map(|s| (s.sh_offset.get(LE), s.sh_size.get(LE)));
        claim("the sections", 0, furthest_end(extents))?;

        Ok(Self { version, flags: header.e_flags.get(LE).0, program_headers, length })
    }
}

fn furthest_end(extents: impl Iterator<Item = (u64, u64)>) -> u64 {
    extents.map(|(offset, size)| offset.saturating_add(size)).max().unwrap_or(0)
}

fn table_size<T>(kind: &str, count: u16, entry_size: u16) -> Result<u64> {
    let expected = size_of::<T>();
    ensure!(
        count == 0 || usize::from(entry_size) == expected,
        "its {kind} headers have {entry_size} bytes each, not {expected}"
    );
    Ok(u64::from(count) * expected as u64)
}

fn check_magic(file: &[u8]) -> Result<()> {
    let reason = match &file[file_range(file, "the magic number", 0, 4)?] {
        b"\x7fELF" => return Ok(()),
        b"BC\xc0\xde" | b"\xde\xc0\x17\x0b" => "it is LLVM bitcode, which must be compiled first",
        b"\x03\x02\x23\x07" => "it is SPIR-V, which must be compiled first",
        b"\x10\xff\x10\xad" => "it is an LLVM offload package, which must be linked first",
        b"!<ar" => "it is an archive, which must be linked first",
        _ if Bundle::is_bundle(file) => "it is an offload bundle, which holds code objects",
        _ => "it does not start with the ELF magic number",
    };
    Err(Error::WrongFormat(reason.into()))
}

/// Returns the code object version.
fn check_identity(header: &FileHeader64<LittleEndian>) -> Result<u8> {
    let wrong = |reason: String| Err(Error::WrongFormat(reason));
    let ident = &header.e_ident;
    if ident.data != elf::ELFDATA2LSB {
        return wrong("it is not a little-endian ELF file".into());
    }
    match header.e_machine.get(LE) {
        elf::EM_AMDGPU => {}
        elf::EM_X86_64 => return wrong("it is a host ELF file, for x86-64".into()),
        elf::EM_AARCH64 => return wrong("it is a host ELF file, for AArch64".into()),
        elf::EM_CUDA => return wrong("it is an ELF file for an NVIDIA GPU".into()),
        other => return wrong(format!("it is an ELF file for machine {}, not AMDGPU", other.0)),
    }
    if ident.class != elf::ELFCLASS64 {
        return wrong("it is not a 64-bit ELF file".into());
    }
    if ident.os_abi.0 != OS_ABI_AMDGPU_HSA {
        let abi = ident.os_abi.0;
        return wrong(format!("its OS ABI is {abi}, not HSA; build it for amdgcn-amd-amdhsa"));
    }
    match header.e_type.get(LE) {
        elf::ET_DYN => {}
        elf::ET_REL => {
            return wrong("it is an unlinked object; link it with `ld.lld -shared`".into());
        }
        other => return wrong(format!("its ELF type is {}, not a shared object", other.0)),
    }
    ensure!(
        ident.version == elf::EV_CURRENT && header.e_version.get(LE) == 1,
        "its ELF version is not 1"
    );
    match u32::from(ident.abi_version) + 2 {
        version @ 3..=6 => Ok(version as u8),
        version => Err(Error::Unsupported(format!("it has version {version}; 3 to 6 are loaded"))),
    }
}

/// One step of [`elf_length`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ElfLength {
    /// The file has at least this many bytes. Call again with that many.
    AtLeast(usize),
    /// The file has this many bytes.
    Exactly(usize),
}

/// Works out the length of a code object from its start, for callers that have only a pointer.
///
/// Begin with an empty slice. No step asks for a byte that the headers read so far do not promise.
pub fn elf_length(start: &[u8]) -> Result<ElfLength> {
    match Header::parse(start) {
        Ok(header) => Ok(ElfLength::Exactly(header.length)),
        Err(Error::Truncated { end, .. }) => {
            limits::check("the code object's size", end, limits::OBJECT_SIZE)?;
            Ok(ElfLength::AtLeast(end as usize))
        }
        Err(error) => Err(error),
    }
}
