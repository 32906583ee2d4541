//! Profilers and tracers: they come with the first `hsa_init`, and go with the last `hsa_shut_down`.
//!
//! Without one, a call pays for a single load, in [`are_present`].

pub mod intercept;
mod libraries;
mod loading;
mod table;

pub use loading::variable;
pub use table::{FUNCTIONS, Function};

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};

use hsa::raw::explain::log;
use hsa::raw::sync::ProcessLock;

use self::loading::Tools;
use crate::status::Outcome;
use crate::{library, trace};

static PRESENT: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Session {
    users: usize,
    tools: Tools,
}

/// Held while tools start and stop, so that no `hsa_init` returns before they are ready.
static SESSION: ProcessLock<Session> = ProcessLock::new();
/// The thread that is in a tool's `OnLoad` or `OnUnload`, or 0.
static CALLING_THREAD: AtomicI32 = AtomicI32::new(0);

/// Whether calls must go through the API table, or be traced.
#[inline(always)]
pub fn are_present() -> bool {
    // Relaxed: a client orders its calls after its `hsa_init`.
    PRESENT.load(Relaxed)
}

fn thread_id() -> i32 {
    // SAFETY: it has no preconditions.
    unsafe { libc::gettid() }
}

/// A tool's own `hsa_init` and `hsa_shut_down` do not count, or it would keep itself loaded.
fn is_tools_own_call() -> bool {
    let calling = CALLING_THREAD.load(Relaxed);
    calling != 0 && calling == thread_id()
}

fn call_tools(action: impl FnOnce()) {
    PRESENT.store(true, Relaxed);
    CALLING_THREAD.store(thread_id(), Relaxed);
    action();
    CALLING_THREAD.store(0, Relaxed);
}

fn forget_tools() {
    table::reset();
    PRESENT.store(trace::is_on(), Relaxed);
}

pub fn init() -> Outcome {
    let is_recorded = trace::is_on();
    trace::start();
    let _call = (!is_recorded).then(|| trace::Call::begin("hsa_init"));
    PRESENT.fetch_or(trace::is_on(), Relaxed);
    library::init()?;
    if is_tools_own_call() {
        return Ok(());
    }
    let mut session = SESSION.lock();
    session.users += 1;
    if session.users == 1 {
        // A forked child has its parent's table.
        forget_tools();
        if let Some(candidates) = loading::Candidates::find() {
            call_tools(|| session.tools = candidates.start(table::address()));
            if session.tools.is_empty() {
                forget_tools();
            }
        }
    }
    Ok(())
}

pub fn shut_down() -> Outcome {
    drop(library::running()?);
    if !is_tools_own_call() {
        let mut session = SESSION.lock();
        session.users = session.users.saturating_sub(1);
        if session.users == 0 {
            if !session.tools.is_empty() {
                call_tools(|| std::mem::take(&mut session.tools).stop());
                forget_tools();
            }
            // The client may close its stream next.
            log::choose_topics(0, None);
        }
    }
    library::shut_down()
}
