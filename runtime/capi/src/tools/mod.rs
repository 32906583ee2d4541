//! Profilers and tracers: they come with the first `hsa_init`, and go with the last `hsa_shut_down`.
//!
//! Without one, a call pays for a single load, in [`are_present`].

mod calls;
mod loading;
mod register;
mod table;

pub use calls::InWrapper;
pub use table::{FUNCTIONS, Function};

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use hsa_core::sync::{MutexGuard, ProcessLock};

use self::calls::as_a_tool;
use self::loading::{Candidates, Tools};
use crate::trace::journal;
use crate::{callback_wait, log_stream};

/// Lets no further packet handler or notifier begin. Returns whether no other thread is in one.
type EndCallbacks = fn() -> bool;

static PRESENT: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct State {
    users: usize,
    /// Present between their start and their stop.
    tools: Option<Tools>,
    /// Whether a thread is starting or stopping them.
    is_changing: bool,
}

/// Neither a tool nor the dynamic loader is called under it.
static STATE: ProcessLock<State> = ProcessLock::new();

/// Whether calls must go through the API table, or be traced.
#[inline(always)]
pub fn are_present() -> bool {
    // Relaxed: a client orders its calls after its `hsa_init`.
    PRESENT.load(Relaxed)
}

fn reset_table() {
    table::reset();
    PRESENT.store(journal::is_open(), Relaxed);
}

/// A trace sees calls on the same way as tools do.
pub fn note_trace() {
    PRESENT.fetch_or(journal::is_open(), Relaxed);
}

/// The first user starts the tools.
pub fn add_user(end_callbacks: EndCallbacks) {
    if calls::is_in_a_tool() {
        return;
    }
    let (mut state, mut candidates) = (steady_state(), None);
    if state.users == 0 && !state.is_changing {
        // Before others must wait for us: a constructor that calls `hsa_init` has the loader's lock.
        drop(state);
        candidates = Some(as_a_tool(Candidates::find));
        state = steady_state();
    }
    state.users += 1;
    start_or_stop(state, candidates, end_callbacks);
}

/// The last user stops them.
pub fn remove_user(end_callbacks: EndCallbacks) {
    if !calls::is_in_a_tool() {
        let mut state = steady_state();
        state.users = state.users.saturating_sub(1);
        start_or_stop(state, None, end_callbacks);
    }
}

/// Waits while another thread starts or stops tools, so that they miss none of this one's calls.
fn steady_state() -> MutexGuard<'static, State> {
    let steady = || Some(STATE.lock()).filter(|state| !state.is_changing);
    let mut found = steady();
    if found.is_none() {
        let look = || {
            found = steady();
            found.is_some()
        };
        calls::uncounted(|| _ = callback_wait::wait_for("a tool that starts or stops", look));
    }
    found.unwrap_or_else(|| STATE.lock())
}

/// Has tools run if and only if there are users. A thread that is at it already does that for us.
/// `found` is the result of a search for tools, if the caller has made one.
fn start_or_stop(
    mut state: MutexGuard<'static, State>,
    mut found: Option<Option<Candidates>>,
    end_callbacks: EndCallbacks,
) {
    while !state.is_changing && state.tools.is_some() != (state.users > 0) {
        state.is_changing = true;
        let running = state.tools.take();
        drop(state);
        let tools = as_a_tool(|| match running {
            None => Some(start(found.take().unwrap_or_else(Candidates::find), end_callbacks)),
            Some(tools) => {
                stop(tools, end_callbacks);
                None
            }
        });
        state = STATE.lock();
        (state.tools, state.is_changing) = (tools, false);
    }
}

fn start(candidates: Option<Candidates>, end_callbacks: EndCallbacks) -> Tools {
    // A forked child has its parent's table.
    reset_table();
    let Some(candidates) = candidates else { return Tools::default() };
    calls::open_wrappers();
    PRESENT.store(true, Relaxed);
    let tools = candidates.start(table::address());
    if tools.is_empty() {
        end_callbacks();
        reset_table();
    }
    tools
}

fn stop(tools: Tools, end_callbacks: EndCallbacks) {
    if !tools.is_empty() {
        // `OnUnload` may free what the callbacks and wrappers use.
        callback_wait::wait_for("a tool's packet handler or notifier", end_callbacks);
        callback_wait::wait_for("a call through a tool's wrapper", calls::close_wrappers);
        tools.stop();
        end_callbacks();
        reset_table();
    }
    // The client may close its stream next.
    log_stream::choose(0, 0);
}
