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

use hsa_core::sync::{MutexGuard, ProcessLock};

use self::loading::{Candidates, Tools};
use crate::boundary::client;
use crate::status::Outcome;
use crate::{library, log_stream, patience, trace};

static PRESENT: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Users {
    users: usize,
    /// Present between their start and their stop.
    tools: Option<Tools>,
    /// Whether a thread is starting or stopping them.
    is_changing: bool,
}

/// Neither a tool nor the dynamic loader is called under it.
static USERS: ProcessLock<Users> = ProcessLock::new();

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
    drop(callbacks::forget());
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
    let (mut session, mut candidates) = (steady_users(), None);
    if session.users == 0 && !session.is_changing {
        // Before others must wait for us: a constructor that calls `hsa_init` has the loader's lock.
        drop(session);
        candidates = Some(as_a_tool(Candidates::find));
        session = steady_users();
    }
    session.users += 1;
    start_or_stop(session, candidates);
    // A caller that gets an exception has no reference to give back.
    if client::has_thrown() { shut_down() } else { Ok(()) }
}

pub fn shut_down() -> Outcome {
    drop(library::running()?);
    if !IS_IN_A_TOOL.get() {
        let mut session = steady_users();
        session.users = session.users.saturating_sub(1);
        start_or_stop(session, None);
    }
    library::shut_down()
}

/// Waits while another thread starts or stops tools, so that they miss none of this one's calls.
fn steady_users() -> MutexGuard<'static, Users> {
    let mut steady = None;
    patience::wait_for("a tool that starts or stops", || {
        steady = Some(USERS.lock()).filter(|session| !session.is_changing);
        steady.is_some()
    });
    steady.unwrap_or_else(|| USERS.lock())
}

/// Has tools run if and only if there are users. A thread that is at it already does that for us.
/// `found` is the result of a search for tools, if the caller has made one.
fn start_or_stop(mut session: MutexGuard<'static, Users>, mut found: Option<Option<Candidates>>) {
    while !session.is_changing && session.tools.is_some() != (session.users > 0) {
        session.is_changing = true;
        let running = session.tools.take();
        drop(session);
        let tools = as_a_tool(|| match running {
            None => Some(start(found.take().unwrap_or_else(Candidates::find))),
            Some(tools) => {
                stop(tools);
                None
            }
        });
        session = USERS.lock();
        (session.tools, session.is_changing) = (tools, false);
    }
}

fn start(candidates: Option<Candidates>) -> Tools {
    // A forked child has its parent's table.
    reset_table();
    let Some(candidates) = candidates else { return Tools::default() };
    PRESENT.store(true, Relaxed);
    let tools = candidates.start(table::address());
    if tools.is_empty() {
        forget_tools();
    }
    tools
}

fn stop(tools: Tools) {
    if !tools.is_empty() {
        // `OnUnload` may free what the callbacks are given.
        patience::wait_for("a tool's packet handler or notifier", callbacks::forget());
        tools.stop();
        forget_tools();
    }
    // The client may close its stream next.
    log_stream::choose(0, 0);
}
