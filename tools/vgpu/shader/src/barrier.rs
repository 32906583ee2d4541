//! A work-group's barrier. Waves signal it and then wait for it, before gfx12 in one instruction.

use crate::bits::ones;

/// Each field has a bit for each wave.
#[derive(Default)]
pub(crate) struct Barrier {
    /// The waves that have not ended.
    members: u32,
    signalled: u32,
    /// The waves that have yet to learn that all have signalled.
    completed: u32,
}

impl Barrier {
    pub(crate) fn new(waves: u32) -> Self {
        Self { members: ones(waves) as u32, ..Self::default() }
    }

    /// Returns whether `wave` is the first to signal in this round.
    pub(crate) fn signal(&mut self, wave: u32) -> bool {
        let is_first = self.signalled == 0;
        self.signalled |= 1 << wave;
        self.complete();
        is_first
    }

    /// Whether the round that `wave` waits for is complete. It is told once.
    pub(crate) fn lets_pass(&mut self, wave: u32) -> bool {
        let passes = self.completed >> wave & 1 != 0;
        self.completed &= !(1 << wave);
        passes
    }

    /// Whether any wave could pass.
    pub(crate) fn is_open(&self) -> bool {
        self.completed & self.members != 0
    }

    /// A wave that has ended is no longer waited for.
    pub(crate) fn leave(&mut self, wave: u32) {
        self.members &= !(1 << wave);
        self.complete();
    }

    fn complete(&mut self) {
        if self.signalled & self.members == self.members {
            self.completed |= std::mem::take(&mut self.signalled);
        }
    }
}
