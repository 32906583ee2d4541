//! Translates a GPU's ticks into the system clock's time (C1, C2).

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use kfd_sys::kfd::GetClockCounters;

use super::adapter::Adapter;
use super::connection::Connection;
use crate::error::Result;
use crate::sync::{Mutex, rank};
use crate::time::FREQUENCY;

/// Samples this far apart give a better rate than the nominal one, in nanoseconds.
const TRUSTED_BASELINE: u64 = FREQUENCY / 16;
/// How far past the latest sample a tick may lie before the clocks are sampled again.
const LONGEST_EXTRAPOLATION: f64 = FREQUENCY as f64 / 16.0;

/// How many samples a precise clock chooses from.
const PRECISE_SAMPLES: usize = 16;

/// Reads a GPU's clock and the host's together.
pub fn sample(connection: &Connection, gpu: &Adapter) -> Result<GetClockCounters> {
    connection.kfd.ask(GetClockCounters { gpu_id: gpu.gpu_id(), ..GetClockCounters::default() })
}

/// The GPU's ticks in a second.
pub fn gpu_frequency(gpu: &Adapter) -> Result<u64> {
    Ok(u64::from(gpu.device_info()?.gpu_counter_freq) * 1000)
}

/// What is known of one GPU's clock.
#[derive(Default)]
pub struct Clock {
    line: Mutex<Option<Line>, { rank::CLOCK }>,
    /// Relaxed: it only chooses how later samples are taken.
    is_precise: AtomicBool,
}

/// A tick, and the system time at which it was read.
type Point = (u64, u64);

#[derive(Clone, Copy)]
struct Line {
    first: Point,
    latest: Point,
    nanoseconds_per_tick: f64,
}

impl Line {
    fn nanoseconds_after_latest(&self, tick: u64) -> f64 {
        tick.wrapping_sub(self.latest.0) as i64 as f64 * self.nanoseconds_per_tick
    }

    /// A stamp that was never written stays 0.
    fn at(&self, tick: u64) -> u64 {
        if tick == 0 {
            return 0;
        }
        self.latest.1.saturating_add_signed(self.nanoseconds_after_latest(tick) as i64)
    }

    fn extend(&mut self, latest: Point) {
        self.latest = latest;
        let (ticks, time) =
            (latest.0.saturating_sub(self.first.0), latest.1.saturating_sub(self.first.1));
        if ticks > 0 && time >= TRUSTED_BASELINE {
            self.nanoseconds_per_tick = time as f64 / ticks as f64;
        }
    }
}

impl Clock {
    pub(crate) fn make_precise(&self) {
        self.is_precise.store(true, Relaxed);
    }

    /// The driver reads one clock and then the other. The quickest call had the least between them.
    fn point(&self, connection: &Connection, gpu: &Adapter) -> Result<Point> {
        let timed = || {
            let start = Instant::now();
            sample(connection, gpu)
                .map(|it| (start.elapsed(), (it.gpu_clock_counter, it.system_clock_counter)))
        };
        let samples = if self.is_precise.load(Relaxed) { PRECISE_SAMPLES } else { 1 };
        Ok((1..samples).try_fold(timed()?, |best, _| timed().map(|it| it.min(best)))?.1)
    }

    /// Takes the first sample, unless there is one. The nominal rate is not exact, so ticks from
    /// before it are off by a share of their age, and later ones are not (C2).
    pub(crate) fn start(&self, connection: &Connection, gpu: &Adapter) -> Result<()> {
        self.translate(connection, gpu, []).map(drop)
    }

    /// Translates ticks along one line, so that they keep their order.
    pub(crate) fn translate<const N: usize>(
        &self,
        connection: &Connection,
        gpu: &Adapter,
        ticks: [u64; N],
    ) -> Result<[u64; N]> {
        let point = || self.point(connection, gpu);
        let mut known = self.line.lock();
        let line = match &mut *known {
            Some(line) => line,
            unknown => {
                let nanoseconds_per_tick = FREQUENCY as f64 / gpu_frequency(gpu)?.max(1) as f64;
                let first = point()?;
                unknown.insert(Line { first, latest: first, nanoseconds_per_tick })
            }
        };
        if ticks.iter().any(|&tick| line.nanoseconds_after_latest(tick) > LONGEST_EXTRAPOLATION) {
            line.extend(point()?);
        }
        Ok(ticks.map(|tick| line.at(tick)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_measured_rate_replaces_the_nominal_one_once_it_is_trustworthy() {
        let first = (1000, 5 * FREQUENCY);
        let mut line = Line { first, latest: first, nanoseconds_per_tick: 10.0 };
        assert_eq!([line.at(900), line.at(0)], [5 * FREQUENCY - 1000, 0]);
        line.extend((1010, 5 * FREQUENCY + 500));
        assert_eq!(line.at(1020), 5 * FREQUENCY + 600);
        line.extend((1000 + 125_000_000, 6 * FREQUENCY));
        assert_eq!(line.at(1000), 5 * FREQUENCY);
    }
}
