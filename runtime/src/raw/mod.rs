//! The core beneath the Rust API and the C library. It is no promise, and changes freely.
//!
//! Each module uses only those listed before it: `target`, `topology`, `process`, `memory`,
//! `signal`, `events`, `builtins`, `traps`, `context`, `queue`, `copy`, `code`, `runtime`.

#![allow(missing_docs, reason = "not part of the public interface")]

pub mod builtins;
mod code;
mod config;
pub mod context;
pub mod copy;
pub mod events;
pub mod failure;
pub mod memory;
pub mod process;
pub mod queue;
mod runtime;
pub mod signal;
pub mod sync;
pub mod target;
pub mod topology;
pub mod traps;

pub use config::Config;
pub use runtime::{Connection, Runtime};
