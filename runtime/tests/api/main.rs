//! The Rust API, on the software GPU.

mod arguments;
mod chips;
mod commands;
mod driver_errors;
mod failures;
mod fork;
mod globals;
mod hidden;
mod host_calls;
mod intercepted;
mod linking;
mod memory;
mod ordering;
mod output;
mod peers;
mod reports;
mod rig;
mod scratch;
mod sharing;
mod startup;
mod timing;
