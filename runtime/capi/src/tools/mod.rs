//! Profilers and tracers: they come with the first `hsa_init`, and go with the last `hsa_shut_down`.
//!
//! Without one, a call pays for a single load, in [`are_present`].

pub mod callbacks;
pub mod intercept;
mod libraries;
mod loading;
mod table;

pub use table::{FUNCTIONS, Function};

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hsa::raw::explain::log;
use hsa::raw::sync::ProcessLock;

use self::loading::{Candidates, Tools};
use crate::boundary::client;
use crate::status::Outcome;
use crate::{library, trace};

static PRESENT: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Session {
    users: usize,
    tools: Tools,
}

/// Held while tools start and stop, so that no `hsa_init` returns before they are ready.
/// We never call the dynamic loader under it: a constructor that calls `hsa_init` has that one's lock.
static SESSION: ProcessLock<Session> = ProcessLock::new();

thread_local! {
    /// Whether this thread is in a tool's constructor, `OnLoad` or `OnUnload`. A tool's own
    /// `hsa_init` and `hsa_shut_down` do not count, or it would keep itself loaded.
    static IS_IN_A_TOOL: Cell<bool> = const { Cell::new(false) };
}

/// Whether calls must go through the API table, or be traced.
#[inline(always)]
pub fn are_present() -> bool {
    // Relaxed: a client orders its calls after its `hsa_init`.
    PRESENT.load(Relaxed)
}

fn as_a_tool<T>(action: impl FnOnce() -> T) -> T {
    IS_IN_A_TOOL.set(true);
    let result = action();
    IS_IN_A_TOOL.set(false);
    result
}

fn forget_tools() {
    callbacks::forget();
    reset_table();
}

fn reset_table() {
    table::reset();
    PRESENT.store(trace::is_on(), Relaxed);
}

pub fn init() -> Outcome {
    let is_recorded = trace::is_on();
    trace::start();
    let _call = (!is_recorded).then(|| trace::Call::begin("hsa_init"));
    PRESENT.fetch_or(trace::is_on(), Relaxed);
    library::init()?;
    if IS_IN_A_TOOL.get() {
        return Ok(());
    }
    let (mut session, mut candidates) = (SESSION.lock(), None);
    if session.users == 0 {
        drop(session);
        candidates = as_a_tool(Candidates::find);
        session = SESSION.lock();
    }
    session.users += 1;
    if session.users == 1 {
        // A forked child has its parent's table.
        reset_table();
        if let Some(candidates) = candidates {
            PRESENT.store(true, Relaxed);
            session.tools = as_a_tool(|| candidates.start(table::address()));
            if session.tools.is_empty() {
                forget_tools();
            }
        }
    }
    drop(session);
    // A caller that gets an exception has no reference to give back.
    if client::has_thrown() { shut_down() } else { Ok(()) }
}

pub fn shut_down() -> Outcome {
    drop(library::running()?);
    if !IS_IN_A_TOOL.get() {
        let mut session = SESSION.lock();
        session.users = session.users.saturating_sub(1);
        if session.users == 0 {
            if !session.tools.is_empty() {
                // `OnUnload` may free what the callbacks are given.
                callbacks::forget_and_wait();
                as_a_tool(|| std::mem::take(&mut session.tools).stop());
                forget_tools();
            }
            // The client may close its stream next.
            log::choose_topics(0, None);
        }
    }
    library::shut_down()
}
