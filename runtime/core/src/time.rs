//! The system clock.

use nix::time::ClockId;

/// The system clock counts nanoseconds.
pub const FREQUENCY: u64 = 1_000_000_000;

/// The time since boot, which is the clock that the driver pairs with the GPU's.
pub fn now() -> u64 {
    let time = ClockId::CLOCK_BOOTTIME.now().expect("every kernel with the driver has this clock");
    time.tv_sec() as u64 * FREQUENCY + time.tv_nsec() as u64
}
