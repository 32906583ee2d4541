//! Processes and their queues, as the schedulers' firmware keeps them.
//!
//! The driver only ever maps a queue or unmaps it. It does not say whether the queue is new or was
//! evicted, nor whether it will come back. But it zeroes a new queue's descriptor, where real firmware
//! saves its state. So the card leaves a serial number there, and keeps an unmapped queue's engine,
//! with its waves, until that number is gone.

mod context;
mod descriptor;
mod origin;
mod tlb;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use hsa_vgpu::device::{Doorbell, QueueKind, QueueSetup};

use self::context::Context;
pub use self::descriptor::Descriptor;
use crate::interrupts::Interrupts;
use crate::memory::{Bus, Doorbells, PageDirectory, View};
use crate::report::Report;
use crate::slot::Slot;

/// The VMIDs that KFD listens to on every chip.
const VMIDS: Range<u32> = 8..16;

/// What every process's engines need of the card.
pub struct Shared {
    pub slot: Slot,
    pub bus: Arc<Bus>,
    pub interrupts: Arc<Interrupts>,
    pub report: Arc<Report>,
}

#[derive(Clone, Copy)]
pub struct ProcessSetup {
    pub pasid: u32,
    /// It moves when the process is evicted.
    pub directory: PageDirectory,
    /// Where the kernel's trap handler finds the process's.
    pub trap_memory: u64,
    pub retries_faults: bool,
}

pub struct QueueMapping {
    pub kind: QueueKind,
    /// It counts 32-bit words.
    pub doorbell: u32,
    /// The address of the MQD.
    pub descriptor: u64,
    /// If it is not the one in the descriptor.
    pub write_pointer: Option<u64>,
    pub has_wave_sync: bool,
}

struct Queue {
    pasid: u32,
    /// The address of its serial number.
    mark: u64,
    ring: Range<u64>,
}

pub struct Processes {
    shared: Arc<Shared>,
    /// By PASID, which a later process may get again.
    contexts: HashMap<u32, Context>,
    /// By serial number.
    queues: HashMap<u32, Queue>,
    /// The serial number of each mapped queue, by its doorbell.
    mapped: HashMap<u32, u32>,
    last_serial: u32,
}

impl Processes {
    pub fn new(shared: Shared) -> Self {
        let (contexts, queues, mapped) = Default::default();
        Self { shared: Arc::new(shared), contexts, queues, mapped, last_serial: 0 }
    }

    /// Forgets everything, as a reset does.
    pub fn clear(&mut self) {
        self.mapped.clear();
        self.queues.clear();
        self.contexts.clear();
    }

    pub fn map(
        &mut self,
        kernel: &View<'_>,
        process: &ProcessSetup,
        queue: &QueueMapping,
    ) -> Result<(), String> {
        let descriptor =
            Descriptor::read(kernel, queue.descriptor, queue.kind, self.shared.slot.model)?;
        let (pasid, mark) = (process.pasid, Descriptor::mark(queue.descriptor, queue.kind));
        let mut serial = kernel.load(mark)?;
        let is_new = serial == 0;
        if is_new {
            self.forget_ended(kernel, pasid);
            self.last_serial += 1;
            serial = self.last_serial;
            kernel.store(mark, serial)?;
            self.queues.insert(serial, Queue { pasid, mark, ring: 0..0 });
        }
        // A queue from before a fault or a reset never runs again.
        let Some(record) = self.queues.get_mut(&serial) else { return Ok(()) };
        record.ring = descriptor.ring.clone();

        let vmid = VMIDS.clone().find(|&vmid| self.pasid_of(vmid).is_none());
        let context =
            self.contexts.entry(pasid).or_insert_with(|| Context::new(&self.shared, process));
        context.enter(process, vmid);
        if is_new {
            let write_pointer = queue.write_pointer.unwrap_or(descriptor.write_pointer);
            let doorbells = Arc::new(self.shared.bus.board().doorbells_around(queue.doorbell));
            // A queue that is made during an eviction can be rung before it gets here.
            let doorbell = if context.has_written(write_pointer) {
                Doorbell::already_rung
            } else {
                Doorbell::new
            };
            context.add_queue(QueueSetup {
                id: serial,
                kind: queue.kind,
                gpu: context::GPU,
                doorbell: doorbell(
                    &self.shared.slot.chip,
                    doorbells,
                    Doorbells::id(queue.doorbell),
                ),
                ring: descriptor.ring.clone(),
                read_pointer: descriptor.read_pointer,
                write_pointer,
                may_be_in_use: true,
            });
        }
        if matches!(queue.kind, QueueKind::Aql) {
            let mask = Descriptor::unit_mask(kernel, queue.descriptor, &self.shared.slot.chip)?;
            context.engines.set_unit_mask(serial, mask);
        }
        context.engines.grant_wave_sync(serial, queue.has_wave_sync);
        context.engines.update_queue(context::GPU, serial, descriptor.ring, true);
        self.mapped.insert(queue.doorbell, serial);
        Ok(())
    }

