//! The traced program's half of `hsa trace`: it records calls, kernels and copies in the journal.

pub mod journal;
mod kernel_names;
mod work;

pub use work::Trace;
