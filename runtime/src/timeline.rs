//! A queue's progress, as a count of finished submissions.
//!
//! The queue's owner advances `submitted`, the GPU completes each submission's signal in turn, and
//! any thread may set the failure, read and wait. A timeline that ends well serves the next queue,
//! and goes on counting, so a point that has been reached stays reached.
//!
//! A submission interrupts the host only if somebody is likely to sleep on it. A thread that must
//! sleep on another gives its signal the event's mailbox then.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, fence};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hsa_core::memory::Progress;
use hsa_core::signal::{Notify, Signal};
use hsa_core::{Session, SignalHandle};

use crate::caches::Releases;
use crate::completions::Completions;
use crate::part_log::PartLog;
use crate::wakers::Wakers;
use crate::{Error, ErrorKind, Result};

/// Work that ends this soon is not worth an interrupt.
const SHORT_WAIT: Duration = Duration::from_micros(20);
/// The first sleep on an interrupt that may not come. Each further one is half of the time so far.
const FIRST_SLEEP: Duration = Duration::from_millis(1);

pub(crate) struct Timeline {
    /// Only its event is used, by every submission.
    pub wake: Signal,
    pub completions: Completions,
    pub releases: Releases,
    pub part_log: PartLog,
    pub wakers: Wakers,
    event_id: u32,
    mailbox: u64,
    submitted: AtomicU64,
    /// Whether a thread has slept since the latest submission. Relaxed: it is only a forecast.
    has_slept: AtomicBool,
    /// The latest submission that had its mailbox from the start.
    latest_with_interrupt: AtomicU64,
    /// The first failure, after which the queue takes no more work.
    failure: OnceLock<Error>,
    /// The first submission that has failed. Those before a wait for failed work still run.
    failed_from: AtomicU64,
    /// Set if all of its unfinished work has failed.
    total_failure: OnceLock<Error>,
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
    pub fn new(session: &Session) -> Result<Arc<Self>> {
        let wake = session.signals().create(0, Notify::Interrupt)?;
        let (event_id, mailbox) = (wake.get().event_id(), wake.get().mailbox());
        let completions = Completions::new(session.memory())?;
        completions.prepare(1, event_id);
        Ok(Arc::new(Self {
            wake,
            completions,
            releases: Releases::default(),
            part_log: PartLog::new()
                .ok_or_else(|| Error::new(ErrorKind::OutOfMemory, "the heap is full"))?,
            wakers: Wakers::default(),
            event_id,
            mailbox,
            submitted: AtomicU64::new(0),
            has_slept: AtomicBool::new(true),
            latest_with_interrupt: AtomicU64::new(0),
            failure: OnceLock::new(),
            failed_from: AtomicU64::new(u64::MAX),
            total_failure: OnceLock::new(),
            abandoned: AtomicBool::new(false),
        }))
    }

    #[inline]
    pub fn is_reached(&self, number: u64) -> bool {
        number <= self.completions.retired()
            || number <= self.submitted() && self.completions.is_complete(number)
    }

    /// The latest submission that has completed. They do so in order.
    pub fn completed(&self) -> u64 {
        let (mut reached, mut last) = (self.completions.retired(), self.submitted());
        while reached < last {
            match last - (last - reached) / 2 {
                middle if self.is_reached(middle) => reached = middle,
                middle => last = middle - 1,
            }
        }
        reached
    }

    #[inline]
    pub fn submitted(&self) -> u64 {
        // Acquire: the signals are prepared up to the one after this.
        self.submitted.load(Acquire)
    }

    /// Counts the next submission, and returns its signal. One of several packets is long enough to
    /// be worth an interrupt, so it gets one whatever the forecast.
    #[inline(always)]
    pub fn submit(&self, number: u64, is_long: bool) -> SignalHandle {
        if is_long || self.has_slept.load(Relaxed) {
            self.has_slept.store(false, Relaxed);
            self.completions.signal(number).event_mailbox_ptr.store(self.mailbox, Relaxed);
            self.latest_with_interrupt.store(number, Relaxed);
        }
        // Another queue may wait for the next one while its batch is still open.
        self.completions.prepare(number + 1, self.event_id);
        self.submitted.store(number, Release);
        self.completions.handle(number)
    }

