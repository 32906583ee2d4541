//! What each version of the driver's interface can do. Code asks for the feature, not the version.

use kfd_sys::kfd::GetVersion;

use super::{Device, Gpu, Process};
use crate::{Error, ErrorKind, Result};

const DMABUFS: u32 = 12;
const VIRTUAL_MEMORY: u32 = 15;

pub(super) fn minor_version(kfd: &Device) -> Result<u32> {
    match kfd.ask(GetVersion::default())? {
        GetVersion { major_version: 1, minor_version } => Ok(minor_version),
        GetVersion { major_version, minor_version } => Err(Error::new(
            ErrorKind::NoDriver,
            format!(
                "the driver's interface is {major_version}.{minor_version}, and this runtime needs 1.x"
            ),
        )),
    }
}

impl Process {
    /// Whether the driver knows of xnack at all (P5).
    pub fn has_xnack_modes(&self) -> bool {
        self.interface >= 5
    }

    /// Whether the driver says how much VRAM a process could still have.
    pub(super) fn reports_available_memory(&self) -> bool {
        self.interface >= 9
    }

    /// Whether the driver can make a dmabuf of a buffer (I1).
    pub fn exports_dmabufs(&self) -> bool {
        self.interface >= DMABUFS
    }

    /// Whether the kernel can report the queue errors and traps of some GPU itself (P4).
    pub fn can_report_exceptions(&self) -> bool {
        self.interface >= 13 && self.gpus.iter().any(Gpu::reports_exceptions)
    }

    /// Whether a wait can tell that an event was set while it was away (E6).
    pub fn has_event_ages(&self) -> bool {
        self.interface >= 14
    }

    /// Whether the driver looks after what a render node maps for queues (I3).
    pub fn has_virtual_memory(&self) -> bool {
        self.interface >= VIRTUAL_MEMORY
    }

    /// Whether the driver honours a request for contiguous VRAM. An older one ignores it.
    pub fn has_contiguous_vram(&self) -> bool {
        self.interface >= 16
    }

    /// Whether a wait returns a reset's data. Linux 6.1 does not, and 6.12 does (E9).
    pub fn describes_resets(&self) -> bool {
        self.interface >= 17
    }

    /// Whether a copy queue can name its engine (B3).
    pub fn can_choose_sdma_engine(&self) -> bool {
        self.interface >= 17
    }

    /// Whether the driver may keep a sixteenth of system memory from the GPUs (M14).
    pub(super) fn may_keep_a_sixteenth(&self) -> bool {
        self.interface < 17
    }

    pub fn check_dmabufs(&self) -> Result<()> {
        self.require("sharing memory", DMABUFS)
    }

    pub fn check_virtual_memory(&self) -> Result<()> {
        self.require("virtual memory", VIRTUAL_MEMORY)
    }

    fn require(&self, feature: &str, needed: u32) -> Result<()> {
        match self.interface {
            minor if minor < needed => Err(Error::invalid(format!(
                "the driver's interface is 1.{minor}, and {feature} needs 1.{needed}; Linux 6.12 has it"
            ))),
            _ => Ok(()),
        }
    }
}
