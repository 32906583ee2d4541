//! Copies that start behind signals, and decrement one at their end.
//!
//! The copies of one GPU and route finish in the order in which they were accepted, as on one copy
//! engine. HIP relies on that, and names no dependency between them. Nearly every copy goes straight
//! to the route's [`Channel`]. One that cannot joins the route's backlog, and so does every later
//! one until the backlog is empty. The background thread takes each in turn:
//!
//! 1. It waits for the copy's signals, and offers the copy to the channel again.
//! 2. Failing that, it waits until the channel is empty, and offers it once more.
//! 3. Failing that too, it makes a blocking copy, and decrements the signal itself.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::background::Background;
use super::blocking::Transfers;
use super::channel::Channel;
use super::engine_queue::Ending;
use super::place::Place;
use super::request::Request;
use super::route::Route;
use super::staging;
use crate::context::Transfer;
use crate::driver::Adapter;
use crate::error::{Error, Result};
use crate::machine::GpuIndex;
use crate::memory::{Allocation, UntilStopped, svm};
use crate::queue::ComputeQueue;
use crate::signal::{Notify, Signal, SignalRef, StampClock};
use crate::sync::{Lazy, Mutex, rank};
use crate::time;

const WORK: &str = "an asynchronous copy";

/// Who should make a copy, when it may start, and how it reports its end.
#[derive(Clone, Copy)]
pub struct Order<'a> {
    pub gpu: Option<GpuIndex>,
    pub route: Option<Route>,
    /// It starts once each of these has been zero.
    pub after: &'a [SignalRef<'a>],
    /// It decrements this.
    pub done: SignalRef<'a>,
    /// Whether it writes its start and end into `done`.
    pub timed: bool,
    /// Whether it follows another part of one job, whose start `done` then keeps.
    pub is_later_part: bool,
}

impl Order<'_> {
    #[inline]
    fn ending(&self) -> Ending {
        match (self.timed, self.is_later_part) {
            (false, _) => Ending::Plain,
            (true, false) => Ending::Timed,
            (true, true) => Ending::TimedEnd,
        }
    }

    /// The route that was asked for. A GPU that stands in for the named one may have no such engine.
    #[inline]
    fn route_on(&self, gpu: GpuIndex) -> Option<Route> {
        self.route.filter(|_| self.gpu == Some(gpu))
    }
}

/// Dropping it, and then the session, ends the copies that have not been made.
pub struct AsyncCopies(Arc<Copier>);

struct Copier {
    background: Background,
    /// By GPU, and then by [`Route::number`].
    routes: Vec<Vec<RouteState>>,
    /// By GPU: the host memory that its staged copies pass through. Only the thread uses it.
    staging: Vec<Lazy<Arc<Allocation>, { rank::COPY_ROUTE }>>,
    transfers: Arc<Transfers>,
}

#[derive(Default)]
struct RouteState {
    channel: Lazy<Channel, { rank::COPY_ROUTE }>,
    /// Changed under the lock of `backlog`.
    has_backlog: AtomicBool,
    /// The copies behind the one that the thread is working on.
    backlog: Mutex<VecDeque<WaitingCopy>>,
    /// The channel clears it to say that it is empty. Declared after the channel, which may hold it.
    drained: Lazy<UntilStopped<Signal>, { rank::COPY_ROUTE }>,
}

/// A copy in a backlog, with all that it needs from the driver.
struct WaitingCopy {
    request: Request,
    /// The GPU and the route, unless only the CPU is concerned.
    route: Option<(GpuIndex, Route)>,
    /// What that GPU must do, if it reaches both ends.
    direct: Option<Transfer>,
    staging: Option<Arc<Allocation>>,
    after: Vec<Signal>,
    done: Signal,
    ending: Ending,
}

impl AsyncCopies {
    pub fn new(transfers: Arc<Transfers>) -> Self {
        transfers.engines_may_wait.store(true, Relaxed);
        let gpus = &transfers.context.connection.gpus;
        let routes = |gpu: &Adapter| (0..=Route::count(&gpu.node)).map(|_| RouteState::default());
        Self(Arc::new(Copier {
            background: Background::new(transfers.context.clone()),
            routes: gpus.iter().map(|gpu| routes(gpu).collect()).collect(),
            staging: gpus.iter().map(|_| Lazy::default()).collect(),
            transfers,
        }))
    }

    /// Whether the route's copy engine has none of this session's copies left to make.
    pub fn is_idle(&self, gpu: &Adapter, route: Route) -> bool {
        let state = self.0.state(gpu.index, route);
        let is_busy = matches!(state.channel.get(), Some(Channel::Engine(it)) if !it.is_idle());
        !is_busy && !state.has_backlog.load(Relaxed)
    }

