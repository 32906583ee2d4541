//! Compiled kernels, run through the public API on the software GPU and compared with the host.

pub mod bench;
pub mod checker;
mod compiler;
mod gpu;
pub mod matrix;
mod numbers;
pub mod order;
pub mod random;
pub mod suite;
