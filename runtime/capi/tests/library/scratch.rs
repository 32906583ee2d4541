//! What scratch costs once a kernel has run, and that it makes way for allocations.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use kfd_sys::aql::{Dispatch, fence_scope, header_shift, packet_type};

use crate::client::*;

const MEMORY_AVAILABLE: u32 = 0xA015;
const SCRATCH_LIMIT_CURRENT: u32 = 0xA117;
/// An MI300X has 10,240 waves, so with 1 KiB for each work-item they need this much.
const FULL_SCRATCH: u64 = 640 << 20;

/// A queue on the first GPU, and a kernel that runs until its gate is open.
struct Rig {
    gpu: u64,
    queue: u64,
    kernel: u64,
    arguments: u64,
    gate: &'static AtomicU32,
}

impl Rig {
    fn new() -> Self {
        let [cpu, gpu] = start()[..] else { panic!() };
        let symbol = load_kernel(gpu, API_KERNELS, c"gated.kd").1;
        let arguments = allocate(cpu, 4096);
        // SAFETY: the page is host memory that is never freed.
        let gate = unsafe {
            (arguments as *mut [u64; 2]).write([arguments + 1024, arguments + 2048]);
            AtomicU32::from_ptr((arguments + 2048) as *mut u32)
        };
        gate.store(1, SeqCst);
        let kernel = get!(hsa_executable_symbol_get_info(symbol, 22));
        Self { gpu, queue: queue(gpu, std::ptr::null(), 0), kernel, arguments, gate }
    }

    /// Starts it in groups of one work-item, with 1 KiB of scratch each.
    fn launch(&self, groups: u32) -> u64 {
        self.launch_with(groups, 1, 1024)
    }

    fn launch_with(&self, groups: u32, group_size: u16, scratch_bytes: u32) -> u64 {
        let done = signal(1);
        let dispatch = Dispatch {
            header: packet_type::KERNEL_DISPATCH
                | fence_scope::SYSTEM << header_shift::SCRELEASE_FENCE_SCOPE,
            setup: 1,
            workgroup_size: [group_size, 1, 1],
            grid_size: [groups * u32::from(group_size), 1, 1],
            private_segment_size: scratch_bytes,
            kernel_object: self.kernel,
            kernarg_address: self.arguments,
            completion_signal: done,
            ..Dispatch::default()
        };
        submit(self.queue, zerocopy::transmute!(dispatch));
        done
    }

    fn available(&self) -> u64 {
        get!(hsa_agent_get_info(self.gpu, MEMORY_AVAILABLE))
    }
}

/// How often the queue stalls, and how often memory is allocated, in five launches after the first.
fn later_costs(variables: &[(&str, &str)]) -> [usize; 2] {
    let variables = [variables, &[("HSA_VGPU_LOG", "/dev/stderr")]].concat();
    let log = isolated(&variables, || {
        let rig = Rig::new();
        // More groups than the reserve has room for.
        wait_for_zero(rig.launch(600));
        eprintln!("later");
        (0..5).for_each(|_| wait_for_zero(rig.launch(600)));
    });
    let later = log.split_once("later\n").unwrap().1;
    ["scratch-request", "ALLOC_MEMORY_OF_GPU"].map(|what| later.matches(what).count())
}

#[test]
fn a_kernel_that_has_run_needs_no_more_memory() {
    for (gpu, setting, stalls) in [
        ("gfx942", ("HSA_VGPU_OPTIONS", ""), 0),
        ("gfx950", ("HSA_VGPU_OPTIONS", ""), 0),
        ("gfx942", ("HSA_VGPU_OPTIONS", "firmware=176"), 5),
        ("gfx950", ("HSA_VGPU_OPTIONS", "firmware=23"), 5),
        ("gfx942", ("HSA_ENABLE_SCRATCH_ASYNC_RECLAIM", "0"), 5),
        ("gfx942", ("HSA_SCRATCH_SINGLE_LIMIT_ASYNC", "1000000"), 5),
        ("gfx942", ("HSA_SCRATCH_SINGLE_LIMIT", "1000000"), 5),
        ("gfx1100", ("HSA_SCRATCH_SINGLE_LIMIT", "1000000"), 5),
    ] {
        assert_eq!(later_costs(&[("HSA_VGPU", gpu), setting]), [stalls, 0], "{gpu} {setting:?}");
    }
}

