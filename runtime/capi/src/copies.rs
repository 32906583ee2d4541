//! Asynchronous copies. A GPU makes one if it reaches both ends, and a host thread otherwise.

use std::sync::atomic::Ordering::Relaxed;

use hsa::raw::builtins::{Pitched, Transfer};
use hsa::raw::clock;
use hsa::raw::copy::{Completion, Route};
use hsa::raw::signal::SignalRef;
use hsa::raw::transfers::{Extent, Place};

use crate::agent::gpu_handle;
use crate::deferred::Deferred;
use crate::handle::Handle;
use crate::library::Library;
use crate::status::{Outcome, Status};
use crate::trace;

/// A box of bytes. A plain copy has one row.
#[derive(Clone, Copy)]
pub struct Shape {
    pub to: Pitched,
    pub from: Pitched,
    pub bytes: u64,
    pub rows: u32,
    pub slices: u32,
}

/// Who should make a copy, when it may start, and what it decrements at its end.
pub struct Order<'a> {
    pub gpu: Option<usize>,
    pub route: Option<Route>,
    pub after: &'a [Handle],
    pub done: Handle,
}

impl Shape {
    pub fn line(to: u64, from: u64, bytes: u64) -> Self {
        let flat = |address| Pitched { address, ..Pitched::default() };
        Self { to: flat(to), from: flat(from), bytes, rows: 1, slices: 1 }
    }

    /// The distance from an end's first byte to just past its last. The box is not empty.
    fn span(&self, end: Pitched) -> Outcome<u64> {
        let span = u128::from(end.row) * u128::from(self.rows - 1)
            + u128::from(end.slice) * u128::from(self.slices - 1)
            + u128::from(self.bytes);
        Ok(span.try_into().or(Err(Status::INVALID_ARGUMENT))?)
    }

    fn transfer(self, to: u64, from: u64) -> Transfer {
        let Self { bytes, rows, slices, .. } = self;
        if (rows, slices) == (1, 1) {
            return Transfer::Copy { to, from, bytes };
        }
        let (to, from) =
            (Pitched { address: to, ..self.to }, Pitched { address: from, ..self.from });
        Transfer::CopyRows { to, from, bytes, rows, slices }
    }
}

impl Library {
    /// # Safety
    ///
    /// Both boxes are valid, and left alone, until the copy is done.
    #[inline(always)]
    pub unsafe fn start_copy(&self, shape: Shape, order: &Order<'_>) -> Outcome {
        let mut after = Vec::new();
        for &handle in order.after {
            after.push(self.signal(handle)?);
        }
        Status::INVALID_ARGUMENT.unless(order.done != Handle::NULL)?;
        let done = self.signal(order.done)?;
        if shape.bytes == 0 || shape.rows == 0 || shape.slices == 0 {
            // ROCr never completes an empty copy, and its callers make up for that.
            return Ok(());
        }
        let (to_span, from_span) = (shape.span(shape.to)?, shape.span(shape.from)?);
        let mut to = Place::Pageable { address: shape.to.address };
        let mut from = Place::Pageable { address: shape.from.address };
        self.core.locate_all([
            Extent { place: &mut to, bytes: to_span, write: true },
            Extent { place: &mut from, bytes: from_span, write: false },
        ])?;
        if let Some(gpu) = from.owner().or(to.owner()).or(order.gpu) {
            // SAFETY: the caller's promise.
            unsafe {
                self.core.share_with(gpu, &mut to, to_span, true);
                self.core.share_with(gpu, &mut from, from_span, false);
            }
        }
        let ends = [&to, &from];
        if !trace::is_on() {
            // SAFETY: the caller's promise.
            return unsafe { self.start_between(&shape, ends, order, &after, done) };
        }
        let bytes = shape.bytes.saturating_mul(u64::from(shape.rows) * u64::from(shape.slices));
        self.trace_copy(bytes, ends, order.done, |done| {
            let order = Order { done, ..*order };
            // SAFETY: the caller's promise.
            unsafe { self.start_between(&shape, ends, &order, &after, self.signal(done)?) }
        })
    }

