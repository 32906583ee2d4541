//! Turns the driver's fault and reset events into failures of GPUs (E8 to E10).

use std::sync::Arc;
use std::time::Duration;

use kfd_sys::kfd::{EventData, event_type, memory_error};

use super::failure_event::FailureEvent;
use super::fault_details::FaultDetails;
use crate::driver::Connection;
use crate::error::Result;
use crate::machine::GpuIndex;
use crate::report::{Failure, log};
use crate::signal::{FailureEvents, SignalPool};

/// Told of each GPU's failure, with the GPU's index. It runs on the event thread, and must not block.
pub type FaultListener = Arc<dyn Fn(GpuIndex, &Failure) + Send + Sync>;

pub struct Faults {
    signals: Arc<SignalPool>,
    fault_details: Arc<FaultDetails>,
    listener: Option<FaultListener>,
    /// For faults and for resets. While the driver refuses them, it is asked again after every sleep.
    events: Option<[FailureEvent; 2]>,
    ids: Vec<u32>,
    /// Whether the second can be set without data, so that only asking for it shows that it is.
    reset_may_be_blank: bool,
}

impl Faults {
    pub fn new(
        signals: Arc<SignalPool>,
        fault_details: Arc<FaultDetails>,
        listener: Option<FaultListener>,
    ) -> Self {
        let connection = signals.connection();
        let reset_may_be_blank = !connection.interface.describes_resets()
            || connection.gpus.iter().any(|gpu| gpu.chip.family.reports_bad_opcodes);
        let events = create_events(connection).inspect_err(|error| {
            log::say(format_args!("for now a GPU's fault would be a hang with no report: {error}"));
        });
        let (events, ids) = (events.ok(), Vec::new());
        let mut faults = Self { events, ids, reset_may_be_blank, signals, fault_details, listener };
        faults.note_ids();
        faults
    }

    fn note_ids(&mut self) {
        self.ids.clear();
        self.ids.extend(self.events.iter().flatten().map(|event| event.id));
    }

    fn report_fault(&self, data: &EventData) {
        let fault = *data.memory_exception();
        // A hang or an ECC error comes without an address.
        let page = (fault.error_type == memory_error::NO_RAS).then_some(fault.va);
        self.fail(fault.gpu_id, page, |gpu| Failure::memory_fault(gpu, fault));
    }

    /// An old driver does not say which GPU it reset, so none can be trusted. From a newer one, an
    /// event without data is a bad command, on any of the GPUs that report those.
    fn report_reset(&self, data: &EventData) {
        let (reset, connection) = (data.hw_exception(), self.signals.connection());
        let is_bad_opcode = reset.gpu_id == 0 && connection.interface.describes_resets();
        for gpu in &connection.gpus {
            if is_bad_opcode && gpu.chip.family.reports_bad_opcodes {
                self.fail(gpu.gpu_id(), None, Failure::bad_opcode);
            } else if !is_bad_opcode && [0, gpu.gpu_id()].contains(&reset.gpu_id) {
                let cause = connection.kfd.driver().reset_cause(gpu.gpu_id());
                self.fail(gpu.gpu_id(), None, |gpu| Failure::reset(gpu, reset, cause));
            }
        }
    }

    fn fail(&self, gpu_id: u32, page: Option<u64>, describe: impl FnOnce(&str) -> Failure) {
        let Some(gpu) = self.signals.connection().gpu_with_id(gpu_id) else { return };
        if gpu.failure.get().is_none() {
            let failure =
                describe(&gpu.to_string()).with_details(&self.fault_details.of_gpu(gpu, page));
            let failure = gpu.failure.get_or_init(|| failure);
            if let Some(listener) = &self.listener {
                listener(gpu.index, failure);
            }
            self.signals.events.wake_all();
        }
    }
}

impl FailureEvents for Faults {
    fn ids(&self) -> &[u32] {
        &self.ids
    }

    fn inspect(&mut self, data: &[EventData]) {
        let (Some([mut on_fault, mut on_reset]), [fault, reset]) =
            (self.events.take_if(|_| data.len() == 2), data)
        else {
            self.events =
                self.events.take().or_else(|| create_events(self.signals.connection()).ok());
            return self.note_ids();
        };
        if fault.memory_exception().gpu_id != 0 {
            self.report_fault(fault);
            rearm(&mut on_fault).inspect(|latest| self.report_fault(latest));
        }
        let reset = match reset.hw_exception().gpu_id {
            0 if self.reset_may_be_blank => on_reset.poll(),
            0 => None,
            _ => Some(*reset),
        };
        if let Some(reset) = reset {
            self.report_reset(&reset);
            rearm(&mut on_reset).inspect(|latest| self.report_reset(latest));
        }
        self.events = Some([on_fault, on_reset]);
        self.note_ids();
    }
}

fn create_events(connection: &Arc<Connection>) -> Result<[FailureEvent; 2]> {
    let create = |event_type| FailureEvent::new(connection, event_type);
    Ok([create(event_type::MEMORY)?, create(event_type::HW_EXCEPTION)?])
}

fn rearm(event: &mut FailureEvent) -> Option<EventData> {
    // After a failure the old event is still set, so the next wait returns at once and tries again.
    event.rearm().inspect_err(|_| std::thread::sleep(Duration::from_millis(20))).ok()?
}
