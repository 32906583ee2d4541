//! Reads AMD GPU code objects (v3 to v6) and the offload bundles that hold them.
//!
//! Bytes go in; a checked description and a relocated image come out. The crate needs no GPU,
//! and no input makes it panic.
//!
//! ```
//! use hsa_loader::{CodeObject, TargetId};
//!
//! let file = std::fs::read("tests/objects/sample-v5.hsaco")?;
//! let gpu: TargetId = "gfx1100".parse()?;
//! let object = CodeObject::for_gpu(&file, gpu)?;
//!
//! let load_address = 0x7f00_0000_0000;
//! let mut image = vec![0; object.image_size() as usize];
//! object.write_image(&mut image, load_address, |_external| None)?;
//!
//! let kernel = object.kernel("scale").expect("the file has this kernel");
//! let kernel_object = load_address + kernel.offset;
//! let arguments = object.kernel_metadata("scale")?.arguments;
//! # assert_eq!(kernel_object % 64, 0);
//! # assert_eq!(arguments[0].size, 8);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`CodeObject`] is one GPU's ELF file, [`Bundle`] holds one for each of several targets, and
//! [`EmbeddedCode`] finds both in a host program. Hidden items serve this project's other crates,
//! and may change in any release.

#![forbid(unsafe_code)]
#![warn(missing_debug_implementations)]

mod bundle;
mod code_object;
mod descriptor;
mod elf;
mod embedded;
mod error;
mod image_symbols;
pub mod limits;
mod metadata;
mod target;

pub use bundle::{Bundle, BundleEntry};
pub use code_object::CodeObject;
pub use descriptor::{Kernel, KernelDescriptor};
#[doc(hidden)]
pub use elf::{ElfLength, elf_length};
pub use elf::{Segment, Symbol, SymbolKind};
pub use embedded::{Embedded, EmbeddedCode};
pub use error::{Error, Result};
#[doc(hidden)]
pub use image_symbols::ImageSymbols;
pub use metadata::{
    Access, AddressSpace, Argument, KernelKind, KernelMetadata, Metadata, ValueKind,
};
pub use target::{Feature, Mismatch, Processor, TargetId};
