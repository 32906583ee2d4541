//! The library's state between the first `hsa_init` and the last `hsa_shut_down`.
//!
//! A call holds the state until it returns, so a shutdown never takes it from under another thread.
//! Whoever lets go last tears it down, and the next `hsa_init` waits for that.

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, Condvar};
use std::time::Duration;

use hsa_core::Session;
use hsa_core::context::Hooks;
use hsa_core::driver::{look_for_libdrm, machine_lacks_amd_gpu};
use hsa_core::machine::config::Config;
use hsa_core::memory::{DeferredFrees, Memory, UntilStopped};
use hsa_core::report::say;
use hsa_core::signal::{SignalPool, Watcher};
use hsa_core::sync::{ProcessLock, rank};

use crate::agent::Agents;
use crate::callback_wait;
use crate::code::{Code, debugger};
use crate::copies::Copies;
use crate::failures::SystemHandlers;
use crate::handle::{Handle, Kind, Registry};
use crate::images::Images;
use crate::imported::ImportedMemory;
use crate::pool::Pools;
use crate::prefetches::Prefetches;
use crate::published::{Held, Published};
use crate::queue::{QueueNotifier, Queues};
use crate::signal::{Epoch, SignalHandlers};
use crate::status::{Outcome, Refusal, Status};
use crate::trace::{Trace, journal};
use crate::vmem::PhysicalHandles;

/// Fields are dropped in this order: the GPU stops before its code and memory go.
pub struct Library {
    pub signal_handlers: SignalHandlers,
    pub copies: Copies,
    pub prefetches: Arc<Prefetches>,
    pub queues: Queues,
    /// Present under `hsa trace`.
    pub trace: Option<Arc<Trace>>,
    /// The session's, which allocating and freeing then reach in one load.
    pub memory: Arc<Memory>,
    pub session: Arc<Session>,
    pub code: Arc<UntilStopped<Code>>,
    pub images: UntilStopped<Images>,
    pub imported: UntilStopped<ImportedMemory>,
    pub physical: PhysicalHandles,
    pub agents: Agents,
    pub signal_groups: Registry<Vec<Handle>>,
    /// A batch owns nothing, since its signals outlive it.
    pub signal_batches: Registry<()>,
    pub system_handlers: Arc<SystemHandlers>,
    pub queue_notifier: QueueNotifier,
    _last: FinalCleanUp,
}

impl Drop for Library {
    fn drop(&mut self) {
        // They may be waiting for work that the threads will never do.
        self.queues.stop_all();
        self.trace.iter().for_each(|trace| trace.stop());
    }
}

/// Dropping it ends all waits, destroys the signals that clients left, and lets `hsa_init` go on.
struct FinalCleanUp(Arc<SignalPool>, DeferredFrees);

impl Drop for FinalCleanUp {
    fn drop(&mut self) {
        let Self(pool, deferred) = self;
        EPOCH.end();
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
pub static EPOCH: Epoch = Epoch::new();

/// How long the GPUs go on at a shutdown, for a handler that may be waiting for their work.
const TIME_FOR_A_HANDLER: Duration = Duration::from_secs(1);
/// How long `hsa_init` waits for calls that began before the last shutdown.
const TIME_FOR_EARLIER_CALLS: Duration = Duration::from_secs(10);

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

/// As [`running`], for a call that needs only the signals. Those outlast a shutdown.
#[inline]
pub fn running_signals() -> Outcome<&'static SignalPool> {
    let pool = signals().filter(|pool| !pool.mark.is_inherited());
    let pool = pool.filter(|_| published().is_some_and(Published::is_present));
    pool.ok_or_else(|| Status::NOT_INITIALIZED.into())
}

/// Whether [`running`] would succeed, for a call that needs nothing of the library.
#[inline]
pub fn is_running() -> bool {
    running_signals().is_ok()
}

/// The pool of every signal that this process has been given.
#[inline]
pub fn signals() -> Option<&'static SignalPool> {
    // SAFETY: it is null, or a pool that is never freed.
    unsafe { SIGNALS.load(Ordering::Acquire).as_ref() }
}

pub fn init() -> Outcome {
    if signals().is_none() {
        look_for_libdrm();
    }
    let mut users = USERS.lock();
    if signals().is_some_and(|pool| pool.mark.is_inherited()) {
        // The parent's threads and mappings are absent, so its library cannot even be dropped.
        RUNNING.store(std::ptr::null_mut(), Ordering::Release);
        SIGNALS.store(std::ptr::null_mut(), Ordering::Release);
        debugger::forget_all();
        *users = Users::default();
    }
    let ending = |users: &mut Users| users.count == 0 && users.present;
    users = users.wait_while(&GONE, TIME_FOR_EARLIER_CALLS, ending);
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
        EPOCH.begin();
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
        let system_handlers = library.system_handlers.clone();
        // A handler that is running may need the GPUs for a moment more. Or it may need the library
        // gone, which ends its waits and lets its `hsa_init` go on. So it gets time before and after.
        let handlers = library.signal_handlers.stop();
        let has_returned = || !handlers.as_ref().is_some_and(Watcher::runs_elsewhere);
        callback_wait::poll(TIME_FOR_A_HANDLER, has_returned);
        drop(held);
        // Packet handlers must let go of the library, or the queues would run on after this call.
        // Stopping those here would strand a blocking copy that is queued behind their work.
        library.queues.close_intercepted();
        drop(library);
        if !callback_wait::wait_for("a signal's handler", has_returned) {
            handlers.into_iter().for_each(Watcher::detach);
        }
        // Last, so that a handler can call `hsa_init`.
        system_handlers.announce_shutdown();
    }
    Ok(())
}

impl Library {
    #[inline(always)]
    pub fn pools(&self) -> Pools<'_> {
        Pools { session: &self.session, agents: &self.agents }
    }

    fn start() -> hsa_core::Result<Self> {
        let system_handlers = Arc::new(SystemHandlers::default());
        let hooks = Hooks {
            exports_any_vram: true,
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
        for (node, error) in pool.connection().unusable() {
            if error.is_hiding() {
                tracing::info!("node {node} is left out: {error}");
            } else {
                say(format_args!("node {node} is left out: {error}"));
            }
        }
        let (deferred, session) = (session.deferred().clone(), Arc::new(session));
        let code = Arc::new(deferred.guard(Code::new()));
        let trace = journal::is_open().then(|| Trace::new(session.clone(), code.clone()));
        Ok(Self {
            signal_handlers: SignalHandlers::default(),
            copies: Copies::new(&session, trace.clone()),
            prefetches: Arc::default(),
            queues: Queues::new(trace.clone()),
            trace,
            agents: Agents::new(&session),
            memory: session.memory().clone(),
            session,
            code,
            images: deferred.guard(Images::default()),
            imported: deferred.guard(ImportedMemory::default()),
            physical: PhysicalHandles::default(),
            signal_groups: Registry::new(Kind::SignalGroup, Status::INVALID_SIGNAL_GROUP),
            signal_batches: Registry::new(Kind::SignalBatch, Status::INVALID_ARGUMENT),
            system_handlers,
            queue_notifier: QueueNotifier::default(),
            _last: FinalCleanUp(pool, deferred),
        })
    }
}
