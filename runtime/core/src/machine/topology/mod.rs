//! The driver's description of the machine.

pub mod host;
mod nodes;
mod records;
mod tree;

pub use nodes::{Node, Topology};
pub use records::{Bank, Cache, Link};
pub use tree::Tree;
