//! What a wait, a handler or a barrier wants of a signal.

use hsa_core::signal::Trigger;
use kfd_sys::aql::condition;

/// An `hsa_signal_condition_t`, and the value to compare with.
#[derive(Clone, Copy)]
pub struct Condition(pub u32, pub i64);

impl Condition {
    pub fn is_valid(self) -> bool {
        self.0 <= condition::GTE
    }

    /// A value that does not meet it. Where there is a choice, it does not mean "finished" either.
    pub fn unmet(self) -> i64 {
        let candidates = [i64::MAX, self.1.saturating_sub(1), self.1];
        candidates.into_iter().find(|&value| !self.holds(value)).unwrap_or(i64::MAX)
    }

    pub fn trigger(self) -> Trigger {
        match self.0 {
            condition::EQ => Trigger::Equal(self.1),
            condition::NE => Trigger::NotEqual(self.1),
            condition::LT => Trigger::Below(self.1),
            _ => Trigger::AtLeast(self.1),
        }
    }

    #[inline]
    pub fn holds(self, value: i64) -> bool {
        match self.0 {
            condition::EQ => value == self.1,
            condition::NE => value != self.1,
            condition::LT => value < self.1,
            _ => value >= self.1,
        }
    }
}
