//! Machines that mix chips, and what each family reports.

use std::ffi::CStr;
use std::{fs, thread};

use crate::client::*;

/// Each GPU doubles what the one before it made, and hands the result straight to the next.
fn relay(cpu: u64, gpus: &[u64]) {
    let mut previous = (allocate(cpu, 256), cpu);
    ok!(hsa_amd_memory_fill(previous.0, 1_f32.to_bits(), 64));
    for &gpu in gpus.iter().chain(gpus) {
        let (x, y, copied) = (allocate(gpu, 256), allocate(gpu, 256), signal(1));
        ok!(hsa_amd_memory_async_copy(x, gpu, previous.0, previous.1, 256, 0, 0, copied));
        ok!(hsa_amd_memory_fill(y, 0, 64));
        wait_for_zero(copied);
        wait_for_zero(saxpy(cpu, queue(gpu, std::ptr::null(), 0), load(gpu).1, [x, y], 1));
        previous = (y, gpu);
    }
    let mut result = [0_f32; 64];
    ok!(hsa_memory_copy(result.as_mut_ptr(), previous.0, 256));
    assert_eq!(result, [4_f32.powi(gpus.len() as i32); 64]);
}

fn relay_on(machine: &str, options: &str, names: &str) {
    let printed = isolated(&[("HSA_VGPU", machine), ("HSA_VGPU_OPTIONS", options)], || {
        let [cpu, ref gpus @ ..] = start()[..] else { panic!() };
        assert_eq!(gpus.iter().map(|&gpu| name(gpu)).collect::<Vec<_>>().join(","), names);
        relay(cpu, gpus);
    });
    assert_eq!(printed, "");
}

#[test]
fn one_process_uses_raven_and_polaris() {
    relay_on("gfx902,gfx803", "", "gfx902,gfx803");
}

#[test]
fn one_process_uses_raven_and_polaris_on_linux_6_1() {
    relay_on("gfx902,gfx803", "kfd=1.11", "gfx902,gfx803");
}

/// Real kernels leave xnack on for a Raven, whatever is beside it (P5).
#[test]
fn one_process_uses_polaris_and_a_raven_with_xnack() {
    relay_on("gfx902,gfx803", "retry", "gfx902,gfx803");
}

#[test]
fn one_process_uses_three_generations() {
    relay_on("gfx906,gfx1102,gfx1032", "", "gfx906,gfx1102,gfx1032");
}

/// Up to Linux 6.5, a Raven behind an IOMMU is described by the firmware's table (M14).
#[test]
fn a_raven_that_shares_the_cpus_node_works() {
    let folder = format!("{}/raven", env!("CARGO_TARGET_TMPDIR"));
    let properties = "cpu_cores_count 4\nsimd_count 32\nmax_waves_per_simd 40\nlds_size_in_kb 64\n\
        wave_front_size 64\narray_count 1\nsimd_arrays_per_engine 1\ncu_per_simd_array 11\n\
        simd_per_cu 4\nmax_slots_scratch_cu 32\nvendor_id 4098\ndevice_id 5592\ncapability 8834\n";
    fs::create_dir_all(format!("{folder}/nodes/0")).unwrap();
    fs::write(format!("{folder}/nodes/0/properties"), properties).unwrap();
    isolated(&[("HSA_VGPU", &folder), ("HSA_VGPU_OPTIONS", "kfd=1.11")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        assert_eq!((name(gpu), get!(hsa_agent_get_info(gpu, 0xA00A))), ("gfx902".into(), 40));
        assert_ne!(get!(hsa_amd_agent_memory_pool_get_info(gpu, first_pool(cpu), 0)), 0);
        relay(cpu, &[gpu]);
    });
}

