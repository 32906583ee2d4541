//! One process on one card: the software GPU's engines, around its address space.

use std::ops::Range;
use std::sync::Arc;

use hsa_vgpu::Objection;
use hsa_vgpu::device::{Engines, Gpu, Hardware, QueueSetup, TrapHandler};

use super::origin::Origin;
use super::tlb::Tlb;
use super::{ProcessSetup, Shared};

/// Each context's engines know one GPU.
pub const GPU: usize = 0;

pub struct Context {
    pub engines: Arc<Engines>,
    gpu: Arc<Gpu<Tlb>>,
    hardware: Arc<Hardware>,
    origin: Arc<Origin>,
    trap_memory: u64,
    /// Whether any of its queues is mapped.
    is_running: bool,
}

impl Context {
    pub fn new(shared: &Arc<Shared>, process: &ProcessSetup) -> Self {
        let (slot, report) = (&shared.slot, shared.report.clone());
        let origin = Arc::new(Origin::new(shared.clone(), process.pasid));
        let mut gpu =
            Gpu::new(GPU, slot.gpu, Tlb::new(shared.bus.clone(), origin.clone(), *process));
        gpu.clock = slot.clock;
        let (gpu, card, counters) = (Arc::new(gpu), slot.index, report.counters.clone());
        let on_objection = Box::new(move |objection: &Objection| {
            let mut objection = objection.clone();
            objection.gpu = card;
            report.object(objection);
        });
        let hardware =
            Hardware::new(&slot.machine, vec![gpu.clone()], origin.clone(), counters, on_objection);
        let hardware = Arc::new(hardware);
        let engines = Engines::new(hardware.clone());
        engines.start().expect("a thread can be started");
        Self { engines, gpu, hardware, origin, trap_memory: 0, is_running: false }
    }

    /// Puts the process on the GPU, with `vmid` unless it is there already.
    pub fn enter(&mut self, process: &ProcessSetup, vmid: Option<u32>) {
        if !std::mem::replace(&mut self.is_running, true) {
            self.origin.set_vmid(vmid);
            self.gpu.space.write().page_table.restart(*process);
        }
        self.trap_memory = process.trap_memory;
        self.find_trap_handler();
    }

    /// Gives up the VMID, and with it all that the caches hold for the process.
    pub fn leave(&mut self) {
        if std::mem::take(&mut self.is_running) {
            self.origin.set_vmid(None);
            self.evict(&(0..u64::MAX));
            self.gpu.code.invalidate(0..u64::MAX);
        }
    }

    pub fn vmid(&self) -> Option<u32> {
        self.origin.vmid()
    }

    pub fn is_stopped(&self) -> bool {
        self.gpu.is_stopped()
    }

    pub fn has_written(&self, write_pointer: u64) -> bool {
        self.gpu.space.read().load::<u64>(write_pointer).is_ok_and(|written| written != 0)
    }

    /// The queue starts suspended.
    pub fn add_queue(&self, setup: QueueSetup) {
        if let Err(stop) = self.engines.add_queue(setup, false) {
            self.hardware.stop(&*self.gpu, stop);
        }
    }

    /// The kernel's own handler, which does not run here, would look this up at each trap.
    pub fn find_trap_handler(&self) {
        let words = self.gpu.space.read().read::<[u64; 3]>(self.trap_memory).unwrap_or_default();
        let [address, memory, debugger] = words;
        let handler = TrapHandler { address, memory, is_debugged: debugger != 0, is_direct: false };
        self.gpu.set_trap_handler((address != 0).then_some(handler));
    }

    /// Returns once nothing uses an old translation.
    pub fn flush_tlb(&self) {
        self.gpu.space.write().page_table.flush();
    }

    pub fn evict(&self, host: &Range<u64>) {
        if !self.gpu.space.read().l2.is_empty() {
            self.gpu.space.write().evict(host);
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.engines.stop();
    }
}