    /// Whether the `amd_queue_t` at `address` is that of a queue which the core has made for copies.
    pub fn is_own_queue(&self, address: u64) -> bool {
        self.own_queue(address).is_some()
    }

    /// As [`ComputeQueue::set_profiling`], if the address [is such a queue's](Self::is_own_queue).
    pub fn set_profiling(&self, address: u64, on: bool) -> Option<Result<()>> {
        self.own_queue(address).map(|queue| queue.set_profiling(on))
    }

    fn own_queue(&self, address: u64) -> Option<&ComputeQueue> {
        let channels = self.0.routes.iter().flatten().filter_map(|it| match it.channel.get()? {
            Channel::Kernels(kernels) => Some(kernels.queue()),
            Channel::Engine(_) => None,
        });
        let mut queues = self.0.transfers.existing_queues().chain(channels);
        queues.find(|it| std::ptr::from_ref(it.ring().abi()) as u64 == address)
    }

    /// Accepts a copy that is not empty, and whose ends have been located.
    ///
    /// # Safety
    ///
    /// Both boxes and the signals are valid, and the destination is left alone, until it is done.
    #[inline(always)]
    pub unsafe fn start(&self, request: &mut Request, order: &Order<'_>) -> Result<()> {
        let (copier, context) = (&self.0, &self.0.transfers.context);
        let mut direct = request.direct(&context.connection, order.gpu);
        if direct.is_none() {
            // SAFETY: the caller lends both boxes.
            unsafe { copier.find_opened_ends(request, order.gpu) };
            direct = request.direct(&context.connection, order.gpu);
        }
        let Some((gpu, transfer)) = direct else { return copier.accept(request, None, order) };
        let route = Route::for_copy(context, gpu, request, order.route_on(gpu.index))?;
        let (state, channel) = (copier.state(gpu.index, route), copier.channel(gpu, route)?);
        channel.prepare(order.timed)?;
        if order.timed {
            copier.transfers.gpu(gpu.index).start_clock()?;
            order.done.set_stamp_clock(StampClock::Gpu(gpu.index));
        }
        // Acquire: the backlog's last copy was handed on, or made, before this one.
        if !state.has_backlog.load(Acquire) {
            let (engines, ending) = (&copier.transfers.engines, order.ending());
            let Order { after, done, .. } = *order;
            let may_gang = matches!(route, Route::Xgmi(_)) && order.route.is_none();
            // SAFETY: the caller vouches for the boxes and the signals, and the GPU reaches both.
            if unsafe {
                may_gang
                    && engines[gpu.index].try_submit_ganged(
                        (route, request),
                        &transfer,
                        after,
                        done,
                        ending,
                    )?
                    || channel.try_submit(&transfer, after, done, ending)?
            } {
                return Ok(());
            }
        }
        copier.accept(request, Some((gpu, route, transfer)), order)
    }

    /// Accepts the exchange of a line's two ends, which have been located and do not overlap. It is
    /// made through host memory, and in no order with the copies of a route.
    ///
    /// # Safety
    ///
    /// Both ends are valid and writable, and left alone, until it is done.
    pub unsafe fn swap(&self, request: &Request, order: &Order<'_>) -> Result<()> {
        let copier = self.0.clone();
        let mut job = copier.acquire_for(request, None, order)?;
        self.0.background.run_after(std::mem::take(&mut job.after), move || {
            let start = time::now();
            // SAFETY: the caller vouched for both ends.
            match unsafe { copier.exchange(&job) } {
                Ok(()) => complete_on_host(&job.done, job.ending, start),
                Err(error) => copier.report(&job, error),
            }
        });
        Ok(())
    }

    /// Makes now the queues that the GPU's copies to and from the host, and within VRAM, will need.
    pub fn preload(&self, gpu: &Adapter) -> Result<()> {
        self.0.transfers.prepare(gpu)?;
        let routes = [Route::Shader, Route::ToDevice, Route::ToHost];
        routes.into_iter().try_for_each(|route| self.0.channel(gpu, route)?.prepare(false))
    }

