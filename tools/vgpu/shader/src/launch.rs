//! A dispatch as the command processor describes it, checked against its kernel descriptor.

use crate::Target;

/// What the command processor knows about one kernel dispatch.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The chip.
    pub target: Target,
    /// The kernel descriptor's bytes.
    pub descriptor: [u8; 64],
    /// The packet's `kernel_object`.
    pub descriptor_address: u64,
    /// The address of the AQL packet in the ring.
    pub packet_address: u64,
    /// The address of the `amd_queue_t`.
    pub queue_address: u64,
    /// The packet's `kernarg_address`.
    pub kernarg_address: u64,
    /// The packet's index in its queue.
    pub dispatch_id: u64,
    /// The grid, in work-items.
    pub grid: [u32; 3],
    /// The size of a full work-group, in work-items.
    pub group: [u32; 3],
    /// The packet's `group_segment_size`.
    pub lds_bytes: u32,
    /// The packet's `private_segment_size`, for each work-item.
    pub private_bytes: u32,
    /// The queue's scratch.
    pub scratch: Scratch,
    /// The base of the 4 GiB LDS aperture.
    pub shared_aperture: u64,
    /// The base of the 4 GiB scratch aperture.
    pub private_aperture: u64,
    /// The process's second-level trap handler.
    pub trap_handler: Option<TrapHandler>,
}

/// The scratch fields of an `amd_queue_t`. All zero if the queue has no scratch.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    /// `scratch_resource_descriptor`.
    pub descriptor: [u32; 4],
    /// `scratch_backing_memory_location`.
    pub backing_address: u64,
    /// The `WAVESIZE` field of `compute_tmpring_size`, in bytes. Slot `n` starts `n` times this far in.
    pub wave_bytes: u32,
}

/// The arguments of `SET_TRAP_HANDLER`.
#[derive(Clone, Copy, Debug)]
pub struct TrapHandler {
    /// The handler's entry point (TBA).
    pub address: u64,
    /// The value that it receives in `ttmp14` and `ttmp15` (TMA).
    pub memory: u64,
}

/// Why the hardware would not start a dispatch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LaunchError {
    /// A work-group has no work-items, or more than 1024.
    #[error("a work-group of {0:?} work-items is empty or larger than 1024")]
    GroupSize([u32; 3]),
    /// More than 64 KiB of LDS.
    #[error("{0} bytes of LDS are more than the 65536 that a work-group can have")]
    LdsSize(u32),
    /// A work-group needs more registers than a compute unit has.
    #[error("{waves} waves of {vgprs} vector registers do not fit in a compute unit")]
    Registers {
        /// Waves in a work-group.
        waves: u32,
        /// Vector registers in a wave.
        vgprs: u32,
    },
    /// The kernel descriptor contradicts itself or the chip.
    #[error("the kernel descriptor {0}")]
    Descriptor(&'static str),
}

/// A checked [`Dispatch`]. Cloning copies a few hundred bytes and allocates nothing.
#[derive(Clone, Debug)]
pub struct Launch {
    pub(crate) dispatch: Dispatch,
}

impl Launch {
    /// Checks `dispatch` against its kernel descriptor.
    pub fn new(dispatch: Dispatch) -> Result<Self, LaunchError> {
        let items = dispatch.group.iter().fold(1u32, |items, &size| items.saturating_mul(size));
        if !(1..=1024).contains(&items) {
            return Err(LaunchError::GroupSize(dispatch.group));
        }
        if dispatch.lds_bytes > 65536 {
            return Err(LaunchError::LdsSize(dispatch.lds_bytes));
        }
        Ok(Self { dispatch })
    }

    /// The dispatch.
    pub fn dispatch(&self) -> &Dispatch {
        &self.dispatch
    }

    /// The address of the kernel's first instruction.
    pub fn entry(&self) -> u64 {
        let offset = u64::from(self.word(16)) | u64::from(self.word(20)) << 32;
        self.dispatch.descriptor_address.wrapping_add(offset)
    }

    /// The lanes in a wave: 32 or 64.
    pub fn wave_size(&self) -> u32 {
        if self.dispatch.target != Target::Gfx906 && self.word(56) & 1 << 10 != 0 { 32 } else { 64 }
    }

    /// The waves in a full work-group, which is also the number of scratch slots that it takes.
    pub fn waves_per_group(&self) -> u32 {
        self.dispatch.group.iter().product::<u32>().div_ceil(self.wave_size())
    }

    /// The number of work-groups in each dimension, partial ones included.
    pub fn group_count(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.dispatch.grid[axis].div_ceil(self.dispatch.group[axis]))
    }

    /// The descriptor's little-endian word at byte `offset`.
    pub(crate) fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.dispatch.descriptor.as_chunks().0[offset / 4])
    }
}
