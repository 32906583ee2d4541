//! Copies and fills, by a GPU's copy engines or by the runtime's kernels.
//!
//! Any thread may call anything here. Each queue is created when it is first needed.

mod dma;
mod engine;
mod route;
mod shader;

pub use route::Route;

use std::sync::{Arc, Mutex};

use self::engine::{Booking, Engine};
use self::shader::{Job, ShaderQueue};
use super::builtins::Transfer;
use super::context::Context;
use super::failure::{Cause, Failure};
use super::memory::Allocation;
use super::process::Gpu;
use super::queue::{ComputeQueue, QueueOptions, SdmaEngine, SdmaQueue};
use super::runaway::Guarded;
use super::signal::SignalRef;
use super::sync::{Lazy, lock};
use crate::Result;

/// When a transfer starts, and how it reports its end.
pub struct Completion<'a> {
    /// It starts once each of these is zero.
    pub after: &'a [SignalRef<'a>],
    /// It decrements this.
    pub done: SignalRef<'a>,
    /// Whether it writes its start and end into `done`, in GPU ticks.
    pub timestamps: bool,
}

/// The queues that the runtime has for itself on one GPU.
pub struct Engines {
    /// For work that a thread waits for. It never waits for a user's signal, so it always moves.
    utility: Lazy<ShaderQueue>,
    asynchronous: Lazy<ShaderQueue>,
    /// By [`Route::engine`].
    dma: Vec<Engine>,
    /// What a failed transfer may still use. Declared after the queues, so dropped after them.
    stranded: Guarded<Mutex<Vec<Box<dyn Send>>>>,
    /// The host memory that accepted copies pass through, one at a time.
    pub(super) staging: Guarded<Lazy<Arc<Mutex<Allocation>>>>,
    context: Arc<Context>,
    gpu: usize,
}

impl Engines {
    pub fn new(context: Arc<Context>, gpu: usize) -> Self {
        let (utility, asynchronous) = Default::default();
        let stranded = context.runaway.guard(Mutex::default());
        let staging = context.runaway.guard(Lazy::default());
        let engines = Route::count(&context.process.gpus[gpu].node);
        let dma = (0..engines).map(|_| Engine::default()).collect();
        Self { utility, asynchronous, dma, stranded, staging, context, gpu }
    }

    fn gpu(&self) -> &Gpu {
        &self.context.process.gpus[self.gpu]
    }

    /// Makes the GPU ready for other queues: the utility queue comes first (Q12), and drops any
    /// older code that the caches hold at the built-in code's address (L5).
    pub fn prepare(&self) -> Result<()> {
        self.utility().map(drop)
    }

    fn utility(&self) -> Result<&ShaderQueue> {
        self.utility_noting(|| ())
    }

    /// `created` is called if this call creates the queue.
    fn utility_noting(&self, created: impl FnOnce()) -> Result<&ShaderQueue> {
        self.gpu().check()?;
        self.utility
            .get_or_build(|| {
                let queue = ShaderQueue::create_small(&self.context, self.gpu())?;
                self.run_on(&queue, Job::InvalidateCode)?;
                created();
                Ok(queue)
            })
            .map(ShaderQueue::announced)
    }

    /// The runtime's own AQL queue that has this address.
    pub fn own_queue(&self, address: u64) -> Option<&ComputeQueue> {
        let queues = [&self.utility, &self.asynchronous].into_iter().filter_map(Lazy::get);
        queues
            .map(ShaderQueue::queue)
            .find(|it| std::ptr::from_ref(it.ring().abi()) as u64 == address)
    }

    /// The best way to copy between this GPU's VRAM and a peer's.
    pub fn route_to(&self, peer: &Gpu) -> Result<Route> {
        let rank = peer.index - usize::from(peer.index > self.gpu);
        Ok(Route::to_peer(&self.gpu().node, self.gpu().link_to(peer)?, rank))
    }

    /// The route that serves in place of this one, for anything but a copy from the host (B12).
    pub fn not_uploading(&self, route: Route) -> Route {
        match route {
            Route::ToDevice if self.gpu().chip.family.sdma.first_engine_only_uploads => {
                Route::ToHost
            }
            _ => route,
        }
    }

    /// Whether the route's copy engine has none of this process's transfers left to make.
    pub fn is_idle(&self, route: Route) -> bool {
        self.engine(route).is_none_or(Engine::is_idle)
    }

