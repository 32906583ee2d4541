//! What is known of chips and of the machine without opening a device: the chip table, packet
//! encoders, the topology and the configuration.
//!
//! - [`Chip`] is a row of the table of chips, and its family holds the rules that chips share.
//! - `aql`, `sdma` and `pm4` encode packets. `scratch` and `save_area` work out sizes.
//! - [`topology`] reads the driver's description of the machine.
//! - [`config`] reads the environment, and [`overrides`] judges showing one chip as another.

pub(crate) mod abort;
mod aql;
mod chips;
mod coherence;
pub mod config;
mod counts;
mod families;
mod gpu_index;
mod occupancy;
pub mod overrides;
mod pci_ids;
pub(crate) mod pm4;
mod properties;
mod save_area;
mod scratch;
mod sdma;
mod texture_unit;
pub mod topology;

pub(crate) use aql::BARRIER_DEPENDENCIES;
pub use aql::{Header, Packet, Scope};
pub use chips::Chip;
pub use coherence::Coherence;
pub(crate) use counts::Counts;
pub(crate) use families::{DOORBELLS, HostCaching};
pub use gpu_index::GpuIndex;
pub use occupancy::{Demand, Limit, Occupancy, occupancy};
pub use overrides::{Safety, VARIABLE};
pub use properties::{
    AMD_EXTENSION_VERSION, CPU_POOLS, Caches, FBARRIERS, HSA_VERSION, MOST_QUEUES, WORKGROUP_SIZE,
    grid_limits,
};
pub use save_area::SaveArea;
pub(crate) use scratch::{Scratch, Waves};
pub(crate) use sdma::Commands;
pub use texture_unit::Generation;