#[test]
fn scratch_makes_way_for_an_allocation() {
    for options in ["vram=1G", "vram=1G,late-read-index", "vram=1G,firmware=176"] {
        isolated(&[("HSA_VGPU", "gfx942"), ("HSA_VGPU_OPTIONS", options)], || {
            let rig = Rig::new();
            let free = rig.available();
            for _ in 0..2 {
                wait_for_zero(rig.launch(600));
                // The reserve takes 32 MiB, and these groups 38 or more.
                let all = allocate(rig.gpu, (free - (36 << 20)) as usize);
                wait_for_zero(rig.launch(600));
                ok!(hsa_memory_free(all));
            }
        });
    }
}

#[test]
fn scratch_is_not_taken_from_a_kernel_that_runs() {
    isolated(&[("HSA_VGPU", "gfx942"), ("HSA_VGPU_OPTIONS", "vram=1G")], || {
        let rig = Rig::new();
        rig.gate.store(0, SeqCst);
        let (free, done) = (rig.available(), rig.launch(1));
        eventually(|| rig.available() <= free - FULL_SCRATCH);
        // The first of these asks again, though only the second needs more than the queue had.
        let later = [rig.launch_with(1, 256, 1024), rig.launch_with(1, 64, 2048)];
        let allocation = thread::spawn(move || allocate(rig.gpu, FULL_SCRATCH as usize));
        // SAFETY: the queue's struct has the index of the last packet that may use scratch there.
        eventually(|| unsafe { ((rig.queue + 184) as *const u64).read_volatile() } == 0);
        assert!(!allocation.is_finished() && rig.available() < FULL_SCRATCH);
        rig.gate.store(1, SeqCst);
        [done].into_iter().chain(later).for_each(wait_for_zero);
        allocation.join().unwrap();
    });
}

#[test]
fn a_lower_limit_takes_back_what_is_above_it() {
    isolated(&[("HSA_VGPU", "gfx942")], || {
        let rig = Rig::new();
        let limit = || get!(hsa_agent_get_info(rig.gpu, SCRATCH_LIMIT_CURRENT));
        assert_eq!(limit(), 24 << 30);
        wait_for_zero(rig.launch(1));
        let free = rig.available();
        for (bytes, freed) in [(FULL_SCRATCH, 0), (FULL_SCRATCH - 1, FULL_SCRATCH)] {
            ok!(hsa_amd_agent_set_async_scratch_limit(rig.gpu, bytes));
            assert_eq!((limit(), rig.available() - free), (bytes, freed));
        }
        wait_for_zero(rig.launch(1));
        let too_much = (32_u64 << 30) + 1;
        let refused = status!(hsa_amd_agent_set_async_scratch_limit(rig.gpu, too_much));
        assert_eq!(refused, INVALID_ARGUMENT);
    });
}

#[test]
fn a_queue_that_cannot_run_otherwise_gets_what_another_keeps() {
    isolated(&[("HSA_VGPU", "gfx942"), ("HSA_VGPU_OPTIONS", "vram=1G")], || {
        let [keeper, other] = [Rig::new(), Rig::new()];
        wait_for_zero(keeper.launch(1));
        allocate(keeper.gpu, keeper.available() as usize);
        // It needs twice as much as the reserve has.
        wait_for_zero(other.launch_with(1, 1, 32 << 10));
        wait_for_zero(keeper.launch(1));
    });
}

#[test]
fn a_kernel_that_has_run_with_recalled_scratch_runs_once_vram_is_full() {
    isolated(&[("HSA_VGPU", "gfx942"), ("HSA_VGPU_OPTIONS", "vram=16G")], || {
        let rig = Rig::new();
        wait_for_zero(rig.launch_with(1, 1, 16 << 10));
        // The queue does not ask for this one, whose groups need more than 140 MiB.
        wait_for_zero(rig.launch_with(1, 1024, 8 << 10));
        allocate(rig.gpu, 12 << 30);
        allocate(rig.gpu, rig.available() as usize);
        wait_for_zero(rig.launch_with(1, 1024, 8 << 10));
    });
}

/// Another process could not ask for it.
#[test]
fn idle_scratch_goes_back_to_the_driver() {
    isolated(&[("HSA_VGPU", "gfx942")], || {
        let (rig, in_use) = (Rig::new(), || crate::memory_costs::counter(c"live_vram_bytes"));
        wait_for_zero(rig.launch(1));
        ok!(hsa_queue_destroy(rig.queue));
        eventually(|| in_use() < FULL_SCRATCH);
    });
}

#[test]
fn a_queue_that_needs_little_does_not_keep_a_large_idle_buffer() {
    isolated(&[("HSA_VGPU", "gfx942")], || {
        let [large, small] = [Rig::new(), Rig::new()];
        let free = small.available();
        wait_for_zero(large.launch(1));
        ok!(hsa_queue_destroy(large.queue));
        wait_for_zero(small.launch_with(1, 1, 16));
        assert!(small.available() > free - FULL_SCRATCH);
    });
}