    /// Runs `work` on the background thread once each of `after` has been zero, and then decrements
    /// `done`. It needs `gpu`, and a report of its failure calls it `name`.
    pub fn run_after(
        &self,
        (name, gpu): (&'static str, Option<GpuIndex>),
        after: Vec<Signal>,
        done: Option<Signal>,
        work: impl FnOnce() -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let copier = self.0.clone();
        copier.background.prepare(gpu.into_iter())?;
        self.0.background.run_after(after, move || match work() {
            Ok(()) => done.iter().for_each(decrement),
            Err(error) => copier.background.report(name, gpu.as_slice(), error),
        });
        Ok(())
    }
}

impl Drop for AsyncCopies {
    fn drop(&mut self) {
        self.0.background.stop();
    }
}

fn decrement(signal: &Signal) {
    signal.get().update(|word| word.fetch_sub(1, AcqRel));
}

/// Ends work that the background thread began at `start`.
fn complete_on_host(signal: &Signal, ending: Ending, start: u64) {
    let done = signal.get();
    if ending != Ending::Plain {
        let keeps_start =
            ending == Ending::TimedEnd && matches!(done.stamp_clock(), Some(StampClock::Host));
        done.set_stamps([if keeps_start { done.stamps()[0] } else { start }, time::now()]);
        done.set_stamp_clock(StampClock::Host);
    }
    decrement(signal);
}

impl Copier {
    #[inline]
    fn state(&self, gpu: GpuIndex, route: Route) -> &RouteState {
        &self.routes[gpu][route.number()]
    }

    #[inline]
    fn channel(&self, gpu: &Adapter, route: Route) -> Result<&Channel> {
        gpu.check()?;
        self.state(gpu.index, route).channel.get().map_or_else(|| self.open(gpu, route), Ok)
    }

    #[cold]
    fn open(&self, gpu: &Adapter, route: Route) -> Result<&Channel> {
        self.state(gpu.index, route).channel.get_or_build(|| {
            if let Some(engine) = self.transfers.engines[gpu.index].queue(route)? {
                return Ok(Channel::Engine(engine.clone()));
            }
            self.transfers.prepare(gpu)?;
            Channel::of_kernels(self.transfers.gpu(gpu.index))
        })
    }

    /// Notes the pageable ends that the program has opened to the GPU, by a lock or as shared
    /// virtual memory. Their pages may be in VRAM, from where the CPU's copying would take them.
    ///
    /// # Safety
    ///
    /// The GPU may read the source and write the destination.
    #[inline(never)]
    unsafe fn find_opened_ends(&self, request: &mut Request, preferred: Option<GpuIndex>) {
        let Some(gpu) = request.owners().next().or(preferred) else { return };
        let context = &self.transfers.context;
        for (end, write) in [(&mut request.to, true), (&mut request.from, false)] {
            if let Place::Pageable { address } = end.place
                && let Ok(pages) = svm::pages(address.0, end.span(request.extent))
                // SAFETY: the caller lends the box, to be used so.
                && unsafe { context.locks.svm.confirm_access(&context.connection.gpus[gpu], pages, write) }
            {
                end.place = Place::Opened { address, gpu };
            }
        }
    }

    /// Leaves a copy to the background thread.
    #[inline(never)]
    fn accept(
        self: &Arc<Self>,
        request: &Request,
        direct: Option<(&Adapter, Route, Transfer)>,
        order: &Order<'_>,
    ) -> Result<()> {
        let mut copy = self.acquire_for(request, direct, order)?;
        let Some((gpu, route)) = copy.route else {
            self.hand_to_thread(copy);
            return Ok(());
        };
        let (state, context) = (self.state(gpu, route), &self.transfers.context);
        let new_signal = || context.signals.create(0, Notify::Interrupt);
        state.drained.get_or_build(|| new_signal().map(|it| context.deferred.guard(it)))?;
        // A signal that is zero now has been waited for, whatever it holds later.
        copy.after.retain(|signal| signal.get().load() != 0);
        let mut backlog = state.backlog.lock();
        if state.has_backlog.swap(true, Relaxed) {
            backlog.push_back(copy);
        } else {
            drop(backlog);
            self.hand_to_thread(copy);
        }
        Ok(())
    }

    fn acquire_for(
        &self,
        request: &Request,
        direct: Option<(&Adapter, Route, Transfer)>,
        order: &Order<'_>,
    ) -> Result<WaitingCopy> {
        let context = &self.transfers.context;
        let route = match (direct, request.owners().next().or(order.gpu)) {
            (Some((gpu, route, _)), _) => Some((gpu.index, route)),
            (None, None) => None,
            (None, Some(gpu)) => {
                let (adapter, wanted) = (&context.connection.gpus[gpu], order.route_on(gpu));
                Some((gpu, Route::for_copy(context, adapter, request, wanted)?))
            }
        };
        self.background.prepare(request.owners())?;
        self.transfers.reserve_for(request)?;
        // The GPU that writes the memory owns it, so late writes after its failure harm nobody.
        let staging = request.owners().next().filter(|_| direct.is_none()).map(|gpu| {
            let near = &context.connection.gpus[gpu];
            let allocate = || self.transfers.allocate_staging(near, staging::MOST_BYTES);
            self.staging[gpu].get_or_build(allocate).cloned()
        });
        let share = |signal: &SignalRef<'_>| {
            context.signals.retain(*signal).ok_or_else(|| Error::invalid("a signal was destroyed"))
        };
        Ok(WaitingCopy {
            request: request.clone(),
            route,
            direct: direct.map(|(.., transfer)| transfer),
            staging: staging.transpose()?,
            after: order.after.iter().map(share).collect::<Result<_>>()?,
            done: share(&order.done)?,
            ending: order.ending(),
        })
    }

