//! Who may do what with a mapping.

use crate::machine::GpuIndex;

/// The GPUs and the CPU can read whatever they can write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Permission {
    #[default]
    None,
    Read,
    Write,
    ReadWrite,
}

impl Permission {
    pub(super) fn allows(self, write: bool) -> bool {
        if write { matches!(self, Self::Write | Self::ReadWrite) } else { self != Self::None }
    }
}

/// Who a [`Permission`] is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Accessor {
    Cpu,
    Gpu(GpuIndex),
}
