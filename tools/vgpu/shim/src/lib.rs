//! A library for `LD_PRELOAD` that shows the software GPU to unmodified programs.
//!
//! It replaces the libc functions through which programs reach the amdgpu driver. The emulated
//! machine starts at the first use of one of the driver's paths; every other call goes on to libc.
//! The driver's files exist in memory only, so nothing is left behind however the process ends.

mod bypass;
mod findings;
mod hooks;
mod instance;
mod tree;