    /// Drops the queues that the driver has destroyed, and the processes that have none left. If `pasid`
    /// has faulted, the driver would map none of its queues, so it must belong to a new process.
    fn forget_ended(&mut self, kernel: &View<'_>, pasid: u32) {
        let is_reused = self.contexts.get(&pasid).is_some_and(Context::is_stopped);
        let has_ended = |&serial: &u32, queue: &mut Queue| {
            is_reused && queue.pasid == pasid || kernel.load(queue.mark) != Ok(serial)
        };
        for (serial, queue) in self.queues.extract_if(has_ended) {
            self.contexts[&queue.pasid].engines.remove_queue(context::GPU, serial);
            self.mapped.retain(|_, mapped| *mapped != serial);
        }
        self.contexts.retain(|&pasid, _| self.queues.values().any(|queue| queue.pasid == pasid));
    }

    /// Takes the queues that pass a test of their doorbell and PASID off the GPU, with their waves.
    pub fn unmap(&mut self, is_chosen: impl Fn(u32, u32) -> bool) {
        let queues = &self.queues;
        let chosen =
            self.mapped.extract_if(|&doorbell, serial| is_chosen(doorbell, queues[serial].pasid));
        for (_, serial) in chosen {
            let Queue { pasid, ring, .. } = &queues[&serial];
            self.contexts[pasid].engines.update_queue(context::GPU, serial, ring.clone(), false);
        }
        for (&pasid, context) in &mut self.contexts {
            if !self.mapped.values().any(|serial| queues[serial].pasid == pasid) {
                context.leave();
            }
        }
    }

    /// The engine finds the store as it was made, even one of too few `bytes` (D2).
    pub fn ring_doorbell(&self, doorbell: u32, value: u64, bytes: usize) {
        let context = self.mapped.get(&doorbell).map(|it| &self.contexts[&self.queues[it].pasid]);
        context.inspect(|context| context.find_trap_handler());
        let doorbells = self.shared.bus.board().doorbells_around(doorbell);
        let word = &doorbells.as_ref()[Doorbells::id(doorbell) as usize];
        let kept = if bytes < 8 { word.load(SeqCst) & u64::MAX << (8 * bytes) } else { 0 };
        word.store(kept | value, SeqCst);
        context.inspect(|context| context.engines.poll_now());
    }

    pub fn pasid_of(&self, vmid: u32) -> Option<u32> {
        self.contexts
            .iter()
            .find(|(_, context)| context.vmid() == Some(vmid))
            .map(|(&pasid, _)| pasid)
    }

    /// Empties the TLB for each VMID whose bit is set. A process without one may be meant by any.
    pub fn flush_vmids(&self, vmids: u32) {
        let is_chosen =
            |context: &&Context| context.vmid().is_none_or(|vmid| vmids >> vmid & 1 == 1);
        self.contexts.values().filter(is_chosen).for_each(Context::flush_tlb);
    }

    pub fn flush_pasid(&self, pasid: u32) {
        self.contexts.get(&pasid).into_iter().for_each(Context::flush_tlb);
    }

    /// Writes back and drops what any process's L2 holds of these host addresses.
    pub fn evict(&self, host: &Range<u64>) {
        self.contexts.values().for_each(|context| context.evict(host));
    }
}
