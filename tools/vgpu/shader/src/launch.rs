//! A dispatch as the command processor describes it, checked against its kernel descriptor.

use crate::bits::{bit, field, join};
use crate::target::{Accumulators, Design, Family, Target};

/// Firmware that preloads arguments skips the code that would load them (A4).
const PRELOAD_PROLOGUE_BYTES: u64 = 256;

/// What the command processor knows about one kernel dispatch.
#[derive(Clone, Debug)]
pub struct Dispatch {
    /// The chip.
    pub target: Target,
    /// Whether its registers have error correction, so that a 16-bit load writes a whole one.
    pub has_sram_ecc: bool,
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
    /// `scratch_backing_memory_location`. On gfx8 it is an offset from the process's scratch base (S6).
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
    /// Whether it is told that a debugger is attached.
    pub is_debugged: bool,
    /// Whether the kernel has no first-level handler. The hardware then gives it only the PC.
    pub is_direct: bool,
}

/// Why the hardware would not start a dispatch.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LaunchError {
    /// A work-group has no work-items, or more than 1024.
    #[error("a work-group of {0:?} work-items is empty or larger than 1024")]
    GroupSize([u32; 3]),
    /// More LDS than the chip has.
    #[error("{0} bytes of LDS are more than a work-group can have")]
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
        if dispatch.lds_bytes > dispatch.target.design().lds_bytes {
            return Err(LaunchError::LdsSize(dispatch.lds_bytes));
        }
        let launch = Self { dispatch };
        if !launch.preloaded_words().is_empty() && !launch.design().preloads_arguments {
            return Err(LaunchError::Descriptor(
                "asks for preloaded arguments, which this chip does not have",
            ));
        }
        if launch.first_preloaded_sgpr() + launch.preloaded_words().len() > launch.user_sgpr_count()
        {
            return Err(LaunchError::Descriptor(
                "enables more user SGPRs than its USER_SGPR_COUNT",
            ));
        }
        if launch.family().is_gcn() && launch.asks_for_wave32() {
            return Err(LaunchError::Descriptor(
                "asks for waves of 32 lanes, which this chip does not have",
            ));
        }
        if launch.vgprs() > launch.allocated_vgprs() {
            return Err(LaunchError::Descriptor("has an ACCUM_OFFSET beyond its vector registers"));
        }
        launch.check_registers()?;
        Ok(launch)
    }

    /// A work-group's waves share the SIMDs of one compute unit, or of two in work-group processor mode.
    fn check_registers(&self) -> Result<(), LaunchError> {
        let design = self.design();
        let simds = if self.family().is_gcn() || self.spans_two_units() { 4 } else { 2 };
        let per_register = 64 / self.wave_size();
        let (waves, vgprs) = (self.waves_per_group(), self.allocated_vgprs());
        let allocated = vgprs.next_multiple_of(design.vgpr_granule * per_register);
        if self.vgprs() > 256
            || waves.div_ceil(simds) * allocated > design.vgprs_per_simd * per_register
        {
            return Err(LaunchError::Registers { waves, vgprs });
        }
        Ok(())
    }

    /// The dispatch.
    pub fn dispatch(&self) -> &Dispatch {
        &self.dispatch
    }

    /// The address of the kernel's first instruction.
    pub fn entry(&self) -> u64 {
        let skipped = if self.preloaded_words().is_empty() { 0 } else { PRELOAD_PROLOGUE_BYTES };
        let offset = join(self.word(16), self.word(20)).wrapping_add(skipped);
        self.dispatch.descriptor_address.wrapping_add(offset)
    }

    /// The lanes in a wave: 32 or 64.
    pub fn wave_size(&self) -> u32 {
        if self.asks_for_wave32() { 32 } else { 64 }
    }

    /// The waves in a full work-group, which is also the number of scratch slots that it takes.
    pub fn waves_per_group(&self) -> u32 {
        self.dispatch.group.iter().product::<u32>().div_ceil(self.wave_size())
    }

    /// The number of work-groups in each dimension, partial ones included.
    pub fn group_count(&self) -> [u32; 3] {
        [0, 1, 2].map(|axis| self.dispatch.grid[axis].div_ceil(self.dispatch.group[axis]))
    }

    /// Less than the dispatch's group size at the grid's far edges.
    pub(crate) fn size_of_group(&self, id: [u32; 3]) -> [u32; 3] {
        let Dispatch { grid, group, .. } = &self.dispatch;
        [0, 1, 2].map(|axis| {
            grid[axis].saturating_sub(id[axis].saturating_mul(group[axis])).min(group[axis])
        })
    }

    pub(crate) fn design(&self) -> &'static Design {
        self.dispatch.target.design()
    }

    pub(crate) fn family(&self) -> Family {
        self.dispatch.target.family()
    }

    pub(crate) fn rsrc1(&self) -> u32 {
        self.word(48)
    }

    pub(crate) fn rsrc2(&self) -> u32 {
        self.word(52)
    }

    /// Whether the kernel is in work-group processor mode.
    pub(crate) fn spans_two_units(&self) -> bool {
        bit(self.rsrc1(), 29)
    }

    fn asks_for_wave32(&self) -> bool {
        bit(self.word(56), 10)
    }

    /// The registers that a wave takes from its SIMD's vector file.
    fn allocated_vgprs(&self) -> u32 {
        let in_eights =
            self.asks_for_wave32() || self.design().accumulators == Accumulators::Unified;
        (field(self.rsrc1(), 0, 6) + 1) * if in_eights { 8 } else { 4 }
    }

    /// The vector registers that a wave can name. In a unified file, `ACCUM_OFFSET` says where they end.
    pub(crate) fn vgprs(&self) -> u32 {
        match self.design().accumulators {
            Accumulators::Unified => (field(self.word(44), 0, 6) + 1) * 4,
            _ => self.allocated_vgprs(),
        }
    }

    pub(crate) fn accumulators(&self) -> u32 {
        match self.design().accumulators {
            Accumulators::None => 0,
            Accumulators::Separate => self.vgprs(),
            Accumulators::Unified => (self.allocated_vgprs() - self.vgprs()).min(256),
        }
    }

    /// GCN allocates scalar registers in sixteens. Later waves get them all.
    pub(crate) fn sgprs(&self) -> u32 {
        if self.family().is_gcn() { (field(self.rsrc1(), 7, 3) + 1) * 16 } else { 128 }
    }

    pub(crate) fn user_sgpr_count(&self) -> usize {
        field(self.rsrc2(), 1, 5) as usize
    }

    /// The registers that each kind of user SGPR takes, in their order: zero unless it is enabled.
    pub(crate) fn user_sgpr_sizes(&self) -> [usize; 7] {
        const SIZES: [usize; 7] = [4, 2, 2, 2, 2, 2, 1];
        std::array::from_fn(|kind| if bit(self.word(56), kind as u32) { SIZES[kind] } else { 0 })
    }

    /// The words of the kernel's arguments that follow the other user SGPRs.
    pub(crate) fn preloaded_words(&self) -> std::ops::Range<u32> {
        let first = field(self.word(56), 23, 9);
        first..first + field(self.word(56), 16, 7)
    }

    pub(crate) fn first_preloaded_sgpr(&self) -> usize {
        self.user_sgpr_sizes().iter().sum()
    }

    /// What flat scratch offsets count from: on gfx8 the process's scratch base, and otherwise zero (S6).
    pub(crate) fn scratch_origin(&self) -> u64 {
        let Scratch { descriptor: [low, high, ..], backing_address, .. } = self.dispatch.scratch;
        match self.family() {
            Family::Gfx8 => join(low, field(high, 0, 16)).wrapping_sub(backing_address),
            _ => 0,
        }
    }

    pub(crate) fn has_private_segment(&self) -> bool {
        bit(self.rsrc2(), 0)
    }

    /// The bytes of scratch that the packet asks for each wave (S3).
    pub(crate) fn scratch_needed(&self) -> u64 {
        let lane_bytes = u64::from(self.dispatch.private_bytes).next_multiple_of(4);
        (lane_bytes * u64::from(self.wave_size())).next_multiple_of(self.family().scratch_unit())
    }

    /// The queue's scratch descriptor. From gfx10 on, the command processor adds the wave size as its index stride.
    pub(crate) fn scratch_descriptor(&self) -> [u32; 4] {
        let mut descriptor = self.dispatch.scratch.descriptor;
        if self.family() >= Family::Gfx10 {
            descriptor[3] = descriptor[3] & !(3 << 21) | (self.wave_size() / 8).ilog2() << 21;
        }
        descriptor
    }

    /// The descriptor's little-endian word at byte `offset`.
    fn word(&self, offset: usize) -> u32 {
        u32::from_le_bytes(self.dispatch.descriptor.as_chunks().0[offset / 4])
    }
}
