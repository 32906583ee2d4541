//! Runs kernels on AMD GPUs, straight on the Linux driver and without ROCm.

mod error;
#[doc(hidden)]
pub mod raw;

pub use error::{Error, ErrorKind, Result};
