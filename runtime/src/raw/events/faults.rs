//! Turns the driver's fault and reset events into failures of GPUs (E8, E9).

use std::sync::Arc;

use kfd_sys::kfd::{CreateEvent, DestroyEvent, EventData, ResetEvent, event_type};

use super::{Alarms, Scene};
use crate::Result;
use crate::raw::failure::Failure;
use crate::raw::signal::SignalPool;

/// Told of each GPU's failure, with the GPU's index. It runs on the event thread, and must not block.
pub type FaultListener = Arc<dyn Fn(usize, &Failure) + Send + Sync>;

pub struct Faults {
    signals: Arc<SignalPool>,
    scene: Arc<Scene>,
    listener: Option<FaultListener>,
    /// The memory event, then the reset event.
    ids: Vec<u32>,
}

impl Faults {
    pub fn new(
        signals: Arc<SignalPool>,
        scene: Arc<Scene>,
        listener: Option<FaultListener>,
    ) -> Result<Self> {
        let mut faults = Self { signals, scene, listener, ids: Vec::new() };
        for event_type in [event_type::MEMORY, event_type::HW_EXCEPTION] {
            // These have no ages, so with auto-reset one that is set as a wait ends is lost (E6).
            let request = CreateEvent { event_type, auto_reset: 0, ..CreateEvent::default() };
            faults.ids.push(faults.signals.process().kfd.ask(request)?.event_id);
        }
        Ok(faults)
    }

    fn fail(&self, gpu_id: u32, page: Option<u64>, describe: impl FnOnce(&str) -> Failure) {
        let Some(gpu) = self.signals.process().gpu_with_id(gpu_id) else { return };
        if gpu.failure.get().is_none() {
            let failure = describe(&gpu.to_string()).with_details(&self.scene.of_gpu(gpu, page));
            let failure = gpu.failure.get_or_init(|| failure);
            if let Some(listener) = &self.listener {
                listener(gpu.index, failure);
            }
            self.signals.events.wake_all();
        }
    }
}

impl Alarms for Faults {
    fn ids(&self) -> &[u32] {
        &self.ids
    }

    fn inspect(&mut self, data: &[EventData]) {
        let [fault, reset] = data else { return };
        let (fault, reset) = (*fault.memory_exception(), reset.hw_exception());
        for (&event_id, gpu_id) in self.ids.iter().zip([fault.gpu_id, reset.gpu_id]) {
            if gpu_id != 0 {
                // If this fails, the next wait returns at once and it is tried again.
                _ = self.signals.process().kfd.ask(ResetEvent { event_id, pad: 0 });
            }
        }
        // A hang or an ECC error comes without an address.
        let page = (fault.error_type == 0).then_some(fault.va);
        self.fail(fault.gpu_id, page, |gpu| Failure::memory_fault(gpu, fault));
        self.fail(reset.gpu_id, None, |gpu| Failure::reset(gpu, reset));
    }
}

impl Drop for Faults {
    fn drop(&mut self) {
        for &event_id in &self.ids {
            _ = self.signals.process().kfd.ask(DestroyEvent { event_id, pad: 0 });
        }
    }
}
