//! The library's state between the first `hsa_init` and the last `hsa_shut_down`.
//!
//! A call holds the state until it returns, so a shutdown never takes it from under another thread.
//! Whoever lets go last tears it down, and the next `hsa_init` waits for that.

use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use hsa_core::context::Hooks;
use hsa_core::driver::machine_lacks_amd_gpu;
use hsa_core::machine::GpuIndex;
use hsa_core::machine::config::Config;
use hsa_core::memory::{DeferredFrees, Memory, UntilStopped};
use hsa_core::report::say;
use hsa_core::signal::{SignalPool, Watcher};
use hsa_core::sync::{ProcessLock, lock, rank};
use hsa_core::transfer::AsyncCopies;
use hsa_core::{Gpu, Session};

use crate::agent::Agents;
use crate::code::{Code, debugger};
use crate::failures::SystemHandlers;
use crate::handle::{Handle, Kind, Registry};
use crate::images::Images;
use crate::imports::Imports;
use crate::patience;
use crate::prefetches::Prefetches;
use crate::published::{Held, Published};
use crate::queue::Queues;
use crate::status::{Outcome, Refusal, Status};
use crate::tools::callbacks::QueueNotifier;
use crate::vmem::PhysicalHandles;

/// Fields are dropped in this order: the GPU stops before its code and memory go.
pub struct Library {
    /// Runs clients' signal handlers.
    pub handlers: Worker,
    pub copies: AsyncCopies,
    pub prefetches: Arc<Prefetches>,
    pub queues: Queues,
    pub traced: crate::trace::Work,
    /// The core's, which allocating and freeing then reach in one load.
    pub memory: Arc<Memory>,
    pub session: Arc<Session>,
    pub code: UntilStopped<Code>,
    pub images: UntilStopped<Images>,
    pub imports: UntilStopped<Imports>,
    pub physical: PhysicalHandles,
    pub agents: Agents,
    pub signal_groups: Registry<Vec<Handle>>,
    pub system_handlers: Arc<SystemHandlers>,
    pub queue_notifier: QueueNotifier,
    /// Relaxed: a client orders its copies after the call that sets it.
    pub times_copies: AtomicBool,
    _presence: Presence,
}

impl Drop for Library {
    fn drop(&mut self) {
        // They may be waiting for work that the threads will never do.
        self.queues.stop_all();
    }
}

/// A thread that starts when it is first needed.
pub struct Worker {
    name: &'static str,
    watcher: Mutex<Option<Watcher>>,
}

impl Worker {
    fn new(name: &'static str) -> Self {
        Self { name, watcher: Mutex::new(None) }
    }

    pub fn with(&self, session: &Session, add: impl FnOnce(&Watcher)) -> Outcome {
        match &mut *lock(&self.watcher) {
            Some(watcher) => add(watcher),
            absent => add(absent.insert(Watcher::start(self.name, session.signals(), ())?)),
        }
        Ok(())
    }
}

/// Dropped last of all that a library has. It destroys the signals that clients left in the pool.
struct Presence(Arc<SignalPool>, DeferredFrees);

impl Drop for Presence {
    fn drop(&mut self) {
        let Self(pool, deferred) = self;
        GENERATION.fetch_add(1, Ordering::Relaxed);
        pool.events.wake_all();
        // SAFETY: the signals are kept until every queue has stopped.
        let take = |handle| unsafe { pool.take(handle) };
        pool.held_by_handle().for_each(|handle| drop(deferred.guard(take(handle))));
        USERS.lock().present = false;
        GONE.notify_all();
    }
}

#[derive(Default)]
struct Users {
    count: i32,
    /// Whether a library exists, though it may have been shut down.
    present: bool,
}

static USERS: ProcessLock<Users, { rank::START }> = ProcessLock::new();
static GONE: Condvar = Condvar::new();
/// It is never freed. A forked child gets a new one, since its parent's threads are counted there.
static RUNNING: AtomicPtr<Published<Library>> = AtomicPtr::new(std::ptr::null_mut());
/// It is never freed, since signal operations use it with no lock.
static SIGNALS: AtomicPtr<SignalPool> = AtomicPtr::new(std::ptr::null_mut());

/// It is odd while a library exists, and never comes back to a value.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// How long the GPUs go on at a shutdown, for a handler that may be waiting for their work.
const TIME_FOR_A_HANDLER: Duration = Duration::from_secs(1);
/// How long `hsa_init` waits for calls that began before the last shutdown.
const PATIENCE: Duration = Duration::from_secs(10);

#[inline]
fn published() -> Option<&'static Published<Library>> {
    // SAFETY: it is null, or a box that is never freed.
    unsafe { RUNNING.load(Ordering::Acquire).as_ref() }
}

/// The library, unless it is shut down or this is a forked child's copy (P3).
#[inline]
pub fn running() -> Outcome<Held<'static, Library>> {
    // In this order, since a child's `hsa_init` forgets the parent's library before its signals.
    let is_own = signals().is_some_and(|pool| !pool.mark.is_inherited());
    let held = published().filter(|_| is_own).and_then(Published::hold);
    held.ok_or_else(|| Status::NOT_INITIALIZED.into())
}

/// As [`running`], but also after a shutdown, while calls from before it still run.
pub fn latest() -> Option<Arc<Library>> {
    published()?.latest()
}

/// Gives a test of whether the library of this moment is gone, and all of its work with it.
/// Sleeping threads are woken when that happens.
pub fn watch_for_its_end() -> impl Fn() -> bool {
    // Relaxed: waking and going to sleep both have a fence.
    let generation = GENERATION.load(Ordering::Relaxed);
    move || GENERATION.load(Ordering::Relaxed) != generation || generation.is_multiple_of(2)
}

