//! Asynchronous copies, between the client's handles and the core's requests.

use std::sync::atomic::Ordering::Relaxed;

use hsa_core::machine::GpuIndex;
use hsa_core::transfer::{Order, Request, Route};

use crate::handle::Handle;
use crate::library::Library;
use crate::status::{Outcome, Status};
use crate::trace;

/// Who should make a copy, when it may start, and what it decrements at its end.
pub struct ClientOrder<'a> {
    pub gpu: Option<GpuIndex>,
    pub route: Option<Route>,
    pub after: &'a [Handle],
    pub done: Handle,
}

impl Library {
    /// # Safety
    ///
    /// Both boxes are valid, and left alone, until the copy is done.
    #[inline(always)]
    pub unsafe fn start_copy(&self, request: &mut Request, order: &ClientOrder<'_>) -> Outcome {
        let mut after = Vec::new();
        for &handle in order.after {
            after.push(self.signal(handle)?);
        }
        Status::INVALID_ARGUMENT.unless(order.done != Handle::NULL)?;
        let done = self.signal(order.done)?;
        if request.extent.is_empty() {
            // ROCr never completes an empty copy, and its callers make up for that.
            return Ok(());
        }
        self.session.transfers().locate(request)?;
        if after.iter().any(|signal| signal.is_shared()) {
            let gpu = order.gpu.unwrap_or(GpuIndex::FIRST);
            self.report_if_abandoned("an asynchronous copy", gpu, order.after, Some(order.done))?;
        }
        let timed = self.times_copies.load(Relaxed);
        let plain = Order { gpu: order.gpu, route: order.route, after: &after, done, timed };
        if !trace::is_on() {
            // SAFETY: the caller vouches for the boxes, and the client keeps its signals.
            return Ok(unsafe { self.copies.start(request, &plain) }?);
        }
        let ends = [request.to.place.clone(), request.from.place.clone()];
        self.trace_copy(request.extent.total_bytes(), ends.each_ref(), order.done, |done| {
            let traced = Order { done: self.signal(done)?, timed: true, ..plain };
            // SAFETY: as above, and the trace keeps its own signal.
            Ok(unsafe { self.copies.start(request, &traced) }?)
        })
    }
}
