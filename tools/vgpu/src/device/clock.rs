//! A GPU's counters of time.

use nix::time::ClockId;

use crate::host;

/// Copies of it tell the same time.
#[derive(Clone, Copy)]
pub struct Clock {
    first_tick: u64,
    powered_on: u64,
}

impl Clock {
    /// Starts the clock of the GPU with this index. Each has its own origin (C2).
    pub fn start(gpu: usize) -> Self {
        let powered_on = host::nanoseconds(ClockId::CLOCK_MONOTONIC_RAW);
        Self { first_tick: (gpu as u64 + 1) << 40, powered_on }
    }

    /// The ticks of a counter with this rate.
    pub fn ticks(&self, khz: u32) -> u64 {
        let elapsed = host::nanoseconds(ClockId::CLOCK_MONOTONIC_RAW) - self.powered_on;
        self.first_tick + (u128::from(elapsed) * u128::from(khz) / 1_000_000) as u64
    }
}
