//! The ELF container. Everything is found through the program headers, so stripped files load.
//!
//! The types here hold ranges of the file that were checked when they were parsed. Their methods
//! must be given the same file again.

mod dynamic;
mod hash;
mod header;
mod relocations;
mod segments;
mod symbols;

pub(crate) use dynamic::Dynamic;
pub(crate) use header::Header;
pub use header::{ElfLength, elf_length};
pub(crate) use relocations::Relocations;
pub(crate) use segments::Layout;
pub use segments::Segment;
pub(crate) use symbols::SymbolTable;
pub use symbols::{Symbol, SymbolKind};

use object::LittleEndian;
use object::pod::{Pod, slice_from_bytes};

const LE: LittleEndian = LittleEndian;

/// As many whole records as `bytes` holds.
#[inline]
fn records<T: Pod>(bytes: &[u8]) -> &[T] {
    slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
}
