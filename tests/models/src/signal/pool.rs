//! A signal whose value is one of loom's atomics.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::events::Events;
use crate::driver::Connection;
use crate::sync::modelled::AtomicI64;

pub enum Notify {
    Interrupt,
}

pub struct SignalPool {
    pub events: Events,
}

#[derive(Clone)]
pub struct Signal {
    pool: Arc<SignalPool>,
    value: Arc<AtomicI64>,
    event_id: u32,
}

impl SignalPool {
    pub fn create(self: &Arc<Self>, value: i64, _: Notify) -> crate::error::Result<Signal> {
        let event_id = self.events.obtain()?.id;
        let signal = Signal { pool: self.clone(), value: Arc::default(), event_id };
        signal.value.store(value, Ordering::Relaxed);
        Ok(signal)
    }

    pub fn connection(&self) -> &Connection {
        self.events.connection()
    }
}

impl Signal {
    pub fn get(&self) -> &Self {
        self
    }

    pub fn pool(&self) -> &SignalPool {
        &self.pool
    }

    /// No two signals of a scenario share an event.
    pub fn handle(&self) -> (u64,) {
        (self.event_id.into(),)
    }

    pub fn event_id(&self) -> u32 {
        self.event_id
    }

    pub fn load(&self) -> i64 {
        self.value.load(Ordering::Acquire)
    }

    pub fn store(&self, value: i64) {
        self.pool.events.store_and_wake(self.event_id, &self.value, value);
    }

    pub fn wake(&self) {
        self.pool.events.wake(self.event_id);
    }
}
