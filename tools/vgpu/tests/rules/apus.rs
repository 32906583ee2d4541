//! M14: GPUs that share the CPU's memory.

use kfd_sys::Driver;

use crate::harness::*;
use crate::topology::device_info;

const MIB: u64 = 1 << 20;

fn vram_bytes(process: &Process) -> u64 {
    process.value("nodes/1/mem_banks/0", "size_in_bytes").unwrap()
}

fn available(process: &Process) -> u64 {
    let gpu_id = process.gpus[0].id;
    process.call(kfd::AvailableMemory { gpu_id, ..Default::default() }).unwrap().available
}

#[test]
fn m14_the_kernel_decides_whether_an_apus_vram_is_gtt() {
    let sizes = |options: &str| {
        KERNELS.map(|kernel| {
            vram_bytes(&Process::opened("gfx1035", &format!("{kernel},{options}"))) / MIB
        })
    };
    assert_eq!(sizes("ram=8G"), [512, 4096, 4096]);
    assert_eq!(sizes("ram=8G,vram=6G"), [6144, 4096, 6144]);
    assert_eq!(vram_bytes(&Process::opened("gfx1034", "ram=2G")) / MIB, 4080);

    let is_apu = |name: &&str| {
        device_info(&Process::opened(name, "")).ids_flags.contains(kfd_sys::drm::IdsFlags::FUSION)
    };
    assert_eq!(
        hsa_vgpu::Machine::targets().filter(is_apu).collect::<Vec<_>>().join(" "),
        "gfx902 gfx909 gfx90c gfx1013 gfx1033 gfx1035 gfx1036 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153 \
         gfx1154 gfx1170 gfx1171 gfx1172"
    );
}

#[test]
fn m14_each_mi300a_has_a_cpu_node_and_a_share_of_gtt() {
    let pair = hsa_vgpu::SoftwareGpu::new("mi300a,mi300a".parse().unwrap());
    let link = pair.read_topology("nodes/3/io_links/0/properties".as_ref()).unwrap();
    assert!(link.starts_with("type 11\n") && link.contains("node_to 1\nweight 13\n"), "{link}");

    let process = Process::acquired("mi300a:dpx", "gtt=64M");
    assert_eq!(process.allocate(COARSE, 32 * MIB + PAGE).err(), Some(ENOMEM));
    assert!(process.allocate(COARSE, 32 * MIB).is_ok());

    let partitions = Process::opened("mi300a:cpx", "gtt=96M");
    assert_eq!(partitions.value("nodes/6", "num_xcc"), Some(1));
    assert_eq!(vram_bytes(&partitions), 16 * MIB);
}

#[test]
fn m14_borrowed_vram_and_gtt_share_one_limit() {
    let process = Process::acquired("gfx1151", "gtt=64M,vram=16M");
    let allocate = |flags, mebibytes| process.allocate(flags, mebibytes * MIB);
    let vram = allocate(COARSE, 40).unwrap();
    assert_eq!(allocate(SYSTEM, 32), Err(ENOMEM));
    allocate(SYSTEM, 16).unwrap();
    assert_eq!((available(&process), allocate(COARSE, 10)), (8 * MIB, Err(ENOMEM)));
    assert!(allocate(USERPTR | WRITABLE, 128).is_ok());
    process.free(vram).unwrap();
    assert_eq!(available(&process), 48 * MIB);

    let old = Process::acquired("gfx1151", "gtt=64M,vram=16M,kfd=1.11");
    assert_eq!(old.allocate(COARSE, 18 * MIB), Err(ENOMEM));
    assert!(old.allocate(COARSE, 16 * MIB).and(old.allocate(SYSTEM, 64 * MIB)).is_ok());
}

#[test]
fn an_apu_has_no_bar_and_no_pcie_link_to_lack_anything() {
    let process = Process::start("gfx1103", "small-bar,no-atomics");
    assert_eq!(process.value("nodes/1/io_links/0", "flags"), Some(1));
    let (sdma, counter) = (process.sdma(), process.buffer(SYSTEM, PAGE));
    assert_eq!((sdma.run(&packet::decrement(counter)), counter.read(0)), (Done, -1i64));
    assert!(process.allocate(COARSE | PUBLIC, PAGE).is_ok());
}
