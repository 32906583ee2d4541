//! Notices work that waits for a shared signal whose other holders have all died.
//!
//! Nothing wakes us when a process ends, so such work is looked at once a second.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use hsa_core::Session;
use hsa_core::SignalHandle;
use hsa_core::machine::GpuIndex;
use hsa_core::queue::Ring;
use hsa_core::report::Failure;
use hsa_core::signal::{Next, SharedSignals, Signal, SignalPool};
use kfd_sys::aql::{Barrier, BarrierValue, condition, packet_type, vendor_format};
use zerocopy::transmute;

use super::condition::Condition;
use super::lookup::share;
use crate::handle::Handle;
use crate::status::Outcome;

const INTERVAL: Duration = Duration::from_secs(1);
const IS_ZERO: Condition = Condition(condition::EQ, 0);

/// Spaces out the looks, which take system calls.
pub struct CheckTimer(Instant);

impl CheckTimer {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn is_due(&mut self) -> bool {
        let is_due = self.0.elapsed() >= INTERVAL;
        if is_due {
            *self = Self::start();
        }
        is_due
    }
}

/// Whether only the dead could have given the signal a value that `is_met` accepts.
pub fn cannot_be_met(signal: &Signal, is_met: impl Fn(i64) -> bool) -> bool {
    // In this order, since a last store may have come just before the end.
    signal.pool().shared.is_abandoned(signal.get()) && !is_met(signal.get().load())
}

/// Whether the queue has come to a barrier packet that it will never pass.
pub fn is_at_impassable_barrier(ring: &Ring, pool: &Arc<SignalPool>) -> bool {
    let place = || ring.abi().read_dispatch_id.load(Acquire);
    let index = place();
    let words = ring.read(index).0;
    let (barrier, by_value): (Barrier, BarrierValue) = (transmute!(words), transmute!(words));
    let is_lost = |handle, mask: i64, wanted: Condition| {
        pool.share(SignalHandle(handle))
            .is_some_and(|it| cannot_be_met(&it, |value| wanted.holds(value & mask)))
    };
    let signals = barrier.dep_signal.into_iter().filter(|&handle| handle != 0);
    let lost: Vec<bool> = match barrier.header & 0xff {
        packet_type::BARRIER_AND | packet_type::BARRIER_OR => {
            signals.map(|handle| is_lost(handle, !0, IS_ZERO)).collect()
        }
        packet_type::VENDOR_SPECIFIC if by_value.format == vendor_format::BARRIER_VALUE => {
            vec![is_lost(by_value.signal, by_value.mask, Condition(by_value.cond, by_value.value))]
        }
        _ => return false,
    };
    let has_another_way = barrier.header & 0xff == packet_type::BARRIER_OR && lost.contains(&false);
    lost.contains(&true) && !has_another_way && place() == index
}

/// Calls `submit`. If that accepts the work, it is reported as a GPU's failure should a signal of
/// `after` be abandoned before it has been zero. `name` is what the report calls the work, and `done`
/// what that decrements.
#[inline(never)]
pub fn submit_and_watch(
    session: &Session,
    (name, gpu): (&'static str, Option<GpuIndex>),
    after: &[Handle],
    done: Option<Handle>,
    submit: impl FnOnce() -> Outcome,
) -> Outcome {
    let mut shared: Vec<_> = after.iter().map(|&it| share(session, it)).collect::<Outcome<_>>()?;
    shared.retain(|signal| signal.get().is_shared());
    if shared.is_empty() {
        return submit();
    }
    // Accepted work cannot be refused any more, so all that may fail comes first.
    let (monitor, done) = (session.event_thread()?, done.map(|it| share(session, it)).transpose()?);
    let progress = move || done.as_ref().map(|it| it.get().load());
    // A higher count may be other work's too, whose end says nothing of this one.
    let unfinished = progress().map(|count| count.min(1));
    submit()?;
    for signal in shared {
        let (progress, report, mut timer) =
            (progress.clone(), session.reporter(), CheckTimer::start());
        monitor.watch(signal.clone(), move |value| {
            // The GPU may have seen a zero that this thread missed.
            if value == 0 || progress() < unfinished {
                return Next::Done;
            }
            if !(timer.is_due() && cannot_be_met(&signal, |value| value == 0)) {
                return Next::Wait;
            }
            let failure = Failure::abandoned(name, SharedSignals::abandonment());
            report(gpu.unwrap_or(GpuIndex::FIRST), &failure);
            Next::Done
        });
    }
    Ok(())
}
