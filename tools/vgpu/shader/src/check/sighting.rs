//! A bug as the interpreter sees it: by addresses, without names or lines.

use crate::decode::decode;
use crate::{Launch, print};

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
    /// A wave, or some of its lanes, does not reach a barrier that others reach.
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
    /// Those of the calls that led to it, from the outermost, if they are still known.
    pub calls: Vec<u64>,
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
    /// `fetch` gives the word of code at an address.
    pub(crate) fn side(self, fetch: &mut dyn FnMut(u64) -> Option<u32>) -> Side {
        let Self { action, launch, pc, group, wave, lane } = self;
        let target = launch.dispatch.target;
        let instruction = decode(target, &mut |offset| fetch(pc.wrapping_add(offset.into())));
        let instruction = print::text(&instruction, target, launch.wave_size());
        let [width, height, _] = launch.size_of_group(group);
        let number = wave * launch.wave_size() + lane as u32;
        let item = [number % width, number / width % height, number / width / height];
        let kernel = launch.dispatch.descriptor_address;
        Side { action, kernel, pc, calls: Vec::new(), instruction, group, item }
    }
}
