//! The environment variables, from outside.

use crate::client::*;

const THREE: (&str, &str) = ("HSA_VGPU", "gfx906,gfx1030,gfx1100");

fn gpu_names() -> Vec<String> {
    start()[1..].iter().map(|&gpu| name(gpu)).collect()
}

#[test]
fn the_visibility_list_orders_gpus_and_a_bad_entry_is_named() {
    let printed = isolated(&[THREE, ("ROCR_VISIBLE_DEVICES", " 2,,0, 7,1")], || {
        assert_eq!(gpu_names(), ["gfx1100", "gfx906"]);
        let agents = start();
        agents[1..].iter().for_each(|&gpu| compute(agents[0], gpu));
    });
    assert!(printed.contains("ROCR_VISIBLE_DEVICES") && printed.contains("\"7\""), "{printed}");
}

#[test]
fn an_empty_visibility_list_leaves_the_cpu_and_its_memory() {
    let printed = isolated(&[THREE, ("ROCR_VISIBLE_DEVICES", "")], || {
        let [cpu] = start()[..] else { panic!() };
        ok!(hsa_amd_memory_fill(allocate(cpu, 4), 1, 1));
    });
    assert_eq!(printed, "");
}

#[test]
fn a_nodes_own_override_wins_and_only_the_reported_target_changes() {
    let (all, own) =
        (("HSA_OVERRIDE_GFX_VERSION", "10.3.1"), ("HSA_OVERRIDE_GFX_VERSION_2", "gfx1030"));
    isolated(&[("HSA_VGPU", "gfx1030,gfx1030"), all, own], || {
        assert_eq!(gpu_names(), ["gfx1031", "gfx1030"]);
        let [cpu, renamed, gpu] = start()[..] else { panic!() };
        compute(cpu, gpu);
        // The runtime's own kernels still run, and a user's for the real chip no longer loads.
        ok!(hsa_amd_memory_fill(allocate(renamed, 4), 1, 1));
        let code = include_bytes!("../../../../loader/tests/objects/two-notes.hsaco");
        let reader = get!(hsa_code_object_reader_create_from_memory(code.as_ptr(), code.len()));
        let executable = get!(hsa_executable_create_alt(1, 0, 0));
        let status =
            status!(hsa_executable_load_agent_code_object(executable, renamed, reader, 0, 0));
        assert_eq!(status, 0x100D);
    });
}

#[test]
fn the_compute_unit_mask_counts_visible_gpus_and_limits_later_masks() {
    isolated(&[THREE, ("ROCR_VISIBLE_DEVICES", "1,0"), ("HSA_CU_MASK", "0:0-3,32-33")], || {
        let [cpu, masked, other] = start()[..] else { panic!() };
        let mask = |queue| get!(hsa_amd_queue_cu_get_mask(queue, 64));
        assert_eq!(mask(queue(other, std::ptr::null(), 0)), (1 << 60) - 1);
        let queue = queue(masked, std::ptr::null(), 0);
        assert_eq!(mask(queue), 0x3_0000_000f);
        assert_eq!(status!(hsa_amd_queue_cu_set_mask(queue, 32, [0x3c_u32].as_ptr())), 44);
        assert_eq!(mask(queue), 0xc);
        compute(cpu, masked);
    });
}

#[test]
fn work_completes_without_interrupts_or_copy_engines() {
    isolated(&[("HSA_ENABLE_INTERRUPT", "0"), ("HSA_ENABLE_SDMA", "off")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        compute(cpu, gpu);
        let (done, host) = (signal(1), allocate(cpu, 4));
        // HIP asks this as it starts, and gives up on the GPU without an engine.
        assert_ne!(get!(hsa_amd_memory_copy_engine_status(gpu, cpu)), 0);
        // Only a signal without an event has a value pointer.
        get!(hsa_amd_signal_value_pointer(done));
        ok!(hsa_amd_memory_async_copy(allocate(gpu, 4), gpu, host, cpu, 4, 0, 0, done));
        wait_for_zero(done);
    });
}
