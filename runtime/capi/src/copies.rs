//! Copies, between the client's handles and the core's requests.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hsa_core::Session;
use hsa_core::machine::GpuIndex;
use hsa_core::transfer::{AsyncCopies, Order, Request, Route};

use crate::handle::Handle;
use crate::signal::{self, dead_peers};
use crate::status::{Outcome, Status};
use crate::trace::Trace;

pub struct Copies {
    pub asynchronous: AsyncCopies,
    /// Relaxed: a client orders its copies after the call that sets it.
    pub are_timed: AtomicBool,
    trace: Option<Arc<Trace>>,
}

/// Who should make a copy, when it may start, and what it decrements at its end.
pub struct ClientOrder<'a> {
    pub gpu: Option<GpuIndex>,
    pub route: Option<Route>,
    pub after: &'a [Handle],
    pub done: Handle,
}

impl Copies {
    pub fn new(session: &Session, trace: Option<Arc<Trace>>) -> Self {
        let asynchronous = AsyncCopies::new(session.transfers().clone());
        Self { asynchronous, are_timed: AtomicBool::new(false), trace }
    }

    /// Copies, and waits.
    ///
    /// # Safety
    ///
    /// Both boxes are valid, and left alone during the call.
    #[inline]
    pub unsafe fn run(&self, session: &Session, request: &mut Request) -> Outcome {
        session.transfers().locate(request)?;
        // SAFETY: the caller keeps both boxes until this returns.
        let copy = || Ok(unsafe { session.transfers().copy(request) }?);
        match &self.trace {
            Some(trace) => trace.blocking_copy(request, copy),
            None => copy(),
        }
    }

    /// # Safety
    ///
    /// Both boxes are valid, and left alone, until the copy is done.
    #[inline(always)]
    pub unsafe fn start(
        &self,
        session: &Session,
        request: &mut Request,
        order: &ClientOrder<'_>,
    ) -> Outcome {
        let mut after = Vec::new();
        for &handle in order.after {
            after.push(signal::find(session, handle)?);
        }
        Status::INVALID_ARGUMENT.unless(order.done != Handle::NULL)?;
        let done = signal::find(session, order.done)?;
        if request.extent.is_empty() {
            // ROCr never completes an empty copy, and its callers make up for that.
            return Ok(());
        }
        session.transfers().locate(request)?;
        let timed = self.are_timed.load(Relaxed);
        let plain = Order { gpu: order.gpu, route: order.route, after: &after, done, timed };
        if self.trace.is_none() && !after.iter().any(|signal| signal.is_shared()) {
            // SAFETY: the caller keeps both boxes until the copy is done, and the client its signals.
            return Ok(unsafe { self.asynchronous.start(request, &plain) }?);
        }
        let start = |request: &mut _, order: &Order| {
            // SAFETY: as above, and a trace keeps its own signal.
            Ok(unsafe { self.asynchronous.start(request, order) }?)
        };
        let submit = || match &self.trace {
            None => start(request, &plain),
            Some(trace) => trace.asynchronous_copy(request, order.done, |request, done| {
                start(request, &Order { done: signal::find(session, done)?, timed: true, ..plain })
            }),
        };
        let work = ("an asynchronous copy", order.gpu);
        dead_peers::submit_and_watch(session, work, order.after, Some(order.done), submit)
    }
}
