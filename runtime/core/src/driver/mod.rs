//! The process's standing with the kernel driver: descriptors, acquired GPUs, ranges of addresses
//! and clocks. All of it outlives a session.

mod adapter;
mod capacity;
mod connection;
mod enable;
mod file;
mod fork;
pub mod gpu_clock;
mod inherited;
mod interface;
mod low_addresses;
mod pages;
mod region;
mod visible;

pub use adapter::Adapter;
pub(crate) use connection::EVENT_SLOTS;
pub use connection::{Connection, machine_lacks_amd_gpu, read_topology};
pub(crate) use enable::Enabled;
pub use file::DriverFile;
pub use fork::ForkMark;
pub(crate) use fork::ParentOnly;
pub(crate) use gpu_clock::Clock;
pub(crate) use low_addresses::Zone;
pub(crate) use pages::HUGE_PAGE;
pub use pages::page_size;
pub(crate) use region::Region;
pub use visible::VisibleGpus;
