//! How `hsa doctor` knows this project's C library.

/// The ELF section that holds its version.
pub const VERSION_SECTION: &str = ".hsa_runtime_version";
