//! The signals by which queues call for the event thread (S1, X1). Any thread may call anything here.
//!
//! A signal stays watched when its queue ends, and goes to the next queue. So a queue that comes and
//! goes does not wake the thread, and leaves nothing for it to clear away.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use crate::error::Result;
use crate::signal::{Next, Notify, Signal, SignalPool, Watcher};
use crate::sync::Mutex;

/// A queue, as the event thread sees it.
pub trait Served: Send + Sync {
    /// Answers what the queue's signal says now. [`Next::Done`] is no answer, as the watch stays.
    fn serve(&self) -> Next;
}

type Unused = Mutex<Vec<Arc<Watched>>>;

#[derive(Default)]
pub struct InactiveSignals(Arc<Unused>);

struct Watched {
    signal: Signal,
    queue: Mutex<Option<Weak<dyn Served>>>,
}

/// Dropping it hands the signal on, so the GPU must be done with it.
pub struct InactiveSignal {
    watched: Arc<Watched>,
    unused: Arc<Unused>,
}

impl InactiveSignals {
    /// A signal that holds zero, and that `event_thread` watches.
    pub fn take(&self, pool: &Arc<SignalPool>, event_thread: &Watcher) -> Result<InactiveSignal> {
        let unused = self.0.lock().pop();
        let watched = unused.map_or_else(|| Watched::new(pool, event_thread), Ok)?;
        // Relaxed: the system call that creates the queue publishes it.
        watched.signal.get().value().store(0, std::sync::atomic::Ordering::Relaxed);
        Ok(InactiveSignal { watched, unused: self.0.clone() })
    }
}

impl Watched {
    fn new(pool: &Arc<SignalPool>, event_thread: &Watcher) -> Result<Arc<Self>> {
        let signal = pool.create(0, Notify::Interrupt)?;
        let watched = Arc::new(Self { signal: signal.clone(), queue: Mutex::new(None) });
        let weak = Arc::downgrade(&watched);
        event_thread.watch(signal, move |_| {
            let Some(watched) = weak.upgrade() else { return Next::Done };
            let queue = watched.queue.lock().as_ref().and_then(Weak::upgrade);
            queue.map_or(Next::Wait, |queue| queue.serve())
        });
        Ok(watched)
    }
}

impl InactiveSignal {
    /// Names the queue that it belongs to.
    pub fn assign(&self, queue: Weak<dyn Served>) {
        *self.watched.queue.lock() = Some(queue);
    }
}

impl Deref for InactiveSignal {
    type Target = Signal;

    fn deref(&self) -> &Signal {
        &self.watched.signal
    }
}

impl Drop for InactiveSignal {
    fn drop(&mut self) {
        *self.watched.queue.lock() = None;
        // One that got no event would keep the thread polling.
        if self.get().event_id() != 0 {
            self.unused.lock().push(self.watched.clone());
        }
    }
}
