//! A process's translations. They are kept until the driver flushes them, so a missing flush shows.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hsa_vgpu::device::{Memory, PageTable, Translation};

use super::ProcessSetup;
use super::context::GPU;
use super::origin::Origin;
use crate::memory::{Bus, Leaf, PAGE};

/// A GPU repeats a fault until it is served. This keeps the guest from doing nothing else.
const REPEAT_FAULT_AFTER: Duration = Duration::from_millis(100);

/// The fault that the driver is serving.
struct Retried {
    address: u64,
    write: bool,
    posted: Instant,
}

pub struct Tlb {
    bus: Arc<Bus>,
    origin: Arc<Origin>,
    process: ProcessSetup,
    /// By their first address.
    kept: Mutex<BTreeMap<u64, Translation>>,
    retried: Mutex<Option<Retried>>,
}

impl Tlb {
    pub fn new(bus: Arc<Bus>, origin: Arc<Origin>, process: ProcessSetup) -> Self {
        Self { bus, origin, process, kept: Mutex::default(), retried: Mutex::default() }
    }

    pub fn restart(&mut self, process: ProcessSetup) {
        self.process = process;
        self.flush();
    }

    pub fn flush(&mut self) {
        self.kept.get_mut().unwrap().clear();
    }

    fn walk(&self, address: u64) -> Option<Leaf> {
        self.process.directory.walk(&self.bus, address)
    }

    fn translate(&self, address: u64) -> Option<Translation> {
        let leaf = self.walk(address).filter(|leaf| leaf.allows(false))?;
        let (range, start) = leaf.fragment();
        let extent =
            self.bus.find(start).filter(|extent| extent.bytes >= range.end - range.start)?;
        let memory = extent.vram_of.map_or(Memory::Pinned, |card| {
            let owner = if card == self.bus.card { GPU } else { GPU + 1 };
            // The card does not see which buffers the CPU has mapped.
            Memory::Vram { owner, is_cpu_writable: false }
        });
        Some(Translation {
            range,
            host_start: extent.host().start,
            memory,
            writable: leaf.allows(true),
            executable: leaf.is_executable(),
            coherent: leaf.is_coherent(),
        })
    }
}

// SAFETY: a fragment is whole pages around its address, `translate` checks that one extent holds it
// all, and the bus, which this keeps alive, never unmaps an extent.
unsafe impl PageTable for Tlb {
    fn find(&self, address: u64) -> Option<Translation> {
        let mut kept = self.kept.lock().unwrap();
        if let Some((_, known)) = kept.range(..=address).next_back()
            && known.range.contains(&address)
        {
            return Some(known.clone());
        }
        let found = self.translate(address)?;
        // The driver could not flush a process that has no VMID, as when more run than there are.
        if self.origin.vmid().is_some() {
            kept.insert(found.range.start, found.clone());
        }
        Some(found)
    }

    fn retry(&self, _: u64) -> Option<Translation> {
        None
    }

    fn serves_faults_later(&self) -> bool {
        self.process.retries_faults
    }

    fn will_be_served(&self, address: u64, write: bool) -> bool {
        let leaf =
            self.walk(address).filter(|leaf| self.process.retries_faults && !leaf.is_refusal());
        let Some(leaf) = leaf else { return false };
        self.kept.lock().unwrap().retain(|_, known| !known.range.contains(&address));
        if leaf.allows(write) {
            return self.translate(address).is_some();
        }
        let is_waiting = |earlier: &Retried| {
            let is_open = |leaf: Leaf| !leaf.allows(earlier.write) && !leaf.is_refusal();
            earlier.posted.elapsed() < REPEAT_FAULT_AFTER
                && self.walk(earlier.address).is_some_and(is_open)
        };
        let mut retried = self.retried.lock().unwrap();
        if !retried.as_ref().is_some_and(is_waiting) {
            *retried = Some(Retried { address, write, posted: Instant::now() });
            self.origin.post_retried_fault(address / PAGE, write);
        }
        true
    }
}
