//! The last accesses to a word of LDS.

use super::ordering::{Manner, Touch};
use super::undefined::Mark;

#[derive(Clone, Copy)]
pub(crate) struct LdsWord {
    pub write: LdsTouch,
    /// The first since a barrier.
    pub read: LdsTouch,
    pub undefined: Mark,
}

/// Its `segment` is the number of barriers that the wave had passed.
#[derive(Clone, Copy)]
pub(crate) struct LdsTouch {
    pub touch: Touch,
    pub wave: u8,
}

impl LdsWord {
    pub(super) const FRESH: Self = {
        let touch = Touch { segment: 0, distance: 0, lane: 0, bytes: 0, manner: Manner::Plain };
        let none = LdsTouch { touch, wave: 0 };
        Self { write: none, read: none, undefined: Mark::UNWRITTEN }
    };
}

impl LdsTouch {
    /// Whether it has a byte of `later`, from another wave and with no barrier between.
    #[inline(always)]
    pub(crate) fn meets(self, later: Self) -> bool {
        self.touch.bytes & later.touch.bytes != 0
            && self.wave != later.wave
            && self.touch.segment == later.touch.segment
    }
}
