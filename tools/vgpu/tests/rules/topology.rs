//! Y: the topology tree.

use hsa_vgpu::SoftwareGpu;
use kfd_sys::{DeviceFile, Driver, Ioctl, drm};

use crate::harness::*;

#[test]
fn y1_a_listed_gpu_may_be_out_of_reach() {
    let options = "deny-gpu=1,deny-render=2:ENOENT";
    let driver = SoftwareGpu::new(Process::machine("gfx906,gfx1030,gfx1100", options));
    let read =
        |node| errno(driver.read_topology(format!("nodes/{node}/properties").as_ref())).err();
    // SAFETY: the descriptor is new.
    let open =
        |minor| errno(driver.open(DeviceFile::Render(minor))).map(|fd| unsafe { driver.close(fd) });
    assert_eq!(driver.list_topology("nodes".as_ref()).unwrap().len(), 4);
    assert_eq!([1, 2, 3].map(read), [None, Some(EPERM), None]);
    assert_eq!([128, 129, 130].map(open), [Ok(()), Err(EPERM), Err(ENOENT)]);
}

#[test]
fn y2_keys_vary_with_the_kernel() {
    let keys = |kernel| {
        let process = Process::opened("gfx1100", kernel);
        assert_eq!(process.value("nodes/1", "local_mem_size"), Some(0));
        ["num_xcc", "cwsr_size", "capability2"].map(|key| process.value("nodes/1", key).is_some())
    };
    assert_eq!(KERNELS.map(keys), [[false; 3], [true, true, false], [true; 3]]);
}

#[test]
fn y3_arrays_count_compute_units_that_are_fused_off() {
    let shape = |target| {
        let process = Process::opened(target, "");
        [process.property("gfx_target_version"), process.compute_units(), process.shader_engines()]
    };
    assert_eq!(TARGETS.map(shape), [[90006, 60, 4], [100300, 80, 4], [110000, 96, 6]]);

    let outcome = Process::start("gfx906", "").try_queue(|process, plan| {
        let units = process.property("array_count") * process.property("cu_per_simd_array");
        plan.fields().max_cu_id.store(units - 1, SeqCst);
    });
    assert_eq!(outcome, Objected("A2"));
}

#[test]
fn y4_capability_bits_follow_the_chip_and_the_kernel() {
    // The doorbell type, SRAM ECC, SVM and debug firmware.
    let bits = |target, options| {
        let bits = Process::opened(target, options).property("capability");
        [bits >> 12 & 3, bits >> 26 & 1, bits >> 27 & 1, bits >> 29 & 1]
    };
    assert_eq!(TARGETS.map(|target| bits(target, "")), [[2, 1, 1, 1], [2, 0, 1, 1], [2, 0, 1, 1]]);
    assert_eq!(bits("gfx1100", "no-svm"), [2, 0, 0, 1]);
    assert_eq!(bits("gfx1100", OLD_KERNEL), [2, 0, 1, 0]);
}

#[test]
fn y5_links_and_heaps_show_a_small_bar_and_missing_atomics() {
    let describe = |options| {
        let process = Process::opened("gfx1030,gfx1100", options);
        [
            process.value("nodes/1/mem_banks/0", "heap_type"),
            process.value("nodes/0", "io_links_count"),
            process.value("nodes/1", "p2p_links_count"),
            process.value("nodes/1/io_links/0", "flags").map(|flags| flags & 12),
        ]
    };
    assert_eq!(describe(""), [1, 2, 1, 0].map(Some));
    assert_eq!(describe("small-bar"), [2, 0, 0, 0].map(Some));
    assert_eq!(describe("no-atomics"), [1, 2, 1, 12].map(Some));
    let from_the_cpu =
        Process::opened("gfx1030", "no-atomics").value("nodes/0/io_links/0", "flags");
    assert_eq!(from_the_cpu, Some(3));
}

pub fn device_info(process: &Process) -> drm::DeviceInfo {
    let mut answer = drm::DeviceInfo::default();
    let mut query = drm::Info {
        return_pointer: &raw mut answer as u64,
        return_size: size_of_val(&answer) as u32,
        query: drm::query::DEV_INFO,
        parameters: [0; 4],
    };
    process.request(process.gpus[0].render, drm::Info::REQUEST, &mut query).unwrap();
    answer
}

#[test]
fn y6_the_family_and_counter_rate_come_from_the_render_node() {
    let facts = |target| {
        let process = Process::opened(target, "");
        let info = device_info(&process);
        assert_eq!(info.device_id, process.property("device_id"));
        assert_eq!(process.value("nodes/1", "family_id"), None);
        (info.family, info.gpu_counter_freq)
    };
    assert_eq!(TARGETS.map(facts), [(141, 25_000), (143, 100_000), (145, 100_000)]);
}
