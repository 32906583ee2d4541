//! The system clock.

/// The system clock counts nanoseconds.
pub const FREQUENCY: u64 = 1_000_000_000;

/// The time since boot, which is the clock that the driver pairs with the GPU's.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `time`, and cannot fail for this clock.
    unsafe { libc::clock_gettime(libc::CLOCK_BOOTTIME, &mut time) };
    time.tv_sec as u64 * FREQUENCY + time.tv_nsec as u64
}