    /// `after` and `done` are the signals of `order`.
    #[inline(always)]
    unsafe fn start_between(
        &self,
        shape: &Shape,
        [to, from]: [&Place; 2],
        order: &Order<'_>,
        after: &[SignalRef<'_>],
        done: SignalRef<'_>,
    ) -> Outcome {
        let timestamps = self.times_copies.load(Relaxed) || trace::is_on();
        let direct = self.core.direct(to, from, order.gpu);
        if timestamps {
            direct.iter().try_for_each(|direct| self.core.context().start_clock(direct.gpu))?;
            // The note says whose clock the stamps are from.
            let clock = direct.as_ref().map(|direct| gpu_handle(direct.gpu.index));
            done.note().store(clock.unwrap_or(self.agents.first_cpu().handle).0, Relaxed);
        }
        let Some(direct) = direct else {
            // SAFETY: the caller's promise.
            return unsafe {
                self.start_on_host(*shape, [to.clone(), from.clone()], order, timestamps)
            };
        };
        let route = self.core.route(direct.gpu, to, from, order.route)?;
        let transfer = shape.transfer(direct.to, direct.from);
        let (gpu, engines) = (direct.gpu.index, self.core.engines(direct.gpu));
        if !after.is_empty()
            && let Transfer::Copy { .. } = transfer
            && let Some(booking) = engines.book_unless_able_to_wait(route, after)?
        {
            let (name, done) = ("an asynchronous copy", self.share_signal(order.done)?);
            // As on an engine, a signal that is zero now has been waited for.
            let pending = after.iter().filter(|it| it.load() != 0).map(|it| Handle(it.handle()));
            let after = &pending.collect::<Vec<_>>();
            let deferred = Deferred { name, gpus: vec![gpu], after, done: None };
            return self.defer(deferred, move |core| {
                drop(booking);
                let engines = core.engines(&core.process().gpus[gpu]);
                let completion = Completion { after: &[], done: done.get(), timestamps };
                // SAFETY: the caller's promise, and the GPU reaches both ends.
                unsafe { engines.start(route, transfer, &completion) }
            });
        }
        let completion = Completion { after, done, timestamps };
        // SAFETY: the caller's promise, and the GPU reaches both ends.
        Ok(unsafe { engines.start(route, transfer, &completion) }?)
    }

    #[inline(never)]
    unsafe fn start_on_host(
        &self,
        shape: Shape,
        [to, from]: [Place; 2],
        order: &Order<'_>,
        timestamps: bool,
    ) -> Outcome {
        let stage = self.core.shared_stage(&to, &from)?;
        let timed = timestamps.then(|| self.share_signal(order.done)).transpose()?;
        let deferred = Deferred {
            name: "an asynchronous copy",
            gpus: [from.owner(), to.owner()].into_iter().flatten().collect(),
            after: order.after,
            done: Some(order.done),
        };
        self.defer(deferred, move |core| {
            let start = clock::now();
            for slice in 0..u64::from(shape.slices) {
                for row in 0..u64::from(shape.rows) {
                    let offset = |end: Pitched| slice * end.slice + row * end.row;
                    let (to, from) = (to.offset(offset(shape.to)), from.offset(offset(shape.from)));
                    // SAFETY: the caller's promise, and the stage was made for these ranges.
                    unsafe {
                        match &stage {
                            Some(stage) => core.copy_staged(stage, &to, &from, shape.bytes),
                            None => core.copy(&to, &from, shape.bytes),
                        }
                    }?;
                }
            }
            if let Some(done) = timed {
                done.get().abi().start_ts.store(start, Relaxed);
                done.get().abi().end_ts.store(clock::now(), Relaxed);
            }
            Ok(())
        })
    }
}
