//! Works out why something failed and what the user can do. Nothing here runs on a fast path.

mod host;
pub mod log;
pub mod overrides;
mod size;
pub mod startup;

pub use host::{Host, PciGpu};
pub use size::Size;
pub use startup::Cause;

/// The ELF section by which `hsa doctor` knows this project's C library. It holds the version.
pub const VERSION_SECTION: &str = ".hsa_runtime_version";
