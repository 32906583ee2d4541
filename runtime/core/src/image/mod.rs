//! Images and samplers. Every image is linear, so its rows are copied like any other memory.

mod descriptor;
mod format;
mod geometry;
mod layout;
mod sampler;
mod slots;
mod transfer;

pub use descriptor::foreign_layout;
pub use format::Format;
pub use geometry::Geometry;
pub use layout::{ALIGNMENT, Description, ImageRegion, Layout, Unsupported};
pub use sampler::{Addressing, Sampler};
pub use slots::{DescriptorSlot, DescriptorSlots};
pub use transfer::Image;
