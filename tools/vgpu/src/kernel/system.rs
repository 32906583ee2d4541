//! The driver of one machine, with the device that it drives.
//!
//! Locks are taken in this order: `process`, the engines' queues, the interrupt handler's
//! recipients, a GPU's `space`, then any one of the rest.

use std::fmt::Display;
use std::sync::Arc;

use super::interrupts::Interrupts;
use super::memory::{Gpu, RangeTable};
use super::state::events::Events;
use super::state::files::Files;
use super::state::injector::Injector;
use super::state::process::Process;
use crate::device::{Checks, Engines, Hardware, ObjectionHandler};
use crate::host::{Errno, ensure};
use crate::machine::chip::Xnack;
use crate::machine::topology::Topology;
use crate::machine::{Machine, Options};
use crate::report::{AtomicCounters, Log, Stop, count, log};
use crate::sync::Mutex;

pub(crate) struct System {
    pub machine: Machine,
    pub topology: Topology,
    pub gpus: Vec<Arc<Gpu>>,
    pub hardware: Arc<Hardware>,
    pub engines: Arc<Engines>,
    pub interrupts: Arc<Interrupts>,
    pub events: Arc<Events>,
    pub files: Files,
    pub injector: Injector,
    pub process: Mutex<Process>,
    pub counters: Arc<AtomicCounters>,
    pub log: Arc<Log>,
    pid: u32,
}

/// Whether a GPU lets the process have XNACK, from the start or once it `asks` (P5).
pub(crate) fn allows_xnack(gpu: &Gpu, options: &Options, asks: bool) -> bool {
    match gpu.chip.xnack {
        Xnack::Absent => gpu.chip.is_legacy(),
        Xnack::Boot => options.retry,
        Xnack::PerProcess => options.retry || asks,
    }
}

impl System {
    pub fn new(machine: Machine, on_objection: ObjectionHandler) -> Self {
        let gpu = |(index, card)| Arc::new(Gpu::new(index, card, RangeTable::default()));
        let gpus: Vec<_> = machine.cards().into_iter().enumerate().map(gpu).collect();
        let (events, counters) = (Arc::<Events>::default(), Arc::<AtomicCounters>::default());
        let log = Arc::new(Log::new(&machine));
        let interrupts = Arc::new(Interrupts::new(
            machine.options.kfd,
            gpus.clone(),
            events.clone(),
            counters.clone(),
            log.clone(),
        ));
        let hardware = Arc::new(Hardware {
            gpus: gpus.iter().map(|gpu| gpu.clone() as _).collect(),
            interrupts: interrupts.clone(),
            options: machine.options.clone(),
            counters: counters.clone(),
            log: log.clone(),
            objections: Mutex::default(),
            on_objection,
            checks: machine.options.check.then(Checks::new),
        });
        let mut allowed = gpus.iter().filter(|gpu| machine.allows(gpu.index));
        let starts_with_xnack =
            machine.options.retry && allowed.all(|gpu| allows_xnack(gpu, &machine.options, false));
        Self {
            topology: Topology::new(&machine),
            engines: Engines::new(hardware.clone()),
            files: Files::default(),
            injector: Injector::new(&machine.options),
            process: Mutex::new(Process::new(gpus.len(), starts_with_xnack)),
            pid: std::process::id(),
            machine,
            gpus,
            hardware,
            interrupts,
            events,
            counters,
            log,
        }
    }

    pub fn options(&self) -> &Options {
        &self.machine.options
    }

    /// Whether this is a forked child's copy, whose threads are gone and whose locks may be held (P3).
    pub fn is_inherited(&self) -> bool {
        self.pid != std::process::id()
    }

    /// The GPUs that the process may use.
    pub fn allowed_gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().map(Arc::as_ref).filter(|gpu| self.machine.allows(gpu.index))
    }

    pub fn gpu_by_id(&self, id: u32) -> Result<&Gpu, Errno> {
        self.allowed_gpus().find(|gpu| gpu.id == id).ok_or(libc::EINVAL)
    }

    pub fn gpu_of_minor(&self, minor: u32) -> Result<&Gpu, Errno> {
        self.gpus
            .iter()
            .map(Arc::as_ref)
            .find(|gpu| gpu.card.render_minor == minor)
            .ok_or(libc::ENOENT)
    }

    /// The GPU with this id. If its address space has not been acquired, the error is `unbound` (P1).
    pub fn bound_gpu(&self, process: &Process, id: u32, unbound: Errno) -> Result<&Gpu, Errno> {
        let gpu = self.gpu_by_id(id)?;
        ensure(process.per_gpu[gpu.index].render_file.is_some(), unbound)?;
        Ok(gpu)
    }

    /// Stops a GPU as its engines would. The caller must not hold the GPU's address space.
    pub fn stop(&self, gpu: &Gpu, stop: Stop) {
        self.hardware.stop(gpu, stop);
    }

    /// For a refusal that the real driver also reports as an error in the kernel's log.
    pub fn refuse_loudly(&self, errno: Errno, what: &str) -> Errno {
        count(&self.counters.kernel_log_errors, 1);
        log!(self, "kernel-log {what}");
        errno
    }

    /// An errno alone would pass for the kernel's own answer, so this also objects.
    pub fn not_emulated(&self, gpu: &Gpu, what: impl Display) -> Errno {
        self.stop(gpu, Stop::unruled(format!("{what} is not emulated")));
        libc::ENOSYS
    }
}
