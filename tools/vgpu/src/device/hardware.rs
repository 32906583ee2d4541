//! What all the engines share: the GPUs, the way to their driver, and the way to stop them.

use std::sync::Arc;

use super::check::Checks;
use super::gpu::Gpu;
use super::seam::{Interrupt, InterruptHandler};
use crate::machine::{Machine, Options};
use crate::report::{AtomicCounters, Log, Objection, Stop, count, log};
use crate::sync::Mutex;

pub type ObjectionHandler = Box<dyn Fn(&Objection) + Send + Sync>;

pub struct Hardware {
    pub gpus: Vec<Arc<Gpu>>,
    pub interrupts: Arc<dyn InterruptHandler>,
    pub(crate) options: Options,
    pub counters: Arc<AtomicCounters>,
    pub(crate) log: Arc<Log>,
    pub(crate) objections: Mutex<Vec<Objection>>,
    pub on_objection: ObjectionHandler,
    pub(crate) checks: Option<Checks>,
}

impl Hardware {
    /// With the options and the log of `machine`, for a driver that writes no log of its own.
    pub fn new(
        machine: &Machine,
        gpus: Vec<Arc<Gpu>>,
        interrupts: Arc<dyn InterruptHandler>,
        counters: Arc<AtomicCounters>,
        on_objection: ObjectionHandler,
    ) -> Self {
        let (options, log) = (machine.options.clone(), Arc::new(Log::new(machine)));
        Self {
            gpus,
            interrupts,
            options,
            counters,
            log,
            objections: Mutex::default(),
            on_objection,
            checks: None,
        }
    }

    /// Stops a GPU and tells the driver why. Only the first reason counts, since the rest follow from it.
    ///
    /// The caller must not hold the GPU's address space.
    pub fn stop(&self, gpu: &Gpu, stop: Stop) {
        if gpu.halt() {
            self.report(gpu, stop);
        }
    }

    fn report(&self, gpu: &Gpu, stop: Stop) {
        match stop {
            Stop::AlreadyStopped => {}
            Stop::Fault(fault) => {
                count(&self.counters.memory_faults, 1);
                log!(self, "fault gpu={} {fault:x?}", gpu.index);
                if let Err(unheard) = self.interrupts.post(gpu.index, Interrupt::PageFault(fault)) {
                    self.report(gpu, unheard);
                }
            }
            Stop::Objection { rule, message } => {
                let objection = Objection { rule, gpu: gpu.index, message };
                log!(self, "objection gpu={} {objection}", gpu.index);
                self.objections.lock().push(objection.clone());
                (self.on_objection)(&objection);
                self.reset(gpu);
            }
        }
    }

    /// What becomes of a hung GPU (E9).
    pub fn reset(&self, gpu: &Gpu) {
        gpu.halt();
        count(&self.counters.resets, 1);
        log!(self, "reset gpu={}", gpu.index);
        // An error would stop the GPU, and it has stopped.
        _ = self.interrupts.post(gpu.index, Interrupt::Reset);
    }
}
