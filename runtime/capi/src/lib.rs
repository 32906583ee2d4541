//! `libhsa-runtime64.so.1`: the HSA runtime's C interface, on `hsa-core`.
//!
//! It has four layers, and a module uses only its own and those below:
//!
//! - `exports` declares every function, and converts its arguments. Only it asks for the running library.
//! - `library` holds one of each subsystem from `hsa_init` to the shutdown. `tools` loads profilers.
//! - The subsystems, such as `queue`, `copies`, `code` and `images`, own the objects that handles
//!   stand for, and are given the core's `Session`. `attributes` answers queries about them.
//! - `status`, `handle`, `ffi` and `boundary` are C's conventions.

mod agent;
mod attributes;
mod boundary;
mod callback_wait;
mod code;
mod copies;
mod environment;
mod exports;
mod failures;
mod ffi;
mod handle;
mod images;
mod imported;
mod library;
mod log_stream;
mod notes;
mod pool;
mod prefetches;
mod published;
mod queue;
mod signal;
mod single_isa_clients;
mod status;
mod tools;
mod trace;
mod vmem;

/// Lets `hsa doctor` know this library without loading it. The section is
/// [`hsa_core::report::VERSION_SECTION`].
#[used]
#[unsafe(link_section = ".hsa_runtime_version")]
static VERSION: [u8; env!("CARGO_PKG_VERSION").len()] =
    *env!("CARGO_PKG_VERSION").as_bytes().first_chunk().unwrap();
