//! The allocator's use of stale memory, with a GPU that zeroes only when the test lets it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, Weak};
use std::time::Instant;

use hsa_vgpu::{Machine, SoftwareGpu};

use super::{Allocation, BLOCK, GRANULE, Location, Memory, Policy, Pool, Usage};
use super::{Exporter, MOST_RANGES, Progress, Stale, Work, Zeroer};
use crate::driver::Connection;
use crate::error::Result;
use crate::machine::{Coherence, GpuIndex};

const VRAM: Pool =
    Pool { location: Location::Gpu(GpuIndex::FIRST), usage: Usage::data(Coherence::Coarse) };

#[derive(Default)]
struct Model {
    /// The granules that hold a freed allocation's data, and those of live ones.
    stale: Mutex<BTreeSet<u64>>,
    live: Mutex<BTreeSet<u64>>,
    is_busy: AtomicBool,
    batches: AtomicUsize,
    /// The granules of the batches that it has been given while it is busy.
    queued: Mutex<Vec<Vec<u64>>>,
    this: Weak<Self>,
}

fn granules(addresses: Range<u64>) -> impl Iterator<Item = u64> {
    addresses.step_by(GRANULE)
}

fn granules_of(allocation: &Allocation) -> impl Iterator<Item = u64> {
    granules(allocation.address()..allocation.address() + allocation.bytes() as u64)
}

impl Model {
    fn set_busy(&self, is_busy: bool) {
        self.is_busy.store(is_busy, Relaxed);
        self.run();
    }

    fn run(&self) {
        for batch in self.queued.lock().unwrap().extract_if(.., |_| !self.is_busy.load(Relaxed)) {
            for granule in batch {
                assert!(!self.live.lock().unwrap().contains(&granule), "{granule:#x} is in use");
                self.stale.lock().unwrap().remove(&granule);
            }
            self.batches.fetch_add(1, Relaxed);
        }
    }
}

impl Progress for Model {
    fn is_past(&self, number: u64) -> bool {
        self.batches.load(Relaxed) as u64 >= number
    }
}

impl Zeroer for Model {
    fn is_ready(&self, _: GpuIndex) -> bool {
        true
    }

    fn get_ready(&self, _: GpuIndex, _: Option<Instant>) -> Result<bool> {
        panic!("it is always ready")
    }

    unsafe fn start(&self, _: GpuIndex, ranges: &[Stale]) -> Result<Option<Work>> {
        assert!((1..=MOST_RANGES).contains(&ranges.len()));
        let queued = &mut *self.queued.lock().unwrap();
        queued.push(ranges.iter().flat_map(|range| granules(range.addresses.clone())).collect());
        let number = self.batches.load(Relaxed) + queued.len();
        Ok(Some((self.this.upgrade().unwrap(), number as u64)))
    }

    /// Only a wait without a deadline outlasts a busy GPU.
    fn wait(&self, _: GpuIndex, (_, number): &Work, deadline: Option<Instant>) -> Result<bool> {
        self.set_busy(deadline.is_some() && self.is_busy.load(Relaxed));
        Ok(self.is_past(*number))
    }
}

struct Rig {
    gpu: SoftwareGpu,
    memory: Arc<Memory>,
    model: Arc<Model>,
}

impl Rig {
    fn new(options: &str) -> Self {
        let gpu = SoftwareGpu::new(Machine::default().fast().with_options(options).unwrap());
        let connection = Connection::open(Arc::new(gpu.clone()), &Default::default()).unwrap();
        // No buffer gets another's addresses, so that the model can go by those.
        let policy = Policy {
            suballocate: true,
            retire_addresses: true,
            guard_bytes: 0,
            zero_freed_vram: true,
        };
        let memory = Memory::new(connection.into(), policy, vec![GpuIndex::FIRST]);
        let model = Arc::new_cyclic(|this| Model { this: this.clone(), ..Model::default() });
        memory.zero_with(Arc::downgrade(&model) as _);
        Self { gpu, memory, model }
    }

    fn allocate(&self, bytes: usize) -> Option<Allocation> {
        let allocation = self.memory.allocate(VRAM, bytes).ok()?;
        for granule in granules_of(&allocation) {
            assert!(!self.model.stale.lock().unwrap().contains(&granule), "{granule:#x} is stale");
            assert!(self.model.live.lock().unwrap().insert(granule), "{granule:#x} is given twice");
        }
        Some(allocation)
    }

    fn free(&self, allocation: Allocation) {
        for granule in granules_of(&allocation) {
            self.model.live.lock().unwrap().remove(&granule);
            self.model.stale.lock().unwrap().insert(granule);
        }
    }