/// As [`running`], for a call that needs only the signals. Those outlast a shutdown.
#[inline]
pub fn running_signals() -> Outcome<&'static SignalPool> {
    let pool = signals().filter(|pool| !pool.mark.is_inherited());
    let pool = pool.filter(|_| published().is_some_and(Published::is_present));
    pool.ok_or_else(|| Status::NOT_INITIALIZED.into())
}

/// The pool of every signal that this process has been given.
#[inline]
pub fn signals() -> Option<&'static SignalPool> {
    // SAFETY: it is null, or a pool that is never freed.
    unsafe { SIGNALS.load(Ordering::Acquire).as_ref() }
}

pub fn init() -> Outcome {
    let mut users = USERS.lock();
    if signals().is_some_and(|pool| pool.mark.is_inherited()) {
        // The parent's threads and mappings are absent, so its library cannot even be dropped.
        RUNNING.store(std::ptr::null_mut(), Ordering::Release);
        SIGNALS.store(std::ptr::null_mut(), Ordering::Release);
        debugger::forget_all();
        *users = Users::default();
    }
    let ending = |users: &mut Users| users.count == 0 && users.present;
    users = users.wait_while(&GONE, PATIENCE, ending);
    if ending(&mut users) {
        return Err(Status::OUT_OF_RESOURCES.because("a call from before hsa_shut_down still runs"));
    }
    if users.count == 0 {
        // Clients take this status, and only this, to mean that there is no GPU.
        let library = Library::start().map_err(|error| Refusal {
            routine: machine_lacks_amd_gpu(),
            ..Status::OUT_OF_RESOURCES.because(error)
        })?;
        let published = published().unwrap_or_else(|| Box::leak(Box::default()));
        GENERATION.store((GENERATION.load(Ordering::Relaxed) + 1) | 1, Ordering::Relaxed);
        published.publish(library);
        RUNNING.store(std::ptr::from_ref(published).cast_mut(), Ordering::Release);
        users.present = true;
    }
    users.count = users.count.checked_add(1).ok_or(Status::REFCOUNT_OVERFLOW)?;
    Ok(())
}

pub fn shut_down() -> Outcome {
    drop(running()?);
    let mut users = USERS.lock();
    Status::NOT_INITIALIZED.unless(users.count > 0)?;
    users.count -= 1;
    let ending = published().filter(|_| users.count == 0);
    let (held, last) = (ending.and_then(Published::hold), ending.and_then(Published::withdraw));
    drop(users);
    if let Some(library) = last {
        // A handler that is running may need the GPUs for a moment more. Or it may need the library
        // gone, which ends its waits and lets its `hsa_init` go on. So it gets time before and after.
        let handlers = lock(&library.handlers.watcher).take();
        handlers.iter().for_each(Watcher::stop);
        let has_returned = || !handlers.as_ref().is_some_and(Watcher::runs_elsewhere);
        patience::poll(TIME_FOR_A_HANDLER, has_returned);
        drop(held);
        // `hsa-intercept` and `hsa-trace` must let go, or the queues would run on after this call.
        // Stopping those here would strand a blocking copy that is queued behind their work.
        library.queues.close_fronts(|_| true);
        library.traced.wait_for_thread();
        drop(library);
        if !patience::wait_for("a signal's handler", has_returned) {
            handlers.into_iter().for_each(Watcher::detach);
        }
    }
    Ok(())
}

impl Library {
    pub fn gpu(&self, index: GpuIndex) -> Outcome<&Gpu> {
        Ok(self.session.gpu(index).ok_or(Status::INVALID_AGENT)?)
    }

    fn start() -> hsa_core::Result<Self> {
        let system_handlers = Arc::new(SystemHandlers::default());
        let hooks = Hooks {
            on_failure: Some(system_handlers.listener()),
            debugger_list: debugger::address(),
        };
        let session = Session::system(Config::from_env(), hooks)?;
        let pool = session.signals().clone();
        if signals().is_none() {
            SIGNALS.store(Arc::into_raw(pool.clone()).cast_mut(), Ordering::Release);
        }
        session.config().complaints.iter().for_each(say);
        // An empty list is how people turn the GPUs off, but a program then finds none in silence.
        if session.gpus().is_empty() {
            tracing::warn!("ROCR_VISIBLE_DEVICES hides every usable GPU");
        }
        for (node, error) in &pool.connection().unusable {
            if error.is_hiding() {
                tracing::info!("node {node} is left out: {error}");
            } else {
                say(format_args!("node {node} is left out: {error}"));
            }
        }
        let deferred = session.deferred().clone();
        Ok(Self {
            handlers: Worker::new("hsa-handlers"),
            copies: AsyncCopies::new(session.transfers().clone()),
            prefetches: Arc::default(),
            queues: Queues::default(),
            traced: Default::default(),
            agents: Agents::new(&session),
            memory: session.memory().clone(),
            session: Arc::new(session),
            code: deferred.guard(Code::new()),
            images: deferred.guard(Images::default()),
            imports: deferred.guard(Imports::default()),
            physical: PhysicalHandles::default(),
            signal_groups: Registry::new(Kind::SignalGroup, Status::INVALID_SIGNAL_GROUP),
            system_handlers,
            queue_notifier: QueueNotifier::default(),
            times_copies: AtomicBool::new(false),
            _presence: Presence(pool, deferred),
        })
    }
}
