//! The thread that does a client's work once the client's signals allow it.
//!
//! Nobody is left to take a status then. So whatever can be acquired is acquired before the work is
//! accepted, and work that fails all the same completes nothing and is reported as a GPU's failure.

use std::sync::Arc;

use crate::context::Context;
use crate::error::{Error, Result};
use crate::machine::GpuIndex;
use crate::report::Failure;
use crate::signal::{Signal, Watcher};
use crate::sync::{Mutex, rank};

pub(super) struct Background {
    thread: Mutex<Option<Watcher>, { rank::FIRST_USE }>,
    context: Arc<Context>,
}

impl Background {
    pub fn new(context: Arc<Context>) -> Self {
        Self { thread: Mutex::new(None), context }
    }

    /// Starts the thread, unless it runs. Fails if one of `gpus`, which the work needs, is lost.
    pub fn prepare(&self, mut gpus: impl Iterator<Item = GpuIndex>) -> Result<()> {
        gpus.try_for_each(|gpu| self.context.connection.gpus[gpu].check())?;
        let mut thread = self.thread.lock();
        if thread.is_none() {
            *thread = Some(Watcher::start("hsa-copies", &self.context.signals, ())?);
        }
        Ok(())
    }

    /// Runs `action` once each of `after` has been zero, unless [`Self::stop`] comes first.
    pub fn run_after(&self, after: Vec<Signal>, action: impl FnOnce() + Send + 'static) {
        if let Some(thread) = &*self.thread.lock() {
            thread.run_after(after, action);
        }
    }

    /// Says that accepted work has failed, unless the loss of one of its GPUs has said so.
    pub fn report(&self, work: &str, gpus: &[GpuIndex], error: Error) {
        if gpus.iter().all(|&gpu| self.context.connection.gpus[gpu].check().is_ok()) {
            let gpu =
                *gpus.iter().chain(&self.context.visible.gpus).next().unwrap_or(&GpuIndex::FIRST);
            self.context.report(gpu, &Failure::abandoned(work, error));
        }
    }

    /// Waits for the work that is running, and drops the rest.
    pub fn stop(&self) {
        let thread = self.thread.lock().take();
        drop(thread);
    }
}
