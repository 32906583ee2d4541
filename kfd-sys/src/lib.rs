//! The Linux KFD and amdgpu interfaces, and the structs that AMD GPUs read.
//!
//! [`Driver`] is the boundary between a runtime and the kernel. [`Linux`] is the real one, and
//! `hsa-vgpu` has an emulated one. Ids such as Q2 name rules of the project's hardware contract.
//!
//! The layouts follow the kernel's and AMD's headers, which put new fields in old padding. So they
//! are hidden, serve only this project's crates, and may change in any release.

#[doc(hidden)]
pub mod amd;
#[doc(hidden)]
pub mod aql;
mod driver;
#[doc(hidden)]
pub mod drm;
mod ioctl;
#[doc(hidden)]
pub mod kfd;
mod linux;
mod mirror;
mod notice;
#[doc(hidden)]
pub mod sysfs;
#[doc(hidden)]
pub mod thread;

pub use driver::{DeviceFile, Driver, Mapping, TOPOLOGY_ROOT};
#[doc(hidden)]
pub use ioctl::Ioctl;
pub use linux::Linux;
pub use notice::Notice;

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
        [sysfs::CONSTANTS, sysfs::FLAGS],
        [amd::FLAGS, drm::FLAGS],
        [memory::FLAGS, process::FLAGS],
    ]
    .into_iter()
    .flatten()
    .flatten()
}