#[test]
fn many_threads_ring_one_legacy_doorbell_at_any_priority() {
    isolated(&[("HSA_VGPU", "gfx803")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (queue, kernel) = (queue(gpu, std::ptr::null(), 0), load(gpu).1);
        ok!(hsa_amd_queue_set_priority(queue, 2));
        // Together they go round the doubled ring several times.
        let produce = || {
            let [x, y] = [allocate(cpu, 256), allocate(cpu, 256)];
            ok!(hsa_amd_memory_fill(x, 1_f32.to_bits(), 64));
            (0..80).for_each(|_| wait_for_zero(saxpy(cpu, queue, kernel, [x, y], 1)));
            // SAFETY: it is host memory of this size, which no kernel uses any more.
            assert_eq!(unsafe { *(y as *const [f32; 64]) }, [160.0; 64]);
        };
        thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(produce))));
    });
}

#[test]
fn each_family_lists_its_own_isa_and_pools() {
    const FINE: u64 = 2;
    const COARSE: u64 = 4;
    const EXTENDED: u64 = 8;
    let expected: [(&[&str], &[u64]); 5] = [
        (&["gfx803"], &[COARSE, EXTENDED, 0]),
        (&["gfx90a:sramecc+:xnack-"], &[COARSE, EXTENDED, 0]),
        (
            &["gfx950:sramecc+:xnack-", "gfx9-4-generic:sramecc+:xnack-"],
            &[COARSE, EXTENDED, FINE, 0],
        ),
        (&["gfx1012:xnack-", "gfx10-1-generic:xnack-"], &[COARSE, EXTENDED, 0]),
        (&["gfx1201", "gfx12-generic"], &[COARSE, 0]),
    ];
    isolated(&[("HSA_VGPU", "gfx803,gfx90a,gfx950,gfx1012,gfx1201")], || {
        let agents = start();
        assert_eq!(agents.len(), 1 + expected.len());
        for (&gpu, (names, flags)) in agents[1..].iter().zip(expected) {
            let (mut isas, mut pools) = (Vec::<u64>::new(), Vec::<u64>::new());
            ok!(hsa_agent_iterate_isas(gpu, collect as *const (), &raw mut isas));
            ok!(hsa_amd_agent_iterate_memory_pools(gpu, collect as *const (), &raw mut pools));
            let name = |isa: u64| {
                let mut name = [0_u8; 128];
                ok!(hsa_isa_get_info_alt(isa, 1, name.as_mut_ptr()));
                let name = CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap();
                name.strip_prefix("amdgcn-amd-amdhsa--").unwrap().to_owned()
            };
            assert_eq!(isas.into_iter().map(name).collect::<Vec<_>>(), names);
            let flags_of = |pool| get!(hsa_amd_memory_pool_get_info(pool, 1));
            assert_eq!(pools.into_iter().map(flags_of).collect::<Vec<_>>(), flags);
        }
    });
}

fn grid_limits_on(machine: &str, expected: [u32; 3]) {
    isolated(&[("HSA_VGPU", machine)], || {
        let (gpu, mut isa) = (start()[1], 0_u64);
        let (mut of_agent, mut of_isa) = ([0_u32; 3], [0_u32; 3]);
        ok!(hsa_agent_get_info(gpu, 9, of_agent.as_mut_ptr()));
        ok!(hsa_agent_get_info(gpu, 19, &raw mut isa));
        ok!(hsa_isa_get_info_alt(isa, 14, of_isa.as_mut_ptr()));
        assert_eq!([of_agent, of_isa], [expected; 2]);
    });
}

#[test]
fn gfx12_promises_only_grids_whose_groups_it_can_number() {
    grid_limits_on("gfx1201", [u32::MAX, 65_535, 65_535]);
}

#[test]
fn earlier_chips_take_any_grid() {
    grid_limits_on("gfx1100", [u32::MAX; 3]);
}

#[test]
fn svm_can_be_turned_off_and_locks_still_work() {
    isolated(&[("HSA_USE_SVM", "0")], || {
        let (gpu, mut has_svm) = (start()[1], true);
        ok!(hsa_system_get_info(0x201, &raw mut has_svm));
        let (mut host, mut for_gpu) = (vec![0_u32; 4096], 0_u64);
        ok!(hsa_amd_memory_lock(host.as_mut_ptr(), 4 * 4096, &raw const gpu, 1, &raw mut for_gpu));
        // Through SVM the GPU would use the host's own address.
        assert!(!has_svm && ![0, host.as_ptr() as u64].contains(&for_gpu));
    });
}
