//! Every row of the chip table, and the rules of SDMA that single some out.

use hsa_vgpu::{Machine, SoftwareGpu};
use kfd_sys::Driver;

use crate::harness::*;

#[test]
fn q8_every_chip_needs_its_own_register_file_saved() {
    for target in Machine::targets() {
        let process = Process::start(target, "");
        let sizes = SaveArea::of(&process);
        let published = ["cwsr_size", "ctl_stack_size"].map(|key| process.property(key));
        assert_eq!(published, [sizes.context(), sizes.control_stack]);
        let short = SaveArea { registers: sizes.registers - PAGE as u32, ..sizes };
        let outcome = process.try_queue(|process, plan| plan.size_save_area(process, short));
        assert_eq!(outcome, Refused(EINVAL));
    }
}

#[test]
fn y2_an_old_kernel_names_a_chip_only_by_its_pci_id() {
    let process = Process::opened("gfx803,gfx900", "kfd=1.11,no-target-version");
    let of_nodes = |key| ["nodes/1", "nodes/2"].map(|node| process.value(node, key));
    assert_eq!(of_nodes("gfx_target_version"), [None; 2]);
    assert_eq!(of_nodes("device_id"), [Some(0x67df), Some(0x687f)]);
}

#[test]
fn a_future_chip_is_listed_and_runs_no_kernel() {
    assert!(Machine::targets().all(|name| name != "future"));
    let process = Process::start("future", "");
    assert_eq!(process.generation(), 19);
    assert_eq!(process.gpu_store(0, 0), Objected(""));
}

#[test]
fn cards_are_dealt_out_among_the_cpus() {
    let driver = SoftwareGpu::new(Process::machine("gfx906,gfx906,gfx906", "numa=2"));
    let read = |path: String| driver.read_topology(path.as_ref()).unwrap();
    for (node, cpu) in [(2, 0), (3, 1), (4, 0)] {
        assert!(
            read(format!("nodes/{node}/io_links/0/properties"))
                .contains(&format!("\nnode_to {cpu}\n"))
        );
    }
    assert_eq!(read("nodes/1/gpu_id".to_owned()), "0\n");
}

#[test]
fn b3_two_chips_have_no_sdma_for_a_process() {
    let create = |target| {
        let process = Process::start(target, "");
        process.judge(process.call(Plan::sdma(&process).args))
    };
    assert_eq!(
        ["gfx803", "gfx900", "gfx1012", "gfx1013"].map(create),
        [Objected("B3"), Done, Done, Objected("B3")]
    );
}

#[test]
fn b4_the_longest_copy_differs_within_a_generation() {
    let copy_8_mib = |target| {
        let process = Process::start(target, "");
        let (sdma, bytes) = (process.sdma(), 8 << 20);
        let [to, from] = [(); 2].map(|()| process.buffer(SYSTEM, bytes.into()));
        let [before, after] = sdma.cache_packets();
        sdma.run(&[before, &packet::copy(to, from, bytes), after].concat())
    };
    assert_eq!(["gfx908", "gfx942", "gfx1010"].map(copy_8_mib), [Objected("B4"); 3]);
    assert_eq!(["gfx90a", "gfx1031", "gfx1201"].map(copy_8_mib), [Done; 3]);
}

#[test]
fn b6_the_first_vegas_take_256_bytes_at_a_time() {
    let submit = |target, words| {
        let process = Process::start(target, "");
        process.completion(process.sdma().submit_padded(&[], words))
    };
    for target in ["gfx900", "gfx902", "gfx904", "gfx909", "gfx90c"] {
        assert_eq!([submit(target, 64), submit(target, 63)], [Done, Objected("B6")]);
    }
    assert_eq!(["gfx906", "gfx908"].map(|target| submit(target, 0)), [Done; 2]);
}

#[test]
fn b10_rdna1_and_borrowed_vram_do_without_the_flush() {
    let copy = |target, options, flush: &[u32]| {
        let process = Process::start(target, options);
        let (sdma, from) = (process.sdma(), process.buffer(COARSE | PUBLIC, PAGE));
        let [before, after] = sdma.cache_packets();
        sdma.run(
            &[flush, before, &packet::copy(process.buffer(SYSTEM, PAGE), from, 8), after].concat(),
        )
    };
    let both =
        |target, options| [copy(target, options, &packet::HDP_FLUSH), copy(target, options, &[])];
    assert_eq!(both("gfx1010", ""), [Objected("B10"), Done]);
    assert_eq!(both("gfx1035", "ram=8G"), [Done, Done]);
    assert_eq!(both("gfx1035", OLD_KERNEL), [Done, Objected("B10")]);
}

#[test]
fn b11_gfx12_has_another_layout() {
    // Two rows of 4 bytes from rows of 16, with the pitches at bit `shift`.
    let copy = |target, shift: u32| {
        let process = Process::start(target, "");
        let (to, from) = (process.buffer(SYSTEM, PAGE), process.buffer(SYSTEM, PAGE));
        from.write(0, [1u32, 2, 3, 4, 5]);
        let side = |place, pitch: u32| {
            [&packet::halves(place)[..], &[0, (pitch - 1) << shift, 0]].concat()
        };
        let words = [&[0x401][..], &side(from, 16), &side(to, 4), &[1 << 16 | 3, 0]].concat();
        (process.sdma().transfer(&words), to.read::<[u32; 2]>(0))
    };
    assert_eq!([copy("gfx1201", 16), copy("gfx1151", 13)], [(Done, [1, 5]); 2]);
    assert_eq!([copy("gfx1201", 13), copy("gfx1151", 16)], [(Objected("B11"), [0, 0]); 2]);
}

#[test]
fn q15_gfx8_and_rdna1_have_no_global_wave_sync() {
    let allocate = |target| {
        let process = Process::start(target, "");
        let queue_id = process.queue().args.queue_id;
        let granted =
            process.call(kfd::AllocQueueGws { queue_id, num_gws: 1, ..Default::default() });
        (process.property("num_gws"), granted.map(drop))
    };
    assert_eq!(
        ["gfx803", "gfx1010", "gfx1031"].map(allocate),
        [(0, Err(ENODEV)), (0, Err(ENODEV)), (64, Ok(()))]
    );
}
