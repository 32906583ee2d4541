//! The Linux KFD and amdgpu interfaces, and the structs that AMD GPUs read.

mod driver;
mod linux;

pub use driver::{DeviceFile, Driver, Mapping, TOPOLOGY_ROOT};
pub use linux::Linux;
