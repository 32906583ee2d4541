//! Pins the ioctls of the operations that the benchmark times. On a card they are most of the cost.

use std::collections::BTreeMap;

use crate::client::*;

type Counts<'a> = BTreeMap<&'a str, usize>;

/// Marks the start of what is counted. The end of the process, or the next mark, ends it.
fn step() {
    eprintln!("step");
}

/// Checks each step's ioctls. How often threads sleep and wake depends on timing, so that is left out.
fn expect(gpus: &str, steps: &[&[(&str, usize)]], body: impl FnOnce()) {
    let log = isolated(&[("HSA_VGPU", gpus), ("HSA_VGPU_LOG", "/dev/stderr")], body);
    let counted = log.split("step\n").skip(1).map(|step| {
        let mut counts = Counts::new();
        (step.lines().filter_map(|line| line.strip_prefix("ioctl ")?.split(' ').next()))
            .filter(|name| !["WAIT_EVENTS", "SET_EVENT"].contains(name))
            .for_each(|name| *counts.entry(name).or_default() += 1);
        counts
    });
    let expected = steps.iter().map(|step| step.iter().copied().collect::<Counts>());
    assert_eq!(counted.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

const ALLOCATE: &str = "ALLOC_MEMORY_OF_GPU";
const MAP: &str = "MAP_MEMORY_TO_GPU";
const UNMAP: &str = "UNMAP_MEMORY_FROM_GPU";
const FREE: &str = "FREE_MEMORY_OF_GPU";

#[test]
fn starting_makes_three_and_one_for_each_gpu() {
    let calls = [
        ("GET_VERSION", 1),
        ("GET_PROCESS_APERTURES_NEW", 1),
        ("SET_XNACK_MODE", 1),
        ("ACQUIRE_VM", 8),
    ];
    expect(&["gfx1100"; 8].join(","), &[&calls], || {
        step();
        start();
    });
}

#[test]
fn the_first_kernel() {
    let calls = [
        (ALLOCATE, 14),
        (MAP, 14),
        ("CREATE_EVENT", 6),
        ("CREATE_QUEUE", 2),
        ("RUNTIME_ENABLE", 1),
        ("SET_MEMORY_POLICY", 1),
        ("SET_TRAP_HANDLER", 1),
    ];
    expect("gfx1100", &[&calls], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        step();
        let (kernel, values) = (load(gpu).1, allocate(cpu, 256));
        wait_for_zero(saxpy(cpu, queue(gpu, std::ptr::null(), 0), kernel, [values; 2], 1));
    });
}

#[test]
fn a_later_queue_reuses_the_buffers_of_an_earlier_one() {
    expect("gfx1100,gfx1100", &[&[("CREATE_QUEUE", 10), ("DESTROY_QUEUE", 10)], &[]], || {
        let gpu = start()[1];
        let cycle = || ok!(hsa_queue_destroy(queue(gpu, std::ptr::null(), 0)));
        cycle();
        step();
        (0..10).for_each(|_| cycle());
        step();
    });
}

#[test]
fn small_things_that_come_and_go_make_none() {
    expect("gfx1100", &[&[]], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let cycle = || {
            ok!(hsa_signal_destroy(signal(1)));
            for (agent, bytes) in [(gpu, 4096), (gpu, 2 << 20), (cpu, 4096)] {
                let (memory, mut info) = (allocate(agent, bytes), [56_u64, 0, 0, 0, 0, 0, 0]);
                ok!(hsa_amd_pointer_info(memory + 100, info.as_mut_ptr(), 0, 0, 0));
                assert_eq!(info[1], memory);
                ok!(hsa_memory_free(memory));
            }
        };
        cycle();
        step();
        (0..600).for_each(|_| cycle());
    });
}

#[test]
fn small_code_that_comes_and_goes_makes_none() {
    expect("gfx1100", &[&[]], || {
        let gpu = start()[1];
        let cycle = || ok!(hsa_executable_destroy(load(gpu).0));
        cycle();
        step();
        (0..10).for_each(|_| cycle());
    });
}

#[test]
fn a_signal_that_another_thread_destroyed_is_reused() {
    expect("gfx1100", &[&[]], || {
        start();
        let cycle = || {
            let signal = signal(1);
            std::thread::spawn(move || ok!(hsa_signal_destroy(signal))).join().unwrap();
        };
        cycle();
        step();
        (0..10).for_each(|_| cycle());
    });
}

