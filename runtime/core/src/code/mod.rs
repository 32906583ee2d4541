//! Loads code objects into memory, and links their imports.
//!
//! `hsa-loader` has already parsed and checked the file. [`Imports`] finds an address for each symbol
//! that the object lacks. [`LoadedCode`] allocates the object's image, writes it there, and makes the
//! GPU forget any older code at those addresses.

mod imports;
mod upload;

pub use imports::Imports;
pub use upload::LoadedCode;
