//! What a call costs under `hsa trace`.

#![cfg(target_arch = "x86_64")]

use std::ffi::CStr;

use kfd_sys::aql::{Barrier, Dispatch, packet_type};

use crate::client::*;
use crate::instructions::instructions;

/// Nobody reads the journal, which has room for all that these tests do.
fn traced(body: impl FnOnce()) {
    let folder = std::env::temp_dir().join(format!(
        "hsa-{:?}-{}",
        std::thread::current().id(),
        std::process::id()
    ));
    let variables = [("HSA_TRACE_FOLDER", folder.to_str().unwrap()), ("HSA_VGPU", "gfx1100")];
    if !is_isolated() {
        std::fs::create_dir_all(&folder).unwrap();
    }
    isolated(&variables, body);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
    std::fs::remove_dir_all(folder).unwrap();
}

/// A queue that never gets past its first packet.
fn blocked_queue(gpu: u64) -> u64 {
    let (queue, header) = (queue(gpu, std::ptr::null(), 0), packet_type::BARRIER_AND);
    let barrier = Barrier { header, dep_signal: [signal(1), 0, 0, 0, 0], ..Barrier::default() };
    submit(queue, zerocopy::transmute!(barrier));
    queue
}

/// A packet of a newly loaded kernel, which need not wait for earlier ones.
fn dispatch(gpu: u64, name: &CStr) -> [u32; 16] {
    let symbol = load_kernel(gpu, API_KERNELS, name).1;
    let kernel_object = get!(hsa_executable_symbol_get_info(symbol, 22));
    let header = packet_type::KERNEL_DISPATCH;
    zerocopy::transmute!(Dispatch { header, kernel_object, ..Dispatch::default() })
}

#[test]
fn a_call_does_not_visit_all_pending_work() {
    traced(|| {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (queue, packet) = (blocked_queue(gpu), dispatch(gpu, c"mix.kd"));
        let (host, vram, gate) = (allocate(cpu, 64), allocate(gpu, 64), signal(1));
        let load = symbol("hsa_signal_load_relaxed");
        let [few, many] = [10, 50].map(|more| {
            for _ in 0..more {
                submit(queue, packet);
                ok!(hsa_amd_memory_async_copy(
                    vram,
                    gpu,
                    host,
                    cpu,
                    64,
                    1,
                    &raw const gate,
                    signal(1)
                ));
            }
            (0..3).map(|_| instructions(|| _ = call_at(load, &[gate]))).min().unwrap()
        });
        assert!(10 * many < 11 * few, "{few} instructions, then {many}");
    });
}

#[test]
fn a_kernels_first_launch_costs_no_more_than_its_next() {
    traced(|| {
        let gpu = start()[1];
        let (queue, ring) = (blocked_queue(gpu), symbol("hsa_signal_store_screlease"));
        let cost = |packet| {
            let (index, doorbell) = write_packet(queue, packet);
            instructions(|| _ = call_at(ring, &[doorbell, index]))
        };
        let packets = [(); 3].map(|()| dispatch(gpu, c"large_scratch.kd"));
        let earlier = dispatch(gpu, c"mix.kd");
        (0..17).for_each(|_| submit(queue, earlier));
        let [first, next] = [(); 2].map(|()| packets.map(cost).into_iter().min().unwrap());
        assert!(20 * first < 21 * next, "{first} instructions, then {next}");
    });
}
