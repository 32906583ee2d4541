//! The core beneath the Rust API and the C library. It is no promise, and changes freely.
//!
//! `docs/architecture.md` gives the order of its modules and of its locks.

#![allow(missing_docs, reason = "not part of the public interface")]

pub mod builtins;
pub mod clock;
mod code;
pub mod config;
pub mod context;
pub mod copy;
pub mod events;
pub mod explain;
pub mod failure;
pub mod image;
pub mod journal;
pub mod memory;
pub mod process;
pub mod properties;
pub mod queue;
pub mod runaway;
mod runtime;
pub mod signal;
pub mod sync;
pub mod target;
pub mod topology;
pub mod transfers;
pub mod traps;
pub mod visible;

pub use config::Config;
pub use runtime::{Connection, Runtime};
