//! The pages behind buffers, and the page tables that show them to the GPUs.

mod backing;
pub(crate) mod cpu_mappings;
mod page_table;
mod relocation;

pub(crate) use backing::{Arena, Backing};
pub(crate) use page_table::{Entry, Gpu, Pages, RangeTable, Space};
