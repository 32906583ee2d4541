//! A bug as the interpreter sees it: by addresses, without names or lines.

use crate::Launch;

/// A kind of bug in a kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Bug {
    /// An access outside an allocation, the LDS or the private segment.
    OutOfBounds,
    /// An access to a freed allocation.
    UseAfterFree,
    /// A value that nothing wrote reaches a result, an address or a branch.
    Uninitialized,
    /// Two accesses that nothing orders, of which one is a write.
    Race,
    /// A wave ends without reaching a barrier that another reaches.
    SkippedBarrier,
    /// Two waves meet at different barriers.
    DifferentBarriers,
    /// A register is used while a load of it may be in flight.
    MissingWait,
    /// An instruction follows another too closely.
    Hazard,
    /// An access far from any allocation, which is about to fault.
    Fault,
    /// A wave aborts.
    Trap,
}

/// A bug, with the instructions that make it.
#[derive(Clone, Debug)]
pub struct Sighting {
    /// Its kind.
    pub bug: Bug,
    /// What is wrong.
    pub message: String,
    /// The address and the size of the allocation concerned.
    pub allocation: Option<(u64, u64)>,
    /// One or two. The first is where to look for the mistake.
    pub sides: Vec<Side>,
}

/// What one work-item did.
#[derive(Clone, Debug)]
pub struct Side {
    /// Such as "reads".
    pub action: &'static str,
    /// The address of the kernel's descriptor.
    pub kernel: u64,
    /// The address of the instruction.
    pub pc: u64,
    /// Its text.
    pub instruction: String,
    /// The work-group's id.
    pub group: [u32; 3],
    /// The work-item's id within it.
    pub item: [u32; 3],
}

/// A [`Side`] before it is worked out.
#[derive(Clone, Copy)]
pub(crate) struct Actor<'a> {
    pub action: &'static str,
    pub launch: &'a Launch,
    pub pc: u64,
    pub group: [u32; 3],
    pub wave: u32,
    pub lane: usize,
}

impl Actor<'_> {
    pub(crate) fn side(self, instruction: String) -> Side {
        let Self { action, launch, pc, group, wave, lane } = self;
        let [width, height, _] = launch.size_of_group(group);
        let number = wave * launch.wave_size() + lane as u32;
        let item = [number % width, number / width % height, number / width / height];
        Side { action, kernel: launch.dispatch.descriptor_address, pc, instruction, group, item }
    }
}
