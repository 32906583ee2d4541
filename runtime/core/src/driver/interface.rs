//! What each version of the driver's interface can do. Code asks for the feature, not the version.

use std::fmt;

use kfd_sys::kfd::GetVersion;

use super::file::DriverFile;
use crate::error::{Error, ErrorKind, Result};

const DMABUFS: u32 = 12;
const VIRTUAL_MEMORY: u32 = 15;

/// The minor version of the driver's interface. The major is 1.
#[derive(Clone, Copy, Debug)]
pub struct Interface(pub u32);

impl Interface {
    pub(crate) fn ask(kfd: &DriverFile) -> Result<Self> {
        match kfd.ask(GetVersion::default())? {
            GetVersion { major_version: 1, minor_version } => Ok(Self(minor_version)),
            GetVersion { major_version, minor_version } => Err(Error::new(
                ErrorKind::NoDriver,
                format!(
                    "the driver's interface is {major_version}.{minor_version}, and this runtime needs 1.x"
                ),
            )),
        }
    }

    /// Whether the driver knows of xnack at all (P5).
    pub(crate) fn has_xnack_modes(self) -> bool {
        self.0 >= 5
    }

    /// Whether the driver says how much VRAM a process could still have.
    pub(super) fn reports_available_memory(self) -> bool {
        self.0 >= 9
    }

    /// Whether the driver can make a dmabuf of a buffer (I1).
    pub fn exports_dmabufs(self) -> bool {
        self.0 >= DMABUFS
    }

    /// Whether the kernel can report the queue errors and traps itself (P4).
    pub(crate) fn can_report_exceptions(self) -> bool {
        self.0 >= 13
    }

    /// Whether a wait can tell that an event was set while it was away (E6).
    pub(crate) fn has_event_ages(self) -> bool {
        self.0 >= 14
    }

    /// Whether the driver looks after what a render node maps for queues (I3).
    pub fn has_virtual_memory(self) -> bool {
        self.0 >= VIRTUAL_MEMORY
    }

    /// Whether the driver honours a request for contiguous VRAM. An older one ignores it.
    pub fn has_contiguous_vram(self) -> bool {
        self.0 >= 16
    }

    /// Whether a wait returns a reset's data. Linux 6.1 does not, and 6.12 does (E9).
    pub(crate) fn describes_resets(self) -> bool {
        self.0 >= 17
    }

    /// Whether a copy queue can name its engine (B3).
    pub(crate) fn can_choose_sdma_engine(self) -> bool {
        self.0 >= 17
    }

    /// Whether the driver may keep a sixteenth of system memory from the GPUs (M14).
    pub(super) fn may_keep_a_sixteenth(self) -> bool {
        self.0 < 17
    }

    pub(crate) fn check_dmabufs(self) -> Result<()> {
        self.require("sharing memory", DMABUFS)
    }

    pub(crate) fn check_virtual_memory(self) -> Result<()> {
        self.require("virtual memory", VIRTUAL_MEMORY)
    }

    fn require(self, feature: &str, needed: u32) -> Result<()> {
        match self.0 {
            minor if minor < needed => Err(Error::invalid(format!(
                "the driver's interface is 1.{minor}, and {feature} needs 1.{needed}; Linux 6.12 has it"
            ))),
            _ => Ok(()),
        }
    }

    /// Whether closing a copy of a render node may stop the process's queues (P8). Linux 6.12 does so
    /// and 7.3 does not. The change came with no new version, so this errs towards "may".
    pub(super) fn may_evict_on_close(self) -> bool {
        self.0 <= 18
    }

    /// Whether `SET_MEMORY_POLICY` takes the flag for precise matrices.
    pub(crate) fn has_process_flags(self) -> bool {
        self.0 >= 18
    }
}

impl fmt::Display for Interface {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}
