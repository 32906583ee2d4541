//! The Rust API, on the software GPU.

mod arguments;
mod driver_errors;
mod failures;
mod fork;
mod host_calls;
mod memory;
mod ordering;
mod reports;
mod rig;
mod rings;
mod scratch;
mod startup;
mod timing;
