//! The open kernel driver. Nearly all of this outlives a session.
//!
//! - [`Connection`] holds `/dev/kfd`, and an [`Adapter`] for each GPU that it has acquired.
//! - [`DriverFile`] makes the ioctls, and `Interface` says which ones this kernel has.
//! - `private_table` keeps the render nodes from child processes.
//! - `libdrm` lets another library of the process use the driver too.
//! - `Region` reserves addresses, which buffers are then mapped at.
//! - [`ForkMark`] tells a forked child from its parent, and `inherited` gives the child host memory.
//! - [`VisibleGpus`] is one session's choice among the adapters.

mod adapter;
mod capacity;
mod connection;
mod enable;
mod file;
mod fork;
pub mod gpu_clock;
mod inherited;
mod interface;
pub(crate) mod libdrm;
mod low_addresses;
mod pages;
mod private_table;
mod region;
mod visible;

pub use adapter::Adapter;
pub(crate) use connection::EVENT_SLOTS;
pub use connection::{Connection, machine_lacks_amd_gpu, read_topology};
pub(crate) use enable::Enabled;
pub use file::DriverFile;
pub use fork::{ForkMark, ParentOnly};

pub(crate) use gpu_clock::Clock;
pub use libdrm::look_for_libdrm;
pub(crate) use low_addresses::Zone;
pub(crate) use pages::HUGE_PAGE;
pub use pages::page_size;
pub(crate) use private_table::TableInUse;
pub use region::Region;
pub use visible::VisibleGpus;