    fn churn(&self, bytes: usize, times: usize) {
        (0..times).for_each(|_| self.free(self.allocate(bytes).unwrap()));
    }
}

#[test]
fn no_allocation_begins_with_freed_data_and_no_live_one_is_zeroed() {
    for seed in 0..8 {
        let (rig, mut rng, mut live) = (Rig::new(""), fastrand::Rng::with_seed(seed), Vec::new());
        for _ in 0..3000 {
            match rng.u32(..100) {
                0 => rig.model.set_busy(rng.bool()),
                1..50 if !live.is_empty() => rig.free(live.swap_remove(rng.usize(..live.len()))),
                _ => {
                    let most = [2 * GRANULE, 16 * GRANULE, BLOCK][rng.usize(..3)];
                    live.push(rig.allocate(rng.usize(1..=most)).unwrap());
                }
            }
        }
        assert!(rig.model.batches.load(Relaxed) > 10);
        live.into_iter().for_each(|allocation| rig.free(allocation));
        rig.model.set_busy(false);
        assert!(rig.memory.spare_bytes(VRAM.location) <= 2 * BLOCK as u64);
        assert!(rig.gpu.counters().live_buffers <= 2, "seed {seed}");
    }
}

#[test]
fn one_batch_serves_hundreds_of_small_allocations_even_in_a_full_block() {
    let rig = Rig::new("");
    let _kept: Vec<_> = (1..BLOCK / GRANULE).map(|_| rig.allocate(GRANULE)).collect();
    rig.churn(GRANULE, 2);
    let calls = rig.gpu.counters().driver_calls;
    rig.churn(GRANULE, 5000);
    assert!(rig.model.batches.load(Relaxed) <= 10);
    assert_eq!(rig.gpu.counters().driver_calls, calls);
}

#[test]
fn allocations_go_on_in_bounded_memory_while_the_gpu_is_busy() {
    let rig = Rig::new("");
    rig.model.set_busy(true);
    for bytes in [GRANULE, BLOCK / 2, BLOCK] {
        rig.churn(bytes, 600);
    }
    // The spare blocks and buffers, and a late batch.
    assert!(rig.gpu.counters().live_buffers <= 2 + 8 + 2);
}

#[test]
fn stale_memory_serves_when_there_is_no_other() {
    let rig = Rig::new("vram=16M");
    let mut live: Vec<_> = std::iter::from_fn(|| rig.allocate(GRANULE)).collect();
    let count = live.len();
    live.extract_if(.., |it| it.address() % (64 << 10) == 0).for_each(|it| rig.free(it));
    live.extend(std::iter::from_fn(|| rig.allocate(GRANULE)));
    assert_eq!(live.len(), count);
}

#[test]
fn an_export_waits_for_a_late_batch_of_its_block() {
    let rig = Rig::new("");
    let kept = rig.allocate(GRANULE).unwrap();
    rig.model.set_busy(true);
    rig.churn(GRANULE, BLOCK / GRANULE);
    assert_eq!(rig.model.queued.lock().unwrap().len(), 1);
    let exporter = Exporter::new(rig.memory.clone());
    exporter.show(&rig.memory.find(kept.address()).unwrap()).unwrap();
    let block = kept.address()..kept.address() + BLOCK as u64;
    assert_eq!(rig.model.stale.lock().unwrap().range(block).count(), 0);
}

#[test]
fn a_neighbour_that_is_freed_as_its_block_is_sealed_is_zeroed() {
    let rig = Rig::new("");
    let [exported, neighbour] = [GRANULE; 2].map(|bytes| rig.allocate(bytes).unwrap());
    rig.memory.arenas.table_at(exported.address()).unwrap().blocks.seal(exported.address());
    rig.free(neighbour);
    assert!(rig.model.stale.lock().unwrap().is_empty());
    rig.free(exported);
}

#[test]
fn a_late_batch_keeps_no_buffer_from_an_allocation_that_needs_it() {
    let rig = Rig::new("vram=16M");
    let mut live: Vec<_> = std::iter::from_fn(|| rig.allocate(BLOCK)).collect();
    rig.free(live.pop().unwrap());
    rig.model.set_busy(true);
    assert!(rig.allocate(BLOCK).is_none());
    rig.model.set_busy(false);
    let gpu = &rig.memory.connection.gpus[GpuIndex::FIRST];
    rig.memory.allocate_shareable(gpu, VRAM.usage, BLOCK, GRANULE).unwrap();
}
