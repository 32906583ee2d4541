//! Finds the GPU code in a file that the user names, or says what the file is instead.

use anyhow::{Error, Result, anyhow, ensure};
use hsa_loader::{CodeObject, EmbeddedCode};
use object::read::elf::ElfFile64;
use object::{Endianness, Object};

/// The formats that the loader does not name, by how they start.
const OTHER_FORMATS: [(&[u8], &str); 4] = [
    (b"\x50\xed\x55\xba", "a CUDA fat binary, which is for NVIDIA's GPUs"),
    (b"\x93NUMPY", "a NumPy array"),
    (b"#!", "a script; name the program or the library that it uses"),
    (b"!<thin>\n", "a thin archive, which only lists other files"),
];
/// The extensions of formats that may have GPU code inside.
const PACKED: [&str; 9] = ["7z", "bz2", "gz", "lz4", "rpm", "tar", "xz", "zip", "zst"];

pub fn find(file: &[u8]) -> Result<EmbeddedCode<'_>> {
    ensure!(!file.is_empty(), "it is empty");
    EmbeddedCode::find(file).map_err(|error| match format_of(file) {
        Some(format) => anyhow!("not a loadable GPU code object: it is {format}"),
        None => error.into(),
    })
}

fn format_of(file: &[u8]) -> Option<String> {
    if let Some((_, format)) = OTHER_FORMATS.iter().find(|(start, _)| file.starts_with(start)) {
        return Some((*format).to_owned());
    }
    if [&b"\x7fELF"[..], b"!<arch>", b"BC\xc0\xde"].iter().any(|it| file.starts_with(it)) {
        return None;
    }
    let is_text = |byte: &u8| !byte.is_ascii_control() || byte.is_ascii_whitespace();
    Some(match infer::get(file) {
        Some(kind) if PACKED.contains(&kind.extension()) => {
            format!("a {} file; unpack it first", kind.extension())
        }
        _ if file.iter().take(4096).all(is_text) => {
            "text; source code must be compiled first".to_owned()
        }
        kind => format!("a file of the type {}", kind?.mime_type()),
    })
}

/// Whether it is SPIR-V or LLVM bitcode, which a bundle may hold in the place of a code object.
pub fn is_uncompiled(entry: &[u8]) -> bool {
    [b"\x03\x02\x23\x07", b"BC\xc0\xde"].iter().any(|magic| entry.starts_with(*magic))
}

/// Whether it is the kernels and trap handler that every Rust program on this runtime carries.
pub fn is_the_runtimes_own(object: &CodeObject<'_>, offset: usize) -> bool {
    // At the start of a file, it is what the user has asked about.
    offset != 0
        && ["trap_handler", "trap_table_address"].iter().all(|it| object.symbol(it).is_some())
}

/// Why a host file in which nothing was found has nothing.
pub fn absence(file: &[u8]) -> Error {
    let elf = ElfFile64::<Endianness>::parse(file);
    let has = |section| elf.as_ref().is_ok_and(|elf| elf.section_by_name(section).is_some());
    let reason = match () {
        () if has(".nv_fatbin") => ", but CUDA code for NVIDIA's",
        () if has(".llvm.offloading") => {
            "; its GPU code is yet to be linked, or is for another GPU"
        }
        () => "",
    };
    anyhow!("it holds no linked code for an AMD GPU{reason}")
}
