//! The core, on the software GPU, in what neither the Rust API nor the C library shows.

mod asynchronous;
mod copies;
mod gangs;
#[path = "../../../tests/api/intercepted.rs"]
mod intercepted;
mod memory;
mod rig;
mod rings;
mod signals;
mod threads;
mod topology;