    fn engine(&self, route: Route) -> Option<&Engine> {
        let is_wanted = self.context.config.use_sdma && self.gpu().has_copy_engines();
        self.dma.get(route.engine()? as usize).filter(|_| is_wanted)
    }

    #[inline]
    fn dma(&self, route: Route) -> Result<Option<&SdmaQueue>> {
        self.gpu().check()?;
        let ready = route.engine().and_then(|number| self.dma.get(number as usize)?.ready());
        ready.map_or_else(|| self.first_dma(route), |queue| Ok(Some(queue)))
    }

    #[inline(never)]
    fn first_dma(&self, route: Route) -> Result<Option<&SdmaQueue>> {
        let (gpu, Some(engine)) = (self.gpu(), self.engine(route)) else { return Ok(None) };
        let can_choose = self.context.process.can_choose_sdma_engine();
        let (rules, for_host) = (gpu.chip.family.sdma, gpu.node.properties.num_sdma_engines);
        let choice = match (route, rules.upload_engine) {
            (Route::Xgmi(place), _) if can_choose => {
                SdmaEngine::Numbered(for_host.saturating_add(place))
            }
            (Route::Xgmi(_), _) => SdmaEngine::AnyXgmi,
            (_, Some(upload)) if can_choose => {
                SdmaEngine::Numbered((upload + u32::from(route == Route::ToHost)) % for_host.max(1))
            }
            // An older driver deals out the engines in turn, from the first (B12).
            (Route::ToHost, _) if rules.first_engine_only_uploads => {
                self.dma(Route::ToDevice).map(|_| SdmaEngine::Any)?
            }
            _ => SdmaEngine::Any,
        };
        (engine.queue(|| SdmaQueue::create(&self.context, gpu, choice)))
            .map_err(|error| error.context(format_args!("cannot create a copy queue on {gpu}")))
    }

