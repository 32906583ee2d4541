//! Creating, changing and destroying queues.

use kfd_sys::drm::{Domains, VaFlags};
use kfd_sys::kfd::*;

use super::Case;
use crate::buffers::{Buffer, GTT, USERPTR, VRAM, freeing, gem_mapping};
use crate::process::{PAGE, Process, UNKNOWN, UNMAPPED};
use crate::queues::{destruction, update};

super::cases! {
    properties ids_and_doorbells copy_engines limit updating updating_the_ring buffers_in_use masks
    wave_sync wave_state
}

const KERNEL_ADDRESS: u64 = 1 << 63;

/// Records a creation, and destroys the queue again.
fn try_queue(p: &Process, label: &str, plan: CreateQueue) {
    if let Some(queue) = p.call(label, plan) {
        p.call(&format!("{label}: destroy"), destruction(queue.queue_id));
    }
}

fn properties() {
    let p = Process::acquired();
    for (kind, plan) in [("compute", p.compute_plan()), ("SDMA", p.sdma_plan())] {
        for (name, plan) in [
            ("plain", plan),
            ("inactive", CreateQueue { queue_percentage: 0, ..plan }),
            ("101 percent", CreateQueue { queue_percentage: 101, ..plan }),
            ("bits above the percentage", CreateQueue { queue_percentage: 1 << 16 | 100, ..plan }),
            ("priority 15", CreateQueue { queue_priority: 15, ..plan }),
            ("priority 16", CreateQueue { queue_priority: 16, ..plan }),
            ("odd size", CreateQueue { ring_size: 3072, ..plan }),
            ("no size", CreateQueue { ring_size: 0, ..plan }),
            ("small size", CreateQueue { ring_size: 64, ..plan }),
            ("unknown GPU", CreateQueue { gpu_id: UNKNOWN, ..plan }),
            ("unknown type", CreateQueue { queue_type: 99, ..plan }),
            ("odd padding", CreateQueue { pad: 3, ..plan }),
            ("kernel's ring", CreateQueue { ring_base_address: KERNEL_ADDRESS, ..plan }),
            ("kernel's read index", CreateQueue { read_pointer_address: KERNEL_ADDRESS, ..plan }),
            ("kernel's write index", CreateQueue { write_pointer_address: KERNEL_ADDRESS, ..plan }),
            ("kernel's end of pipe", CreateQueue { eop_buffer_address: KERNEL_ADDRESS, ..plan }),
            (
                "kernel's save area",
                CreateQueue { ctx_save_restore_address: KERNEL_ADDRESS, ..plan },
            ),
        ] {
            try_queue(&p, &format!("{kind}: {name}"), plan);
        }
    }
}

fn ids_and_doorbells() {
    let p = Process::acquired();
    let (compute, sdma) = (p.compute_plan(), p.sdma_plan());
    for (number, plan) in [compute, sdma, compute, sdma, sdma].into_iter().enumerate() {
        p.call(&format!("queue {number}"), plan);
    }
    for id in [0, 1] {
        p.call(&format!("destroy {id}"), destruction(id));
        p.call(&format!("destroy {id} again"), destruction(id));
    }
    p.call("destroy an unknown queue", destruction(UNKNOWN));
    p.call("next SDMA queue", sdma);
    p.call("next compute queue", compute);
}

fn copy_engines() {
    let p = Process::acquired();
    let plan = p.sdma_plan();
    let engines = p.property("num_sdma_engines") + p.property("num_sdma_xgmi_engines");
    try_queue(&p, "xGMI", CreateQueue { queue_type: queue_type::SDMA_XGMI, ..plan });
    for sdma_engine_id in (0..=engines as u32).chain([UNKNOWN]) {
        let chosen = CreateQueue { queue_type: queue_type::SDMA_BY_ENG_ID, sdma_engine_id, ..plan };
        try_queue(&p, &format!("engine {sdma_engine_id}"), chosen);
    }
    for number in 0..=p.property("num_sdma_engines") * p.property("num_sdma_queues_per_engine") {
        p.call(&format!("queue {number}"), CreateQueue { queue_percentage: 0, ..plan });
    }
}

fn limit() {
    let p = Process::acquired();
    let plan = CreateQueue { queue_percentage: 0, ..p.compute_plan() };
    (0..125).for_each(|_| _ = p.must(plan));
    for number in 125..129 {
        p.call(&format!("queue {number}"), plan);
    }
}

