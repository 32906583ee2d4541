//! A signal whose value is one of loom's atomics.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use loom::sync::atomic::AtomicI64;

use super::events::Events;
use crate::driver::Connection;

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
        Ok(Signal { pool: self.clone(), value: Arc::new(value.into()), event_id })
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

    pub fn event_id(&self) -> u32 {
        self.event_id
    }

    pub fn load(&self) -> i64 {
        self.value.load(Ordering::Acquire)
    }

    pub fn store(&self, value: i64) {
        self.value.store(value, Ordering::Release);
        self.wake();
    }

    pub fn wake(&self) {
        self.pool.events.wake(self.event_id);
    }
}
