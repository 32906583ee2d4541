//! Works out why something failed and what the user can do. Nothing here runs on a fast path.

pub mod overrides;
mod size;

pub use size::Size;
