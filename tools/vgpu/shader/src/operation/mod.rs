//! What each instruction computes, whatever its encoding or family.
//!
//! Operations are looked up by the names that the opcode tables give them.

mod compare;
mod convert;
mod division;
mod dot;
mod float8;
mod floating;
mod integer;
pub(crate) mod lanes;
pub(crate) mod memory;
pub(crate) mod narrow;
pub(crate) mod packed;
pub(crate) mod scalar;
pub(crate) mod texel;
pub(crate) mod vector;
