//! The Rust API, on the software GPU.

mod arguments;
mod failures;
mod memory;
mod ordering;
mod rig;
mod scratch;
mod startup;
