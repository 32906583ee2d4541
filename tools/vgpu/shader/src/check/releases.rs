//! How far a wave has handed its plain accesses on to others.
//!
//! An access is known only by its epoch and its instruction. So each step of handing on keeps the furthest
//! instruction, as a [distance](super::ordering::Touch::distance), that had made an access by then, and vouches for
//! all that lie before it. In a loop that is too much, which hides some races, and invents none.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};

/// What one wave has done since its last barrier.
#[derive(Default)]
pub(crate) struct Progress {
    /// Among its accesses to LDS and global memory.
    pub accessed: Option<i32>,
    /// Among its plain stores to global memory, and among those that it has waited for.
    pub stored: Option<i32>,
    pub completed: Option<i32>,
    /// The epoch of its last signal, and what it had accessed by then. This outlasts the barrier that it waits at.
    signalled: (u32, Option<i32>),
}

impl Progress {
    pub(crate) fn pass_barrier(&mut self) {
        *self = Self { signalled: self.signalled, ..Self::default() };
    }

    /// The wave makes an atomic, which its group's other waves may be waiting for.
    pub(crate) fn signal(&mut self, epoch: u32) {
        self.signalled = (epoch, self.accessed);
    }

    pub(crate) fn has_signalled(&self, epoch: u32, distance: i32) -> bool {
        self.signalled >= (epoch, Some(distance))
    }
}

/// Which of a group's stores other groups may use, because a write that could be a flag has followed them.
///
/// The flag itself orders these accesses between the host's threads.
pub(crate) struct Releases {
    /// Whether it has written back or invalidated a cache for the whole GPU, as a fence does.
    has_fence: AtomicBool,
    /// All stores of earlier epochs are released.
    epoch: AtomicU32,
    /// For each wave, an epoch counted from 1, and the distance up to which its stores in that one are.
    waves: Box<[AtomicU64]>,
}

fn rank(epoch: u32, distance: i32) -> u64 {
    u64::from(epoch + 1) << 32 | u64::from(distance.abs_diff(i32::MIN))
}

impl Releases {
    pub(crate) fn new(waves: usize) -> Self {
        let waves = (0..waves).map(|_| AtomicU64::new(0)).collect();
        Self { has_fence: false.into(), epoch: 0.into(), waves }
    }

    pub(crate) fn note_fence(&self) {
        self.has_fence.store(true, Relaxed);
    }

    pub(crate) fn has_fence(&self) -> bool {
        self.has_fence.load(Relaxed)
    }

    /// Before gfx12, most chips make an atomic store like any other, so every write counts as a flag.
    pub(crate) fn note_write(&self, wave: u32, epoch: u32, progress: &Progress) {
        self.epoch.store(self.epoch.load(Relaxed).max(epoch), Relaxed);
        if let Some(distance) = progress.completed {
            self.waves[wave as usize].store(rank(epoch, distance), Relaxed);
        }
    }

    pub(crate) fn covers(&self, wave: u32, epoch: u32, distance: i32) -> bool {
        epoch < self.epoch.load(Relaxed)
            || rank(epoch, distance) <= self.waves[wave as usize].load(Relaxed)
    }
}
