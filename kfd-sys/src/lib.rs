//! The Linux KFD and amdgpu interfaces, and the structs that AMD GPUs read.
//!
//! This crate holds layouts and the [`Driver`] boundary, and no policy. Ids such as Q2 name rules
//! of the project's hardware contract.

pub mod amd;
pub mod aql;
mod driver;
pub mod drm;
mod ioctl;
pub mod kfd;
mod linux;
mod mirror;
pub mod sysfs;

pub use driver::{DeviceFile, Driver, Mapping, TOPOLOGY_ROOT};
pub use ioctl::Ioctl;
pub use linux::Linux;

/// Every size, offset and constant of this crate, as a C expression for the real headers to check.
#[doc(hidden)]
pub fn header_facts() -> impl Iterator<Item = &'static mirror::Fact> {
    use kfd::{events, memory, process, queues};
    [
        [amd::SHARED_STRUCTS, amd::CONSTANTS],
        [aql::STRUCTS, aql::CONSTANTS],
        [drm::STRUCTS, drm::CONSTANTS],
        [events::STRUCTS, events::CONSTANTS],
        [memory::STRUCTS, memory::CONSTANTS],
        [process::STRUCTS, process::CONSTANTS],
        [queues::STRUCTS, queues::CONSTANTS],
        [kfd::IOCTLS, drm::IOCTLS],
        [sysfs::CONSTANTS, &[]],
    ]
    .into_iter()
    .flatten()
    .flatten()
}
