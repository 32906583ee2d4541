//! The built library, on the software GPU. These are the cases that ROCr does not survive, or that
//! need no header; `tests/conformance` compares the rest with ROCr.

#[macro_use]
mod client;

mod chips;
mod copies;
mod driver_calls;
mod failures;
mod file;
mod handles;
#[cfg(target_arch = "x86_64")]
mod instructions;
mod interception;
mod life_cycle;
mod loading;
mod memory;
mod memory_costs;
mod newest;
mod profiling;
mod rust_api;
mod scratch;
mod threads;
mod tools;
mod traces;
mod unwinding;
mod variables;