    fn hand_to_thread(self: &Arc<Self>, mut copy: WaitingCopy) {
        let copier = self.clone();
        self.background.run_after(std::mem::take(&mut copy.after), move || copier.when_due(copy));
    }

    /// The copy's signals have been zero.
    fn when_due(self: &Arc<Self>, copy: WaitingCopy) {
        let state = copy.route.map(|(gpu, route)| self.state(gpu, route));
        let Some((channel, drained)) = state.and_then(|it| it.channel.get().zip(it.drained.get()))
        else {
            return self.finish(&copy, self.make(&copy));
        };
        let marked = self.offer(&copy).and_then(|is_taken| match is_taken {
            true => Ok(false),
            // SAFETY: the route keeps the signal, and gives the thread one copy at a time.
            false => unsafe { channel.mark(drained.get()) }.map(|()| true),
        });
        let Ok(true) = marked else { return self.finish(&copy, marked.map(drop)) };
        let copier = self.clone();
        self.background.run_after(vec![Signal::clone(drained)], move || {
            let made = copier.offer(&copy).and_then(|is_taken| match is_taken {
                true => Ok(()),
                false => copier.make(&copy),
            });
            copier.finish(&copy, made);
        });
    }

    /// Returns whether the route's channel has taken the copy.
    fn offer(&self, copy: &WaitingCopy) -> Result<bool> {
        let Some(((gpu, route), transfer)) = copy.route.zip(copy.direct) else { return Ok(false) };
        let channel = self.channel(&self.transfers.context.connection.gpus[gpu], route)?;
        // SAFETY: the caller of `start` vouched for the boxes and the signal.
        unsafe { channel.try_submit(&transfer, &[], copy.done.get(), copy.ending) }
    }

    fn make(&self, copy: &WaitingCopy) -> Result<()> {
        let start = time::now();
        // SAFETY: the caller of `start` vouched for the boxes.
        unsafe { self.copy_for(copy, &copy.request) }?;
        complete_on_host(&copy.done, copy.ending, start);
        Ok(())
    }

    /// # Safety
    ///
    /// Both boxes are valid. Only the background thread calls this, so it has the job's staging.
    unsafe fn copy_for(&self, job: &WaitingCopy, request: &Request) -> Result<()> {
        // SAFETY: the caller vouches for the boxes and the staging.
        unsafe {
            match job.staging.as_ref().filter(|_| request.owners().next().is_some()) {
                Some(memory) => self.transfers.copy_staged(request, memory, &|_| ()),
                None => self.transfers.copy(request),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Self::copy_for`], and both ends of the job's line are writable.
    unsafe fn exchange(&self, job: &WaitingCopy) -> Result<()> {
        let Request { to, from, extent } = &job.request;
        let mut kept = vec![0_u8; extent.bytes.min(staging::MOST_BYTES) as usize];
        let aside = Place::unknown(kept.as_mut_ptr() as u64);
        for (corner, piece) in extent.pieces(staging::MOST_BYTES) {
            let (first, second) = (from.at(corner).place, to.at(corner).place);
            for (to, from) in [(&aside, &second), (&second, &first), (&first, &aside)] {
                // SAFETY: each is a piece of an end, or the vector, which is as long as a piece.
                unsafe {
                    self.copy_for(job, &Request::line(to.clone(), from.clone(), piece.bytes))
                }?;
            }
        }
        Ok(())
    }

    fn report(&self, copy: &WaitingCopy, error: Error) {
        let gpus = copy.request.owners().chain(copy.route.map(|(gpu, _)| gpu));
        self.background.report(WORK, &gpus.collect::<Vec<_>>(), error);
    }

    /// Goes on to the route's next copy.
    fn finish(self: &Arc<Self>, copy: &WaitingCopy, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.report(copy, error);
        }
        let Some((gpu, route)) = copy.route else { return };
        let state = self.state(gpu, route);
        let mut backlog = state.backlog.lock();
        let next = backlog.pop_front();
        // Release: pairs with the load in `start`.
        state.has_backlog.store(next.is_some(), Release);
        drop(backlog);
        next.into_iter().for_each(|copy| self.hand_to_thread(copy));
    }
}
