//! Images and samplers. Every image is linear, so its rows are copied like any other memory.

mod descriptor;
mod format;
mod layout;
mod sampler;
mod slots;
mod transfer;

pub use descriptor::{ImageDescriptor, foreign_layout};
pub use format::Format;
pub use layout::{ALIGNMENT, Description, Geometry, Layout, Region};
pub use sampler::{Addressing, Sampler};
pub use slots::{Slot, Slots};
pub use transfer::Image;

/// Why a GPU cannot have an image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unsupported {
    Format(String),
    Size(String),
    Pitch(String),
}
