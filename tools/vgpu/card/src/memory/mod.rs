//! From every kind of address to bytes.
//!
//! A process's address leads through its `page_table`, and one of the kernel's through an aperture
//! or the GART, to a physical address: in VRAM, or on the `bus`.

mod board;
mod bus;
mod page_table;
mod view;

pub use board::{Bar, Doorbells, OnBoard};
pub use bus::{Bus, Extent, Physical};
pub use page_table::{Leaf, PageDirectory};
pub use view::{Apertures, View};

pub const PAGE: u64 = 4096;
