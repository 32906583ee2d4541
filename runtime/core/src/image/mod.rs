//! Images and samplers, as HSA's image extension has them.
//!
//! A [`Description`] is what a client asks for: a [`Geometry`], a [`Format`] and sizes. A [`Layout`]
//! adds the pitches that a GPU needs, and encodes the descriptor that kernels read from a
//! [`DescriptorSlot`]. An [`Image`] is a layout at an address. Every image is linear, so its rows are
//! copied like any other memory. [`Mipmaps`] gives a layout for each level of an image that has several.

mod descriptor;
mod format;
mod geometry;
mod layout;
mod mipmaps;
mod sampler;
mod slots;
mod transfer;

pub use descriptor::foreign_layout;
pub use format::Format;
pub use geometry::Geometry;
pub use layout::{ALIGNMENT, Description, ImageRegion, Layout, Unsupported};
pub use mipmaps::Mipmaps;
pub use sampler::{Addressing, LevelFilter, Sampler};
pub use slots::{DescriptorSlot, DescriptorSlots};
pub use transfer::Image;
