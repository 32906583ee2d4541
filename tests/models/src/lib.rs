//! Checks every interleaving of the runtime's sleeping, waking, watching and shutting down, with loom.
//!
//! The runtime's own source files are compiled here, against loom's primitives and a model of the
//! driver's events. Each scenario also runs without each ordering that it needs, and must then fail.

#![cfg(test)]
#![allow(unused, reason = "the scenarios use only part of what the runtime's files offer")]

// The C library's file knows the core by this name.
extern crate self as hsa_core;

mod driver;
mod error;
mod memory;
mod published;
mod scenarios;
mod sequential;
mod signal;
mod sync;
