//! The Rust API, on the software GPU.

mod arguments;
mod driver_errors;
mod failures;
mod fork;
mod memory;
mod ordering;
mod reports;
mod rig;
mod rings;
mod scratch;
mod startup;
