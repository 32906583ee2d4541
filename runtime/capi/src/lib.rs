//! `libhsa-runtime64.so.1`: the HSA runtime's C interface, on the core of the `hsa` crate.
//!
//! `exports` converts arguments. The other modules hold the objects that handles stand for.

mod agent;
mod attributes;
mod boundary;
mod code;
mod copies;
mod dead_peers;
mod environment;
mod exports;
mod failures;
mod ffi;
mod handle;
mod images;
mod imports;
mod library;
mod log_stream;
mod notes;
mod patience;
mod pool;
mod prefetches;
mod published;
mod queue;
mod signal;
mod status;
mod timestamps;
mod tools;
mod trace;
mod vmem;

/// Lets `hsa doctor` know this library without loading it. The section is
/// [`hsa_core::report::VERSION_SECTION`].
#[used]
#[unsafe(link_section = ".hsa_runtime_version")]
static VERSION: [u8; env!("CARGO_PKG_VERSION").len()] =
    *env!("CARGO_PKG_VERSION").as_bytes().first_chunk().unwrap();
