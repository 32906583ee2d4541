//! Loads code objects into memory, and links their imports.

mod imports;
mod upload;

pub use imports::Imports;
pub use upload::LoadedCode;
