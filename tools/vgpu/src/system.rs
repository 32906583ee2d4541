//! The state of one machine, shared by its driver and its threads.
//!
//! Locks are taken in this order: `process`, `queues`, a GPU's `space`, then any one of the rest.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use hsa_vgpu_shader::TrapHandler;

use crate::engine::{Queue, Scheduler, Threads};
use crate::host;
use crate::kernel::{Events, Files, Injector, Process, xnack};
use crate::machine::Options;
use crate::machine::card::Card;
use crate::machine::chip::{Chip, Traps};
use crate::machine::topology::Topology;
use crate::memory::{AddressSpace, InstructionCache};
use crate::report::{Log, Stop, Tally, count, log, objection};
use crate::sync::{Mutex, RwLock};
use crate::{Machine, Objection};

pub(crate) type ObjectionHandler = Box<dyn Fn(&Objection) + Send + Sync>;

pub(crate) struct Gpu {
    pub index: usize,
    pub id: u32,
    pub chip: Chip,
    pub card: Card,
    /// Waves hold it shared for a turn, so taking it exclusively waits for them.
    pub space: RwLock<AddressSpace>,
    pub code: InstructionCache,
    pub trap_handler: Mutex<Option<TrapHandler>>,
    /// Where a legacy chip counts scratch from (S6).
    pub scratch_base: AtomicU64,
    /// After a fault or a reset, nothing more of this process runs here.
    stopped: AtomicBool,
    powered_on: u64,
}

impl Gpu {
    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Acquire)
    }

    /// The ticks of a clock with this rate, which has its own origin (C2).
    pub fn ticks(&self, khz: u32) -> u64 {
        let elapsed = host::nanoseconds(libc::CLOCK_MONOTONIC_RAW) - self.powered_on;
        ((self.index as u64 + 1) << 40) + (u128::from(elapsed) * u128::from(khz) / 1_000_000) as u64
    }

    pub fn timestamp(&self) -> u64 {
        self.ticks(self.chip.counter_khz)
    }

    /// Returns once every turn that had begun has ended.
    pub fn wait_for_waves(&self) {
        drop(self.space.write());
    }

    /// A system-scope release, acquire, or both.
    pub fn fence(&self, release: bool, acquire: bool) {
        if (release || acquire) && !self.space.read().l2.is_empty() {
            let l2 = &mut self.space.write().l2;
            if release {
                l2.release();
            }
            if acquire {
                l2.acquire();
            }
        }
    }

    /// Stops the GPU, and says whether it was running.
    fn halt(&self) -> bool {
        let was_running = !self.stopped.swap(true, Ordering::AcqRel);
        self.wait_for_waves();
        was_running
    }
}

pub(crate) struct System {
    pub machine: Machine,
    pub topology: Topology,
    pub gpus: Vec<Gpu>,
    pub files: Files,
    pub injector: Injector,
    pub process: Mutex<Process>,
    /// Whether the process has called `RUNTIME_ENABLE` (P4).
    pub runtime_enabled: AtomicBool,
    pub events: Events,
    pub queues: Mutex<Vec<Queue>>,
    pub scheduler: Scheduler,
    pub threads: Threads,
    pub tally: Tally,
    pub log: Log,
    pub objections: Mutex<Vec<Objection>>,
    on_objection: ObjectionHandler,
    pid: u32,
}

impl System {
    pub fn new(machine: Machine, on_objection: ObjectionHandler) -> Self {
        let gpu = |(index, card): (usize, Card)| Gpu {
            index,
            id: card.id,
            chip: card.chip,
            card,
            space: RwLock::new(AddressSpace::new(index)),
            code: InstructionCache::default(),
            trap_handler: Mutex::default(),
            scratch_base: AtomicU64::new(0),
            stopped: AtomicBool::new(false),
            powered_on: host::nanoseconds(libc::CLOCK_MONOTONIC_RAW),
        };
        let gpus: Vec<_> = machine.cards().into_iter().enumerate().map(gpu).collect();
        let mut allowed = gpus.iter().filter(|gpu| machine.allows(gpu.index));
        let starts_with_xnack =
            machine.options.retry && allowed.all(|gpu| xnack::allows(gpu, &machine.options, false));
        Self {
            topology: Topology::new(&machine),
            files: Files::default(),
            injector: Injector::new(&machine.options),
            process: Mutex::new(Process::new(gpus.len(), starts_with_xnack)),
            gpus,
            runtime_enabled: AtomicBool::new(false),
            events: Events::default(),
            queues: Mutex::default(),
            scheduler: Scheduler::default(),
            threads: Threads::default(),
            tally: Tally::default(),
            log: Log::new(&machine),
            objections: Mutex::default(),
            on_objection,
            pid: std::process::id(),
            machine,
        }
    }

    pub fn options(&self) -> &Options {
        &self.machine.options
    }

    /// Whether this is a forked child's copy, whose threads are gone and whose locks may be held (P3).
    pub fn is_inherited(&self) -> bool {
        self.pid != std::process::id()
    }

    /// Whether the kernel passes this GPU's exceptions on to the runtime (X2).
    pub fn reports_exceptions(&self, gpu: &Gpu) -> bool {
        gpu.chip.traps != Traps::Unreported && self.runtime_enabled.load(Ordering::SeqCst)
    }

    /// The GPUs that the process may use.
    pub fn allowed_gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.gpus.iter().filter(|gpu| self.machine.allows(gpu.index))
    }

    /// Stops a GPU and tells the process why. Only the first reason counts, since the rest follow from it.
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
                count(&self.tally.memory_faults, 1);
                log!(self, "fault gpu={} {fault:x?}", gpu.index);
                if !self.events.signal_fault(gpu.id, fault) {
                    let (cause, address) = (fault.cause, fault.address);
                    let unheard = objection!(
                        "E8",
                        "a memory fault ({cause:?} at {address:#x}) has no memory event to report it"
                    );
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

    /// What the kernel does about a hung GPU (E9).
    pub fn reset(&self, gpu: &Gpu) {
        gpu.halt();
        count(&self.tally.resets, 1);
        log!(self, "reset gpu={}", gpu.index);
        self.events.signal_reset(gpu.id);
    }
}
