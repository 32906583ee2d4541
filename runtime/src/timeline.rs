//! A queue's progress, as a count of finished submissions.
//!
//! The queue's owner advances `submitted`, the GPU counts the signal down, and the event thread
//! sets the failure. Any thread may read and wait. A timeline that ends well serves the next
//! queue, and goes on counting, so a point that has been reached stays reached.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hsa_core::signal::{Notify, Signal, SignalPool};

use crate::{Error, ErrorKind, Result};

/// The signal's value at point 0. It is positive, as firmware expects of a completion signal.
const START: i64 = i64::MAX;

pub(crate) struct Timeline {
    pub counter: Signal,
    submitted: AtomicU64,
    failure: OnceLock<Error>,
    /// Set once a failed queue is destroyed: what it had not finished, it never will.
    abandoned: AtomicBool,
}

/// The end of one submission.
#[derive(Clone)]
pub(crate) struct Point {
    pub timeline: Arc<Timeline>,
    pub number: u64,
}

impl Timeline {
    pub fn new(signals: &Arc<SignalPool>) -> Result<Arc<Self>> {
        let counter = signals.create(START, Notify::Interrupt)?;
        let (submitted, failure, abandoned) = Default::default();
        Ok(Arc::new(Self { counter, submitted, failure, abandoned }))
    }

    #[inline]
    pub fn completed(&self) -> u64 {
        START.abs_diff(self.counter.get().load())
    }

    #[inline]
    pub fn submitted(&self) -> u64 {
        // Relaxed: only the number itself is learnt from it.
        self.submitted.load(Ordering::Relaxed)
    }

    #[inline]
    pub fn set_submitted(&self, number: u64) {
        self.submitted.store(number, Ordering::Relaxed);
    }

    pub fn fail(&self, error: Error) {
        _ = self.failure.set(error);
        self.counter.get().wake();
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub fn abandon(&self) {
        self.abandoned.store(true, Ordering::Release);
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Ordering::Acquire)
    }

    /// Whether the point was reached, or why it never will be. `None` while it is pending.
    #[inline]
    pub fn ending(&self, number: u64) -> Option<Result<()>> {
        if self.completed() >= number { Some(Ok(())) } else { self.check().err().map(Err) }
    }

    /// As [`Self::ending`], for a caller that may itself be holding the point's batch open.
    #[inline]
    pub fn outcome(&self, number: u64) -> Option<Result<()>> {
        if let Some(ending) = self.ending(number) {
            return Some(ending);
        }
        (number > self.submitted()).then(|| {
            let message =
                "the work that this must wait for is in a batch that has not been submitted";
            Err(Error::new(ErrorKind::Unsubmitted, message))
        })
    }

    /// `None` if the deadline passes.
    pub fn wait(&self, number: u64, deadline: Option<Instant>) -> Option<Result<()>> {
        let event = self.counter.get().event_id();
        self.counter.pool().events.wait([event], deadline, || self.outcome(number))
    }

    pub fn wait_forever(&self, number: u64) -> Result<()> {
        let event = self.counter.get().event_id();
        self.counter.pool().events.wait_forever([event], || self.outcome(number))
    }
}

impl Point {
    /// Waits even if it has not been submitted. `None` if the limit passes.
    pub fn wait_for_end(&self, limit: Duration) -> Option<Result<()>> {
        let (counter, deadline) = (&self.timeline.counter, Some(Instant::now() + limit));
        let ending = || self.timeline.ending(self.number);
        counter.pool().events.wait([counter.get().event_id()], deadline, ending)
    }

    /// Whether the GPU has let go of what the submission used.
    pub fn is_settled(&self) -> bool {
        self.timeline.completed() >= self.number || self.timeline.is_abandoned()
    }
}
