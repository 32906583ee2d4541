//! Gathers what a report of a fault says beyond the driver's own words: the allocation, the kernels
//! and the override. The dispatch path records nothing for it; all is read when the GPU has stopped.

use std::sync::{Arc, Weak};

use hsa_loader::{Processor, TargetId};

use crate::driver::{Adapter, page_size};
use crate::machine::{GpuIndex, VARIABLE, overrides};
use crate::memory::vmem::{Accessor, Permission, Span, VirtualMemory};
use crate::memory::{Location, Memory, Placement};
use crate::report::Size;
use crate::sync::Mutex;

/// An address further than this from an allocation has no likely connection with it.
const NEARBY: u64 = 4 << 30;

/// A queue that can say what it was running.
pub trait KernelsInFlight: Send + Sync {
    /// A line for each kernel that may have been running.
    fn kernels_in_flight(&self) -> Vec<String>;
}

pub struct FaultDetails {
    memory: Arc<Memory>,
    virtual_memory: Weak<VirtualMemory>,
    /// What each GPU is shown as.
    shown: Vec<Processor>,
    /// With their GPUs' indices.
    queues: Mutex<Vec<(GpuIndex, Weak<dyn KernelsInFlight>)>>,
}

impl FaultDetails {
    pub fn new(
        memory: Arc<Memory>,
        virtual_memory: Weak<VirtualMemory>,
        shown: impl Iterator<Item = TargetId>,
    ) -> Arc<Self> {
        Arc::new(Self {
            memory,
            virtual_memory,
            shown: shown.map(TargetId::processor).collect(),
            queues: Mutex::default(),
        })
    }

    pub fn add_queue(&self, gpu: &Adapter, queue: Weak<dyn KernelsInFlight>) {
        let mut queues = self.queues.lock();
        queues.retain(|(_, queue)| queue.strong_count() > 0);
        queues.push((gpu.index, queue));
    }

    /// The lines that follow the first of a report, each after a line break. `page` is the address
    /// of a memory fault.
    pub fn of_gpu(&self, gpu: &Adapter, page: Option<u64>) -> String {
        let queues = self.queues.lock().clone();
        let queues = queues.iter().filter(|(index, _)| *index == gpu.index);
        let kernels =
            queues.filter_map(|(_, queue)| queue.upgrade()).flat_map(|it| it.kernels_in_flight());
        let place = page.map(|page| format!("\n  {}", self.whereabouts(gpu, page)));
        place.unwrap_or_default() + &self.of_kernels(gpu, kernels.collect())
    }

    /// As [`Self::of_gpu`], for a failure of one queue.
    pub fn of_kernels(&self, gpu: &Adapter, kernels: Vec<String>) -> String {
        let mut text = match kernels.is_empty() {
            true => "\n  no queue holds a kernel, so a copy may be the cause".to_owned(),
            false => {
                format!("\n  kernels that may have been running:\n    {}", kernels.join("\n    "))
            }
        };
        let (chip, shown) = (gpu.target.processor(), self.shown[gpu.index]);
        if shown != chip {
            let verdict = overrides::judge(shown, chip);
            text += &format!("\n  {VARIABLE} shows this {chip} as {shown}, which is {verdict}");
        }
        text
    }

    fn place_in_virtual_memory(&self, gpu: &Adapter, page: u64) -> Option<String> {
        let memory = self.virtual_memory.upgrade()?;
        let Span { address, bytes, .. } = memory.find(page)?;
        let (kind, state) = match memory.access(page, Accessor::Gpu(gpu.index)) {
            None => ("reservation", "where nothing is mapped"),
            Some(Permission::None) => ("mapping", "to which this GPU has no access"),
            Some(Permission::Read) => ("mapping", "which this GPU may only read"),
            Some(_) => ("mapping", "which this GPU may use now"),
        };
        let offset = page - address;
        Some(format!(
            "that page is at offset {offset} in a virtual memory {kind} of {bytes} bytes at {address:#x}, {state}"
        ))
    }

    fn whereabouts(&self, gpu: &Adapter, page: u64) -> String {
        if let Some(place) = self.place_in_virtual_memory(gpu, page) {
            return place;
        }
        // A live allocation wins over a freed one whose addresses it has taken.
        let nearest = self.memory.around(page).into_iter().min_by_key(|(it, _)| distance(it, page));
        let Some((placement, freed)) = nearest.filter(|(it, _)| distance(it, page) <= NEARBY)
        else {
            let null = if page < page_size() as u64 { ": it is a null pointer" } else { "" };
            return format!("no allocation is near that address{null}");
        };
        let Placement { address, bytes, pool } = placement;
        let relation = match (page.checked_sub(address), distance(&placement, page)) {
            (None, _) => format!("{} bytes before", address - page),
            (Some(offset), 0) => format!("at offset {offset} in"),
            (Some(offset), _) => format!("{} bytes past the end of", offset - bytes as u64),
        };
        let owner = match pool.location {
            Location::Host => "of host memory".to_owned(),
            Location::Gpu(index) if index == gpu.index => "on this GPU".to_owned(),
            Location::Gpu(index) => format!("on {}", self.memory.connection().gpus[index]),
        };
        let state = if freed { "freed" } else { "live" };
        let rounded =
            if bytes < 1024 { String::new() } else { format!(" ({})", Size(bytes as u64)) };
        format!(
            "that page is {relation} a {state} allocation of {bytes} bytes{rounded} {owner}, at {address:#x}"
        )
    }
}

/// From the nearest byte of the allocation to the nearest of the page. The driver does not say
/// which byte of the page was meant.
fn distance(placement: &Placement, page: u64) -> u64 {
    let last = placement.address + placement.bytes.max(1) as u64 - 1;
    let page_end = page.saturating_add(page_size() as u64 - 1);
    page.saturating_sub(last).max(placement.address.saturating_sub(page_end))
}
