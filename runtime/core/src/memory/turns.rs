//! Notices when threads keep taking turns in one arena, and so had better part.

use std::time::{Duration, Instant};

/// An arena that changes hands this often within [`WINDOW`] sends a thread on.
const MOST_HANDOVERS: u32 = 16;
const WINDOW: Duration = Duration::from_millis(100);

/// How threads have taken turns at allocating in one arena.
#[derive(Default)]
pub(super) struct Turns {
    /// An address that only the latest one has.
    pub thread: usize,
    /// When the window opened, and the handovers since.
    recent: Option<(Instant, u32)>,
}

impl Turns {
    /// Counts a handover, and returns whether it is one too many.
    pub fn is_crowded(&mut self, now: Instant) -> bool {
        let open = self.recent.filter(|&(since, _)| now - since < WINDOW);
        let (since, handovers) = open.map_or((now, 1), |(since, count)| (since, count + 1));
        self.recent = (handovers < MOST_HANDOVERS).then_some((since, handovers));
        self.recent.is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_quick_turns_crowd_an_arena() {
        let crowdings = |pause: Duration| {
            let (mut turns, start) = (Turns::default(), Instant::now());
            (0..10 * MOST_HANDOVERS).filter(|&it| turns.is_crowded(start + it * pause)).count()
        };
        assert_eq!([1, 10].map(Duration::from_millis).map(crowdings), [10, 0]);
    }
}
