//! Runs a client's or a tool's code on the thread that has called us.
//!
//! Nothing unwinds through the runtime. An exception is caught where it leaves the callback, our
//! call goes on to its end as after any refusal, and the export throws it again as it returns.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use hsa_core::sync::rank;

use super::cancellation;
use super::exception::{self, Exception, survive_panic};

/// What a thread has yet to do before its innermost call returns.
#[derive(Default)]
struct Pending {
    actions: Vec<Box<dyn FnOnce()>>,
    /// The first that a callback has thrown.
    exception: Option<Exception>,
}

/// How many [`Pending`]s exist, which spares calls a look at thread-local data.
/// Relaxed: a thread needs to see only its own changes.
static COUNT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// With no destructor, it also serves calls from other thread-local destructors.
    static PENDING: ManuallyDrop<Cell<Option<Box<Pending>>>> =
        const { ManuallyDrop::new(Cell::new(None)) };
}

fn replace(pending: Option<Box<Pending>>) -> Option<Box<Pending>> {
    PENDING.with(|it| it.replace(pending))
}

fn note(change: impl FnOnce(&mut Pending)) {
    let mut pending = replace(None).unwrap_or_else(|| {
        COUNT.fetch_add(1, Relaxed);
        Box::default()
    });
    change(&mut pending);
    replace(Some(pending));
}

/// Makes one call of an `extern "C-unwind"` function, with no lock held. Gives `None` if it throws.
pub fn call<T>(callback: impl FnOnce() -> T) -> Option<T> {
    rank::assert_none_held();
    // The callback's own calls must not finish what this one has left pending.
    let outer = replace(None);
    let result = cancellation::put_off(|| exception::catch(callback));
    replace(outer);
    result.map_err(|thrown| note(|it| _ = it.exception.get_or_insert(thrown))).ok()
}

/// Whether the current call will end in an exception.
pub fn has_thrown() -> bool {
    let pending = replace(None);
    let has_thrown = pending.as_ref().is_some_and(|it| it.exception.is_some());
    replace(pending);
    has_thrown
}

/// Runs `action` when the current call has done its work, and so holds no lock.
pub fn before_returning(action: impl FnOnce() + 'static) {
    note(|it| it.actions.push(Box::new(action)));
}

#[inline(always)]
pub(super) fn may_be_pending() -> bool {
    COUNT.load(Relaxed) != 0
}

/// Runs the pending actions, and gives up the exception.
pub(super) fn finish() -> Option<Exception> {
    let mut first = None;
    while let Some(pending) = replace(None) {
        COUNT.fetch_sub(1, Relaxed);
        first = first.or(pending.exception);
        pending.actions.into_iter().for_each(|action| survive_panic(action, || ()));
    }
    first
}

/// Ends a piece of work on one of our threads, where there is no caller to take an exception.
pub fn finish_on_own_thread() {
    if let Some(exception) = finish() {
        exception.terminate()
    }
}

#[cfg(all(test, debug_assertions))]
mod tests {
    #[test]
    #[should_panic(expected = "a client's code under LEAF")]
    fn a_call_under_a_lock_is_refused() {
        let lock = hsa_core::sync::Mutex::<()>::default();
        let _held = lock.lock();
        super::call(|| ());
    }
}
