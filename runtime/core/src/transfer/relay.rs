//! Completes copies for an engine that cannot decrement a signal.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::AcqRel;

use crate::context::Context;
use crate::error::Result;
use crate::signal::{Next, Notify, Signal};
use crate::sync::Mutex;

/// Without atomics on the host's memory, an engine can only store a value that was fixed when the
/// copy was submitted (B8). That is wrong as soon as anything else changes the signal. So the engine
/// stores each copy's number, and the event thread decrements the copy's signal.
pub(super) struct Relay {
    pub latest_done: Signal,
    pending: Arc<Mutex<Pending>>,
}

#[derive(Default)]
struct Pending {
    /// The number of the last copy that was passed on. The others follow it, and numbers wrap.
    relayed: u32,
    signals: VecDeque<Signal>,
}

impl Relay {
    pub fn start(context: &Context) -> Result<Self> {
        let latest_done = context.signals.create(0, Notify::Interrupt)?;
        let pending = Arc::<Mutex<Pending>>::default();
        let weak = Arc::downgrade(&pending);
        context.event_thread()?.watch(latest_done.clone(), move |number| {
            let Some(pending) = weak.upgrade() else { return Next::Done };
            let mut pending = pending.lock();
            let count = (number as u32).wrapping_sub(pending.relayed) as usize;
            pending.relayed = number as u32;
            let done: Vec<Signal> = pending.signals.drain(..count).collect();
            drop(pending);
            done.iter().for_each(|it| _ = it.get().update(|word| word.fetch_sub(1, AcqRel)));
            Next::Wait
        });
        Ok(Self { latest_done, pending })
    }

    /// Returns the copy's number.
    pub fn add(&self, done: Signal) -> u32 {
        let mut pending = self.pending.lock();
        pending.signals.push_back(done);
        pending.relayed.wrapping_add(pending.signals.len() as u32)
    }
}