    /// Asks for an interrupt at the end of a submission, and returns whether it is sure to come.
    /// Nothing says how early the firmware reads the mailbox of a packet that it has started (E5).
    pub fn ask_for_interrupt(&self, number: u64) -> bool {
        self.has_slept.store(true, Relaxed);
        self.completions.signal(number).event_mailbox_ptr.store(self.mailbox, Relaxed);
        // The store comes before the look at the previous submission.
        fence(SeqCst);
        self.latest_with_interrupt.load(Relaxed) == number || !self.is_reached(number - 1)
    }

    /// Fails all of its unfinished work.
    pub fn fail(&self, error: Error) {
        self.fail_from(0, self.total_failure.get_or_init(|| error).clone());
    }

    /// Fails the submissions from this one on, and the work of other queues that waits for them.
    pub fn fail_from(&self, number: u64, error: Error) {
        _ = self.failure.set(error.clone());
        if self.failed_from.fetch_min(number, SeqCst) > number {
            self.wake.get().wake();
            let last_good = self.completed().max(number.saturating_sub(1));
            self.completions
                .borrowers_after(last_good)
                .iter()
                .for_each(|it| it.fail_after(error.clone()));
        }
    }

    /// The last of the submissions up to `number` that has not failed, and so can be reached.
    fn last_good(&self, number: u64) -> u64 {
        number.min(self.failed_from.load(SeqCst).saturating_sub(1))
    }

    /// Whether each of its submissions has completed or failed.
    pub fn has_ended(&self) -> bool {
        self.is_reached(self.last_good(self.submitted()))
    }

    /// Waits until each submission up to `number` has completed or failed. False if the deadline passes.
    pub fn wait_until_ended(&self, number: u64, deadline: Option<Instant>) -> bool {
        loop {
            match self.wait(self.last_good(number), deadline) {
                Some(Err(_)) if number <= self.submitted() => {}
                ending => return ending.is_some(),
            }
        }
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub fn abandon(&self) {
        self.abandoned.store(true, Release);
        self.completions.forget_borrowers();
    }

    pub fn is_abandoned(&self) -> bool {
        self.abandoned.load(Acquire)
    }

    /// Whether the point was reached, or why it never will be. `None` while it is pending.
    #[inline]
    pub fn ending(&self, number: u64) -> Option<Result<()>> {
        if self.is_reached(number) {
            return Some(Ok(()));
        }
        let has_failed = number >= self.failed_from.load(SeqCst);
        has_failed.then(|| self.total_failure.get().or(self.failure.get()))?.cloned().map(Err)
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
        self.outcome(number).or_else(|| self.wait_for_end(number, deadline))
    }

    pub fn wait_forever(&self, number: u64) -> Result<()> {
        self.wait(number, None).expect("it has no deadline")
    }

    /// Waits even if it has not been submitted.
    fn wait_for_end(&self, number: u64, deadline: Option<Instant>) -> Option<Result<()>> {
        let (start, ending) = (Instant::now(), || self.ending(number));
        let at_latest = |time: Instant| deadline.map_or(time, |deadline| deadline.min(time));
        let has_passed = || deadline.is_some_and(|deadline| Instant::now() >= deadline);
        while Instant::now() < at_latest(start + SHORT_WAIT) {
            std::hint::spin_loop();
            if let Some(ending) = ending() {
                return Some(ending);
            }
        }
        if has_passed() {
            return ending();
        }
        let is_sure = self.ask_for_interrupt(number);
        loop {
            let next_look = Instant::now() + FIRST_SLEEP.max(start.elapsed() / 2);
            let limit = if is_sure { deadline } else { Some(at_latest(next_look)) };
            let found = self.wake.pool().events.wait([self.event_id], limit, ending);
            if found.is_some() || has_passed() {
                return found;
            }
        }
    }
}

impl Progress for Timeline {
    fn is_past(&self, number: u64) -> bool {
        self.is_reached(number) || self.is_abandoned()
    }
}

impl Point {
    /// Fails it, and all later work of its queue, because work that it waits for has failed.
    pub fn fail_after(&self, cause: Error) {
        self.timeline
            .fail_from(self.number, cause.context("work that this queue waited for failed"));
    }

    /// Waits even if it has not been submitted. `None` if the limit passes.
    pub fn wait_for_end(&self, limit: Duration) -> Option<Result<()>> {
        let Self { timeline, number } = self;
        (timeline.ending(*number))
            .or_else(|| timeline.wait_for_end(*number, Some(Instant::now() + limit)))
    }

    /// Whether the GPU has let go of what the submission used.
    pub fn is_settled(&self) -> bool {
        self.timeline.is_past(self.number)
    }
}
