//! The kinds of memory.

use kfd_sys::kfd::AllocFlags;

use crate::driver::Zone;
use crate::machine::{Coherence, GpuIndex};

/// Whose memory it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    /// System memory, which the CPU and every GPU reach.
    Host,
    /// The VRAM of one GPU. The CPU reaches it only through a large BAR.
    Gpu(GpuIndex),
}

/// A kind of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pool {
    pub location: Location,
    pub usage: Usage,
}

/// What a buffer is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub coherence: Coherence,
    /// Whether the GPU fetches instructions or packets from it (M2).
    pub executable: bool,
    /// Whether VRAM must be one physical range, for a device that cannot gather.
    pub contiguous: bool,
    /// The NUMA node that host memory should come from, on a machine that has several.
    pub numa_node: Option<u32>,
}

impl Usage {
    /// Data that both sides change at any time.
    pub const CONTROL: Self = Self::data(Coherence::Uncached);
    /// Rings and command buffers.
    pub const COMMANDS: Self = Self::code(Coherence::Uncached);

    pub const fn data(coherence: Coherence) -> Self {
        Self { coherence, executable: false, contiguous: false, numa_node: None }
    }

    pub const fn code(coherence: Coherence) -> Self {
        Self { executable: true, ..Self::data(coherence) }
    }

    /// Where its addresses belong (V4).
    pub(crate) fn zone(self) -> Zone {
        if self.coherence == Coherence::Coarse { Zone::Cached } else { Zone::Coherent }
    }

    /// The flags for VRAM, which the CPU can map if it is `public`.
    pub(super) fn vram_flags(self, public: bool) -> AllocFlags {
        let visibility = if public { AllocFlags::PUBLIC } else { AllocFlags::empty() };
        AllocFlags::VRAM | AllocFlags::NO_SUBSTITUTE | visibility | self.flags()
    }

    pub(super) fn flags(self) -> AllocFlags {
        let coherence = match self.coherence {
            Coherence::Coarse => AllocFlags::empty(),
            Coherence::Fine => AllocFlags::COHERENT,
            Coherence::ExtendedFine => AllocFlags::COHERENT | AllocFlags::EXT_COHERENT,
            Coherence::Uncached => AllocFlags::COHERENT | AllocFlags::UNCACHED,
        };
        let executable = if self.executable { AllocFlags::EXECUTABLE } else { AllocFlags::empty() };
        let contiguous = if self.contiguous { AllocFlags::CONTIGUOUS } else { AllocFlags::empty() };
        AllocFlags::WRITABLE | coherence | executable | contiguous
    }
}