fn updating() {
    let p = Process::acquired();
    for (kind, plan) in [("compute", p.compute_plan()), ("SDMA", p.sdma_plan())] {
        let same = update(&p.must(plan));
        for (name, update) in [
            ("same", same),
            ("suspend", UpdateQueue { queue_percentage: 0, ..same }),
            ("resume", UpdateQueue { queue_priority: 15, ..same }),
            ("101 percent", UpdateQueue { queue_percentage: 101, ..same }),
            ("priority 16", UpdateQueue { queue_priority: 16, ..same }),
            ("odd size", UpdateQueue { ring_size: 3072, ..same }),
            ("kernel's ring", UpdateQueue { ring_base_address: KERNEL_ADDRESS, ..same }),
            ("unknown queue", UpdateQueue { queue_id: UNKNOWN, ..same }),
            ("no ring", UpdateQueue { ring_base_address: 0, ring_size: 0, ..same }),
            ("ring again", same),
        ] {
            p.call(&format!("{kind}: {name}"), update);
        }
    }
}

fn updating_the_ring() {
    let p = Process::acquired();
    let [first, second] = [(); 2].map(|()| p.buffer(GTT, PAGE));
    let plan =
        CreateQueue { ring_base_address: first.va_addr, queue_percentage: 0, ..p.sdma_plan() };
    let same = update(&p.must(plan));
    p.call("unmapped", UpdateQueue { ring_base_address: UNMAPPED, ..same });
    p.call("longer than its buffer", UpdateQueue { ring_size: 2 * PAGE as u32, ..same });
    p.call("another", UpdateQueue { ring_base_address: second.va_addr, ..same });
    p.call("unmap the first", p.gpu_unmapping(first.handle));
    p.call("none", UpdateQueue { ring_base_address: 0, ..same });
    p.call("unmap the second", p.gpu_unmapping(second.handle));
}

fn buffers_in_use() {
    let p = Process::acquired();
    let queue = p.must(CreateQueue { queue_percentage: 0, ..p.compute_plan() });
    // Handles count up, and the plan's buffers are all that there are.
    let handles = (0..6).map(|index| (index, u64::from(p.gpu_id) << 32 | index));
    for (index, handle) in handles.clone() {
        p.call(&format!("unmap buffer {index}"), p.gpu_unmapping(handle));
        p.call(&format!("free buffer {index}"), freeing(handle));
    }
    p.must(destruction(queue.queue_id));
    for (index, handle) in handles {
        p.call(&format!("unmap buffer {index} afterwards"), p.gpu_unmapping(handle));
    }
}

fn masks() {
    let p = Process::acquired();
    let (compute, sdma) = (p.must(p.compute_plan()).queue_id, p.must(p.sdma_plan()).queue_id);
    let all = p.put(&[!0u32; 64]);
    for (label, queue_id, num_cu_mask, cu_mask_ptr) in [
        ("one word", compute, 32, all),
        ("2048 bits", compute, 2048, all),
        ("no bits", compute, 0, all),
        ("part of a word", compute, 48, all),
        ("unmapped", compute, 32, UNMAPPED),
        ("unknown queue", UNKNOWN, 32, all),
        ("SDMA queue", sdma, 32, all),
        ("one pair", compute, 32, p.put(&0xcu32)),
        ("half a pair", compute, 32, p.put(&0x6u32)),
        ("no units", compute, 32, p.put(&0u32)),
    ] {
        p.call(label, SetCuMask { queue_id, num_cu_mask, cu_mask_ptr });
    }
}

fn wave_sync() {
    let p = Process::acquired();
    let plan = p.compute_plan();
    let [first, second] = [(); 2].map(|()| p.must(plan).queue_id);
    let gws = |queue_id, num_gws| AllocQueueGws { queue_id, num_gws, first_gws: 9, pad: 0 };
    p.call("unknown queue", gws(UNKNOWN, 1));
    p.call("release at the start", gws(first, 0));
    p.call("take", gws(first, 1));
    p.call("take again", gws(first, 1));
    p.call("take for another", gws(second, 1));
    p.call("release", gws(first, 0));
    p.call("take many for another", gws(second, 1000));
    p.must(destruction(second));
    p.call("take after its end", gws(first, 1));
}

fn wave_state() {
    let p = Process::acquired();
    let ask = |queue_id| GetQueueWaveState {
        ctl_stack_address: p.host_memory(16 * PAGE),
        queue_id,
        ..Default::default()
    };
    p.call("unknown queue", ask(UNKNOWN));
    p.call("SDMA queue", ask(p.must(p.sdma_plan()).queue_id));
    p.call("running queue", ask(p.must(p.compute_plan()).queue_id));
}

