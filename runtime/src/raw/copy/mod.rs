//! Copies and fills, by a GPU's copy engines or by the runtime's kernels.
//!
//! Any thread may call anything here. Each queue is created when it is first needed.

mod dma;
mod shader;

use std::sync::{Arc, Mutex};

use self::shader::{Job, ShaderQueue};
use super::builtins::Transfer;
use super::context::Context;
use super::failure::{Cause, Failure};
use super::process::Gpu;
use super::queue::{QueueOptions, SdmaQueue};
use super::signal::SignalRef;
use super::sync::{Lazy, lock};
use crate::Result;

/// Who should make a transfer. The kernels make whatever a copy engine cannot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The runtime's kernels, which are the fastest within VRAM.
    Shader,
    /// A copy engine. Each direction has its own queue, so that the two overlap.
    ToDevice,
    ToHost,
}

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
    /// Absent if the driver had none to give.
    dma: [Lazy<Option<SdmaQueue>>; 2],
    /// What a failed transfer may still use. Declared after the queues, so dropped after them.
    stranded: Mutex<Vec<Box<dyn Send>>>,
    context: Arc<Context>,
    gpu: usize,
}

impl Engines {
    pub fn new(context: Arc<Context>, gpu: usize) -> Self {
        let (utility, asynchronous, dma, stranded) = Default::default();
        Self { utility, asynchronous, dma, stranded, context, gpu }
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
        self.gpu().check()?;
        self.utility.get_or_build(|| {
            let queue = ShaderQueue::create(&self.context, self.gpu(), QueueOptions::new(64))?;
            self.run_on(&queue, Job::InvalidateCode)?;
            Ok(queue)
        })
    }

    fn dma(&self, route: Route) -> Result<Option<&SdmaQueue>> {
        self.gpu().check()?;
        let queue = match route {
            Route::ToDevice if self.context.config.use_sdma => &self.dma[0],
            Route::ToHost if self.context.config.use_sdma => &self.dma[1],
            _ => return Ok(None),
        };
        let create = || match SdmaQueue::create(&self.context, self.gpu()) {
            Ok(queue) => Ok(Some(queue)),
            // All processes share a few such queues (B3).
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::ENOSPC)) => {
                Ok(None)
            }
            Err(error) => {
                Err(error.context(format_args!("cannot create a copy queue on {}", self.gpu())))
            }
        };
        Ok(queue.get_or_build(create)?.as_ref())
    }

    /// Starts a transfer.
    ///
    /// # Safety
    ///
    /// The memory is mapped on this GPU. It and the signals stay valid until the transfer is done.
    pub unsafe fn start(
        &self,
        route: Route,
        transfer: Transfer,
        completion: &Completion<'_>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        if unsafe { self.try_dma(route, transfer, completion) }? {
            return Ok(());
        }
        self.prepare()?;
        let queue = self.asynchronous.get_or_build(|| self.create_asynchronous())?;
        queue.queue().check()?;
        if completion.timestamps {
            queue.enable_timestamps();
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
                self.try_dma(route, transfer, &Completion { after: &[], done, timestamps: false })
            }
        })?;
        if on_engine { Ok(()) } else { self.run_on(self.utility()?, Job::Transfer(transfer)) }
    }

    /// Makes the GPU forget all cached code, and waits for that (L5).
    pub fn invalidate_code(&self) -> Result<()> {
        self.run_on(self.utility()?, Job::InvalidateCode)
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
        transfer: Transfer,
        completion: &Completion<'_>,
    ) -> Result<bool> {
        let Some(queue) = self.dma(route)? else { return Ok(false) };
        let link = self.gpu().host_link(&self.context.process)?;
        let Some(commands) = dma::encode(self.gpu(), link, transfer, completion) else {
            return Ok(false);
        };
        // SAFETY: as for `start`.
        unsafe { queue.submit(&commands) }.map(|()| true)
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
        let check = || queue.map_or_else(|| self.gpu().check(), |queue| queue.queue().check());
        let outcome = self.context.signals.events.wait_forever([done.get().event_id()], || {
            if done.get().load() == 0 { Some(Ok(true)) } else { check().err().map(Err) }
        });
        outcome.inspect_err(|_| lock(&self.stranded).push(Box::new(done)))
    }
}
