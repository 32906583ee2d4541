//! Checks every interleaving of the runtime's sleeping, waking and watching, with loom.
//!
//! The runtime's own source files are compiled here, against loom's primitives and a model of the
//! driver's events. Each scenario also runs without each of the two fences, and must then fail.

#![cfg(test)]

#[allow(unused, reason = "the scenarios use only part of what the runtime's files offer")]
mod raw;
mod scenarios;

use raw::error::{Error, Result};