#[test]
fn what_is_kept_for_reuse_is_bounded() {
    let released = |count| [(UNMAP, count), (FREE, count)];
    // Two of five blocks stay, eight of ten buffers, and nothing larger.
    expect("gfx1100", &[&released(3), &released(2), &released(1)], || {
        let gpu = start()[1];
        let groups = [(10, 1 << 20), (10, 2 << 20), (1, (2 << 20) + 1)]
            .map(|(count, bytes)| (0..count).map(|_| allocate(gpu, bytes)).collect::<Vec<_>>());
        for group in groups {
            step();
            group.into_iter().for_each(|memory| ok!(hsa_memory_free(memory)));
        }
    });
}

#[test]
fn a_buffer_that_a_peer_could_reach_is_not_kept() {
    expect("gfx1100,gfx1100", &[&[(UNMAP, 1), (FREE, 1)]], || {
        let [_, owner, peer] = start()[..] else { panic!() };
        let memory = allocate(owner, 2 << 20);
        ok!(hsa_amd_agents_allow_access(1, &raw const peer, 0, memory));
        step();
        ok!(hsa_memory_free(memory));
    });
}

/// Stamps that are read long afterwards then lie between two samples (C2).
#[test]
fn the_clocks_are_sampled_when_profiling_begins() {
    let log = isolated(&[("HSA_VGPU", "gfx1100"), ("HSA_VGPU_LOG", "/dev/stderr")], || {
        let queue = queue(start()[1], std::ptr::null(), 0);
        for enable in [0, 1, 1] {
            step();
            ok!(hsa_amd_profiling_set_profiler_enabled(queue, enable));
        }
    });
    let samples = log.split("step\n").map(|it| it.matches("ioctl GET_CLOCK_COUNTERS").count());
    assert_eq!(samples.collect::<Vec<_>>(), [0, 0, 1, 0]);
}

#[test]
fn after_a_preload_the_first_copy_makes_none() {
    expect("gfx1100", &[&[]], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (host, vram, done) = (allocate(cpu, 64), allocate(gpu, 64), signal(2));
        ok!(hsa_amd_agent_preload(gpu, 0));
        ok!(hsa_amd_profiling_async_copy_enable(true));
        step();
        ok!(hsa_amd_memory_async_copy(vram, gpu, host, cpu, 64, 0, 0, done));
        ok!(hsa_amd_memory_async_copy(host, cpu, vram, gpu, 64, 0, 0, done));
        wait_for_zero(done);
    });
}

/// That is how HIP uploads. The copy makes two, since the pages may no longer be those of the lock.
#[test]
fn locking_copying_and_unlocking_make_three() {
    expect("gfx1100,gfx1100", &[&[("SVM", 3)]], || {
        let [cpu, gpu, _] = start()[..] else { panic!() };
        let (host, vram, done) = (vec![7_u8; 64], allocate(gpu, 64), signal(1));
        ok!(hsa_amd_agent_preload(gpu, 0));
        step();
        let locked = get!(hsa_amd_memory_lock(host.as_ptr(), 64, &raw const gpu, 1));
        ok!(hsa_amd_memory_async_copy(vram, gpu, locked, cpu, 64, 0, 0, done));
        wait_for_zero(done);
        ok!(hsa_amd_memory_unlock(locked));
    });
}

#[test]
fn a_precise_clock_takes_the_best_of_sixteen_samples() {
    expect("gfx1100", &[&[("GET_CLOCK_COUNTERS", 16)]], || {
        let gpu = start()[1];
        // The clock's rate is asked for once.
        get!(hsa_agent_get_info(gpu, 0xA016));
        ok!(hsa_amd_enable_high_precision_timestamps());
        step();
        ok!(hsa_amd_agent_preload(gpu, 2));
    });
}

/// Linux's driver makes a whole save area resident. The imitated one shows what the runtime touches.
#[test]
fn a_new_queue_touches_no_huge_page() {
    isolated(&[("HSA_VGPU", "gfx1100")], || {
        let gpu = start()[1];
        queue(gpu, std::ptr::null(), 0);
        let before = crate::loading::anonymous_kib();
        (0..8).for_each(|_| _ = queue(gpu, std::ptr::null(), 0));
        assert!(crate::loading::anonymous_kib() < before + 8 * 512);
    });
}