    /// Books the route's copy engine if it cannot wait for `after` (B7). The caller then waits in
    /// its place and starts the copy, which needs nothing more from the driver. Started at once,
    /// such a copy would be made by a kernel.
    #[inline]
    pub fn book_unless_able_to_wait(
        &self,
        route: Route,
        after: &[SignalRef<'_>],
    ) -> Result<Option<Booking>> {
        let gpu = self.gpu();
        if !gpu.chip.family.sdma.polls_pass_early || after.iter().all(|it| it.load() == 0) {
            return Ok(None);
        }
        gpu.host_link(&self.context.process)?;
        Ok(self.dma(route)?.and(self.engine(route)).map(Engine::book))
    }

    /// Starts a transfer.
    ///
    /// # Safety
    ///
    /// The memory is mapped on this GPU. It and the signals stay valid until the transfer is done.
    #[inline]
    pub unsafe fn start(
        &self,
        route: Route,
        transfer: Transfer,
        completion: &Completion<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        if unsafe { self.try_dma(route, &transfer, completion) }? {
            return Ok(());
        }
        // SAFETY: the caller's promise.
        unsafe { self.start_kernel(transfer, completion) }
    }

    #[inline(never)]
    unsafe fn start_kernel(&self, transfer: Transfer, completion: &Completion<'_>) -> Result<()> {
        self.prepare()?;
        let queue = self.asynchronous.get_or_build(|| self.create_asynchronous())?.announced();
        queue.queue().check()?;
        if completion.timestamps {
            queue.queue().set_profiling(true)?;
        }
        // SAFETY: the caller's promise.
        unsafe { queue.submit(Job::Transfer(transfer), completion.after, completion.done) }
    }

    fn create_asynchronous(&self) -> Result<ShaderQueue> {
        let (context, gpu) = (Arc::downgrade(&self.context), self.gpu);
        let report = move |failure: &Failure| {
            // A failure of the whole GPU has been reported already.
            if let (Cause::Exception(_), Some(context)) = (failure.cause, context.upgrade()) {
                context.report(gpu, failure);
            }
        };
        let options =
            QueueOptions { on_failure: Some(Box::new(report)), ..QueueOptions::new(1024) };
        ShaderQueue::create(&self.context, self.gpu(), options)
    }

    /// Makes a transfer, and waits for it. On a copy engine it queues behind started transfers.
    ///
    /// # Safety
    ///
    /// The memory is mapped on this GPU, and nothing else uses the destination. After an error the
    /// GPU may still use the memory: see [`Self::keep_until_shutdown`].
    pub unsafe fn run(&self, route: Route, transfer: Transfer) -> Result<()> {
        let on_engine = self.wait_for(None, |done| {
            // SAFETY: the caller's promise, and this waits.
            unsafe {
                self.try_dma(route, &transfer, &Completion { after: &[], done, timestamps: false })
            }
        })?;
        if on_engine { Ok(()) } else { self.run_on(self.utility()?, Job::Transfer(transfer)) }
    }

    /// Starts a transfer by a kernel, which never waits for other work. After [`Self::prepare`],
    /// only a failure of the GPU or the queue stops it.
    ///
    /// # Safety
    ///
    /// As for [`Self::run`], and the caller goes on to [`Self::finish`].
    pub(super) unsafe fn begin(&self, transfer: Transfer, done: SignalRef<'_>) -> Result<()> {
        done.store(1);
        // SAFETY: the caller's promise.
        unsafe { self.utility()?.submit(Job::Transfer(transfer), &[], done) }
    }

    /// Waits for what [`Self::begin`] started.
    pub(super) fn finish(&self, done: SignalRef<'_>) -> Result<()> {
        self.wait_until_done(Some(self.utility()?), done)
    }

    /// Makes the GPU forget all cached code, and waits for that (L5).
    pub fn invalidate_code(&self) -> Result<()> {
        // A new utility queue begins with that.
        let mut is_new = false;
        let queue = self.utility_noting(|| is_new = true)?;
        if is_new { Ok(()) } else { self.run_on(queue, Job::InvalidateCode) }
    }

    /// Writes to memory the stores that the GPU's caches hold, and waits for that (M3).
    pub fn write_back(&self) -> Result<()> {
        // No kernel has run before the utility queue exists.
        self.utility.get().map_or(Ok(()), |queue| self.run_on(queue, Job::WriteBack))
    }

    /// Takes what a transfer that returned an error used. If the transfer had started, which only
    /// a failure of the GPU or the queue can follow, that is kept until the queues are gone.
    pub fn keep_until_shutdown(&self, used: impl Send + 'static) {
        if self.gpu().check().is_err()
            || self.utility.get().is_some_and(|it| it.queue().check().is_err())
        {
            lock(&self.stranded).push(Box::new(used));
        }
    }

    /// Returns whether a copy engine took the transfer.
    unsafe fn try_dma(
        &self,
        route: Route,
        transfer: &Transfer,
        completion: &Completion<'_>,
    ) -> Result<bool> {
        let route = if matches!(transfer, Transfer::Fill { .. }) {
            self.not_uploading(route)
        } else {
            route
        };
        let Some(queue) = self.dma(route)? else { return Ok(false) };
        let link = self.gpu().host_link(&self.context.process)?;
        // SAFETY: as for `start`.
        unsafe { queue.submit(|commands| dma::encode(commands, link, transfer, completion)) }
    }

    fn run_on(&self, queue: &ShaderQueue, job: Job) -> Result<()> {
        // SAFETY: this waits for the job, and a transfer's memory is vouched for by `run`'s caller.
        self.wait_for(Some(queue), |done| unsafe { queue.submit(job, &[], done) }.map(|()| true))
            .map(drop)
    }

    /// Waits for what `submit` starts, if it says that it started something.
    fn wait_for(
        &self,
        queue: Option<&ShaderQueue>,
        submit: impl FnOnce(SignalRef<'_>) -> Result<bool>,
    ) -> Result<bool> {
        let done = self.context.signals.create(1, self.context.config.notify)?;
        if !submit(done.get())? {
            return Ok(false);
        }
        let outcome = self.wait_until_done(queue, done.get());
        outcome.map(|()| true).inspect_err(|_| lock(&self.stranded).push(Box::new(done)))
    }

    fn wait_until_done(&self, queue: Option<&ShaderQueue>, done: SignalRef<'_>) -> Result<()> {
        let check = || queue.map_or_else(|| self.gpu().check(), |queue| queue.queue().check());
        self.context.signals.events.wait_forever([done.event_id()], || {
            if done.load() == 0 { Some(Ok(())) } else { check().err().map(Err) }
        })
    }
}
