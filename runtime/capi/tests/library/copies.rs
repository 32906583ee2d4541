//! Copies between every kind of memory, on machines that differ in what reaches what.

use crate::client::*;

/// Sends bytes from one kind of memory to the next, through every ordered pair of kinds.
fn through_every_pair(options: &str, bytes: usize) {
    isolated(&[("HSA_VGPU", "gfx906,gfx1100"), ("HSA_VGPU_OPTIONS", options)], || {
        let [cpu, first, second] = start()[..] else { panic!() };
        let mut own = vec![0_u8; bytes * 6 + 1];
        let mut free = own.as_mut_ptr() as u64 + 1;
        let mut kinds = || {
            let [pageable, locked, aliased] = [0, 1, 2].map(|place| free + place * bytes as u64);
            free += 3 * bytes as u64;
            get!(hsa_amd_memory_lock(locked, bytes, 0, 0));
            let alias = get!(hsa_amd_memory_lock(aliased, bytes, 0, 0));
            let pools = [cpu, first, second].map(|agent| (allocate(agent, bytes), agent));
            [[(pageable, cpu), (locked, cpu), (alias, cpu)], pools].concat()
        };
        let (sources, destinations) = (kinds(), kinds());
        let mut sent: Vec<u8> = (0..bytes).map(|place| (place % 251) as u8).collect();
        let mut received = vec![0_u8; bytes];
        for &(from, from_agent) in &sources {
            for &(to, to_agent) in &destinations {
                sent.rotate_left(1);
                let (start, done) = ([signal(1)], signal(1));
                ok!(hsa_amd_memory_async_copy(
                    to,
                    to_agent,
                    from,
                    from_agent,
                    bytes,
                    1,
                    start.as_ptr(),
                    done
                ));
                ok!(hsa_memory_copy(from, sent.as_ptr(), bytes));
                value!(hsa_signal_store_screlease(start[0], 0));
                wait_for_zero(done);
                ok!(hsa_memory_copy(received.as_mut_ptr(), to, bytes));
                assert!(received == sent, "{from:#x} to {to:#x}");
            }
        }
    });
}

#[test]
fn every_pair_of_kinds() {
    through_every_pair("", 5003);
}

#[test]
fn every_pair_without_shared_virtual_memory_or_a_large_bar() {
    through_every_pair("no-svm,small-bar,no-atomics,kfd=1.11", 5003);
}

#[test]
fn the_host_waits_for_an_engine_whose_polls_pass_early() {
    let variables =
        [("HSA_VGPU", "gfx908"), ("HSA_VGPU_OPTIONS", "early-polls"), ("HSA_LOG", "trace")];
    let printed = isolated(&variables, || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (host, device, mut word) = (allocate(cpu, 8), allocate(gpu, 8), 0_u32);
        let [gate, uploaded, downloaded, last] = [1; 4].map(signal);
        // The first copy waits for a later one, and the last stays behind that on their engine.
        ok!(hsa_amd_memory_async_copy(
            host + 4,
            cpu,
            device,
            gpu,
            4,
            1,
            &raw const uploaded,
            downloaded
        ));
        ok!(hsa_amd_memory_async_copy(device, gpu, host, cpu, 4, 1, &raw const gate, uploaded));
        ok!(hsa_amd_memory_async_copy(device + 4, gpu, host, cpu, 4, 0, 0, last));
        ok!(hsa_amd_memory_fill(host, 7, 1));
        value!(hsa_signal_store_screlease(gate, 0));
        [downloaded, last].into_iter().for_each(wait_for_zero);
        ok!(hsa_memory_copy(&raw mut word, host + 4, 4));
        assert_eq!(word, 7);
    });
    assert_eq!(printed.matches("SDMA: [").count(), 3, "{printed}");
}

fn large_round_trip(options: &str) {
    isolated(&[("HSA_VGPU", "gfx1030,gfx1030"), ("HSA_VGPU_OPTIONS", options)], || {
        let [_, first, second] = start()[..] else { panic!() };
        let sent: Vec<u32> = (0..(1 << 20) + 3).collect();
        let (mut received, bytes) = (vec![0_u32; sent.len()], size_of_val(&*sent));
        let (first, second) = (allocate(first, bytes), allocate(second, bytes));
        ok!(hsa_memory_copy(first, sent.as_ptr(), bytes));
        ok!(hsa_memory_copy(second, first, bytes));
        ok!(hsa_memory_copy(received.as_mut_ptr(), second, bytes));
        assert!(received == sent);
    });
}

#[test]
fn a_large_copy_locks_pageable_memory_and_is_staged_between_peers() {
    large_round_trip("");
}

#[test]
fn a_large_copy_works_without_shared_virtual_memory() {
    large_round_trip("no-svm");
}

#[test]
fn a_copy_past_the_end_of_an_allocation_is_refused() {
    let printed = isolated(&[], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (device, host) = (allocate(gpu, 4096), allocate(cpu, 8192));
        assert_eq!(status!(hsa_memory_copy(device + 1, host, 4096)), INVALID_ARGUMENT);
        let status =
            status!(hsa_amd_memory_async_copy(host, cpu, device, gpu, 4097, 0, 0, signal(1)));
        assert_eq!(status, INVALID_ARGUMENT);
        assert_eq!(status!(hsa_amd_memory_fill(device, 0, u64::MAX)), INVALID_ALLOCATION);
    });
    assert!(printed.contains("run past the allocation of 4096 bytes"), "{printed}");
}

#[test]
fn a_kernel_reaches_locked_memory_at_its_own_address() {
    isolated(&[], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let mut values = vec![1_f32; 128];
        let host = values.as_mut_ptr() as u64;
        assert_eq!(get!(hsa_amd_memory_lock(host, 512, 0, 0)), host);
        let queue = queue(gpu, std::ptr::null(), 0);
        wait_for_zero(saxpy(cpu, queue, load(gpu).1, [host, host + 256], 1));
        assert_eq!(values, [[1.0; 64], [3.0; 64]].concat());
    });
}

#[test]
fn reused_host_memory_is_zeroed() {
    isolated(&[], || {
        let cpu = start()[0];
        let (first, mut word) = (allocate(cpu, 4), 1_u32);
        ok!(hsa_amd_memory_fill(first, 7, 1));
        ok!(hsa_memory_free(first));
        assert_eq!(allocate(cpu, 4), first);
        ok!(hsa_memory_copy(&raw mut word, first, 4));
        assert_eq!(word, 0);
    });
}

#[test]
fn thousands_of_waiting_copies_go_straight_into_a_ring() {
    isolated(&[("HSA_VGPU", "gfx1030")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (to, gate, done) = (allocate(gpu, 4), signal(1), signal(10_000));
        for (from, agent) in [(allocate(cpu, 4), cpu), (allocate(gpu, 4), gpu)] {
            for _ in 0..5000 {
                ok!(hsa_amd_memory_async_copy(to, gpu, from, agent, 4, 1, &raw const gate, done));
            }
        }
        let threads = std::fs::read_dir("/proc/self/task").unwrap();
        let name = |it: std::fs::DirEntry| std::fs::read_to_string(it.path().join("comm")).unwrap();
        assert!(threads.flatten().map(name).all(|name| name != "hsa-copies\n"));
    });
}