type Change = fn(&Process, &mut CreateQueue);

/// Ways to get a compute queue's memory wrong, or only unusual.
const CHANGES: &[(&str, Change)] = &[
    ("raw_pm4", |_, q| q.queue_type = queue_type::COMPUTE),
    ("ring_null", |_, q| q.ring_base_address = 0),
    ("ring_unmapped", |p, q| q.ring_base_address = p.host_memory(PAGE)),
    ("ring_misaligned", |_, q| {
        (q.ring_base_address, q.ring_size) = (q.ring_base_address + 64, 1024)
    }),
    ("ring_in_a_larger_buffer", |p, q| q.ring_base_address = p.aql_ring(2 * PAGE)),
    ("ring_small_in_a_larger_buffer", |p, q| {
        (q.ring_base_address, q.ring_size) = (p.aql_ring(2 * PAGE), 1024)
    }),
    ("ring_past_its_buffer", |_, q| q.ring_size *= 2),
    ("ring_with_metadata", |p, q| (q.ring_base_address, q.pad) = (p.aql_ring(2 * PAGE), 4096)),
    ("ring_not_executable", |p, q| {
        q.ring_base_address = p.buffer(GTT - AllocFlags::EXECUTABLE, PAGE).va_addr
    }),
    ("indices_unmapped", |p, q| q.read_pointer_address = p.host_memory(PAGE)),
    ("indices_in_two_pages", |p, q| move_indices(p, q, p.buffer(GTT, 2 * PAGE))),
    ("indices_in_a_userptr", |p, q| move_indices(p, q, p.buffer(USERPTR, PAGE))),
    ("end_of_pipe_null", |_, q| (q.eop_buffer_address, q.eop_buffer_size) = (0, 0)),
    ("end_of_pipe_short", |_, q| q.eop_buffer_size = 2048),
    ("end_of_pipe_past_its_buffer", |_, q| q.eop_buffer_size += 1),
    ("end_of_pipe_long", |p, q| {
        (q.eop_buffer_address, q.eop_buffer_size) = (p.buffer(VRAM, 2 * PAGE).va_addr, 2 * PAGE)
    }),
    ("end_of_pipe_in_gtt", |p, q| q.eop_buffer_address = p.buffer(GTT, PAGE).va_addr),
    ("end_of_pipe_from_the_render_node", |p, q| {
        let mut mapping = gem_mapping(p.gem_buffer(Domains::VRAM, PAGE), p.reserve(PAGE), PAGE);
        mapping.flags |= VaFlags::PAGE_EXECUTABLE;
        p.call("map", mapping);
        q.eop_buffer_address = mapping.va_address;
    }),
    ("control_stack_short", |_, q| q.ctl_stack_size -= PAGE as u32),
    ("control_stack_long", |p, q| {
        q.ctl_stack_size += PAGE as u32;
        p.give_save_area(q, q.ctx_save_restore_size + PAGE as u32, 0)
    }),
    ("save_area_null", |_, q| q.ctx_save_restore_address = 0),
    ("save_area_short", |p, q| p.give_save_area(q, q.ctx_save_restore_size - PAGE as u32, 0)),
    ("save_area_long", |p, q| p.give_save_area(q, q.ctx_save_restore_size + PAGE as u32, 0)),
    ("save_area_past_its_buffer", |p, q| p.give_save_area(q, q.ctx_save_restore_size, -4096)),
    ("save_area_in_a_larger_buffer", |p, q| p.give_save_area(q, q.ctx_save_restore_size, 4096)),
    ("save_area_without_a_header", |p, q| p.write(q.ctx_save_restore_address, [0u64; 5])),
];

fn move_indices(p: &Process, plan: &mut CreateQueue, to: Buffer) {
    p.write_descriptor(to.va_addr);
    (plan.write_pointer_address, plan.read_pointer_address) = (to.va_addr + 56, to.va_addr + 128);
}

/// The queues are inactive, so that a wrong one which the real driver accepts never reaches the GPU.
pub fn plans() -> Vec<Case> {
    let case = |&(name, change): &(&str, Change)| {
        Case::new(format!("plans.{name}"), move || {
            let p = Process::acquired();
            let mut plan = CreateQueue { queue_percentage: 0, ..p.compute_plan() };
            change(&p, &mut plan);
            try_queue(&p, "create", plan);
        })
    };
    CHANGES.iter().map(case).collect()
}
