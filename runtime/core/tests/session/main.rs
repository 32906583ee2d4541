//! The core, on the software GPU, in what neither the Rust API nor the C library shows.

mod copies;
mod memory;
mod rig;
mod rings;
mod signals;
