//! The card's PCI function, which QEMU reaches over vfio-user.

mod config;

use std::error::Error;
use std::os::fd::AsRawFd;
use std::path::Path;

pub use config::ConfigSpace;
use vfio_bindings::bindings::vfio::{
    VFIO_IRQ_INFO_EVENTFD, VFIO_PCI_NUM_IRQS, VFIO_PCI_NUM_REGIONS, VFIO_REGION_INFO_FLAG_MMAP,
    VFIO_REGION_INFO_FLAG_READ, VFIO_REGION_INFO_FLAG_WRITE, vfio_region_info,
    vfio_region_sparse_mmap_area,
};
pub use vfio_bindings::bindings::vfio::{
    VFIO_PCI_CONFIG_REGION_INDEX as CONFIG_REGION, VFIO_PCI_MSI_IRQ_INDEX as MSI,
};
use vfio_user::{IrqInfo, Server, ServerRegion, SparseArea};

use crate::memory::{Bar, OnBoard};
use crate::slot::Slot;

/// The BAR that a region's index stands for.
pub fn bar(region: u32) -> Option<Bar> {
    Bar::ALL.into_iter().find(|&bar| bar as u32 == region)
}

/// QEMU maps VRAM, and sends a message for each access to anything else.
fn region(index: u32, slot: &Slot, board: &OnBoard) -> ServerRegion {
    let config_bytes = if index == CONFIG_REGION { config::BYTES as u64 } else { 0 };
    let size = bar(index).map_or(config_bytes, |bar| bar.bytes(slot));
    let flags =
        if size == 0 { 0 } else { VFIO_REGION_INFO_FLAG_READ | VFIO_REGION_INFO_FLAG_WRITE };
    let argsz = size_of::<vfio_region_info>() as u32;
    let region_info = vfio_region_info { argsz, flags, index, size, ..Default::default() };
    if bar(index) != Some(Bar::Vram) {
        return ServerRegion { region_info, sparse_areas: vec![], mmap_fd: None };
    }
    ServerRegion {
        region_info: vfio_region_info { flags: flags | VFIO_REGION_INFO_FLAG_MMAP, ..region_info },
        sparse_areas: vec![SparseArea { area: vfio_region_sparse_mmap_area { offset: 0, size } }],
        mmap_fd: Some(board.vram_file.as_raw_fd()),
    }
}

pub fn listen(socket: &Path, slot: &Slot, board: &OnBoard) -> Result<Server, Box<dyn Error>> {
    let interrupt =
        |index| IrqInfo { index, flags: VFIO_IRQ_INFO_EVENTFD, count: (index == MSI).into() };
    let interrupts = (0..VFIO_PCI_NUM_IRQS).map(interrupt).collect();
    let regions = (0..VFIO_PCI_NUM_REGIONS).map(|index| region(index, slot, board)).collect();
    Server::new(socket, true, interrupts, regions)
        .map_err(|error| format!("cannot listen on {socket:?}: {error}").into())
}
