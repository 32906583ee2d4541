//! Copies, between the client's handles and the core's requests.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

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

/// One of the copies that make up a job of a batch.
pub struct Part {
    pub request: Request,
    /// Whether the two ends exchange their bytes.
    pub is_swap: bool,
    pub gpu: GpuIndex,
    pub route: Option<Route>,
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
        // SAFETY: the caller keeps both boxes until the copy is done, and whoever gives `submit` a
        // signal keeps that.
        let submit =
            |request: &mut _, order: &Order| unsafe { self.asynchronous.start(request, order) };
        self.start_with(session, request, order, false, submit)
    }

    /// Starts the parts of one job, which lowers `done` by one in all. Each part decrements it, so it
    /// is first raised by the others. After a failure it ends where it began.
    ///
    /// # Safety
    ///
    /// No part is empty. Their boxes are valid, and left alone, until the job is done.
    pub unsafe fn start_parts(
        &self,
        session: &Session,
        parts: &mut [Part],
        after: &[Handle],
        done: Handle,
    ) -> Outcome {
        if parts.is_empty() {
            let after =
                after.iter().map(|&it| signal::share(session, it)).collect::<Outcome<_>>()?;
            let (work, done) = (("an empty copy", None), Some(signal::share(session, done)?));
            return Ok(self.asynchronous.run_after(work, after, done, || Ok(()))?);
        }
        let signal = signal::find(session, done)?;
        let raise = |by: i64| _ = signal.update(|value| value.fetch_add(by, AcqRel));
        let extra = parts.len() as i64 - 1;
        raise(extra);
        for (started, &mut Part { ref mut request, is_swap, gpu, route }) in (0..).zip(parts) {
            // SAFETY: as in `start`.
            let submit = |request: &mut _, order: &Order| unsafe {
                match is_swap {
                    true => self.asynchronous.swap(request, order),
                    false => self.asynchronous.start(request, order),
                }
            };
            let order = ClientOrder { gpu: Some(gpu), route, after, done };
            self.start_with(session, request, &order, started != 0, submit)
                .inspect_err(|_| raise(started - extra))?;
        }
        Ok(())
    }

    #[inline(always)]
    fn start_with(
        &self,
        session: &Session,
        request: &mut Request,
        order: &ClientOrder<'_>,
        is_later_part: bool,
        start: impl Fn(&mut Request, &Order) -> hsa_core::Result<()>,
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
        let plain =
            Order { gpu: order.gpu, route: order.route, after: &after, done, timed, is_later_part };
        if self.trace.is_none() && !after.iter().any(|signal| signal.is_shared()) {
            return Ok(start(request, &plain)?);
        }
        let submit = || match &self.trace {
            None => Ok(start(request, &plain)?),
            Some(trace) => trace.asynchronous_copy(
                request,
                (order.gpu, order.route),
                order.done,
                |request, done| {
                    let done = signal::find(session, done)?;
                    Ok(start(request, &Order { done, timed: true, is_later_part: false, ..plain })?)
                },
            ),
        };
        let work = ("an asynchronous copy", order.gpu);
        dead_peers::submit_and_watch(session, work, order.after, Some(order.done), submit)
    }
}
