//! Cards of several XCCs, their partitions, and their hives.

use kfd_sys::kfd::queue_type;

use crate::harness::*;

#[test]
fn y3_partitions_divide_a_card() {
    let shape = |gpus| {
        let process = Process::opened(gpus, "");
        let engines =
            process.property("num_sdma_engines") + process.property("num_sdma_xgmi_engines");
        [
            process.gpus.len() as u32,
            process.xccs(),
            process.compute_units(),
            process.shader_engines(),
            engines,
        ]
    };
    assert_eq!(
        ["gfx942", "gfx942:dpx", "gfx942:cpx"].map(shape),
        [[1, 8, 304, 32, 16], [2, 4, 152, 16, 8], [8, 1, 38, 4, 2]]
    );
    let process = Process::opened("gfx942:dpx,gfx942", "");
    let of_nodes =
        |key| [1, 2, 3].map(|node| process.value(&format!("nodes/{node}"), key).unwrap());
    let ([first, second, third], hives) = (of_nodes("unique_id"), of_nodes("hive_id"));
    assert!(first == second && first != third && hives == [hives[0]; 3] && hives[0] != 0);
    assert_eq!(of_nodes("location_id"), [0x300, 0x301, 0x600]);
}

#[test]
fn q7_sizes_are_those_of_one_xcc() {
    for gpus in ["gfx942", "gfx942:qpx", "gfx950"] {
        let outcome = Process::start(gpus, "").try_queue(|_, plan| plan.args.ctl_stack_size *= 2);
        assert_eq!(outcome, Refused(EINVAL));
    }
}

#[test]
fn q9_the_area_has_a_part_for_each_xcc() {
    let one_part = |kernel| {
        Process::start("gfx942", kernel).try_queue(|process, plan| {
            plan.size_save_area(process, SaveArea { xccs: 1, ..SaveArea::of(process) });
        })
    };
    assert_eq!(KERNELS.map(one_part), [Objected("Q9"), Refused(EINVAL), Refused(EINVAL)]);
}

#[test]
fn q10_each_xcc_has_its_own_header() {
    let changes: [fn(&Process, &mut Plan); 3] = [
        |_, plan| plan.save_area.write(7 * u64::from(plan.args.ctx_save_restore_size), [0u32; 10]),
        |_, plan| plan.save_area.write(16, plan.args.ctx_save_restore_size),
        |process, plan| plan.save_area.write(20, SaveArea::of(process).debugger),
    ];
    for change in changes {
        assert_eq!(Process::start("gfx942", "").try_queue(change), Objected("Q10"));
    }
}

#[test]
fn q5_only_gfx942_does_without_an_end_of_pipe_buffer() {
    let without = |target| {
        Process::start(target, "").try_queue(|_, plan| plan.set_end_of_pipe(Buffer::default()))
    };
    assert_eq!(["gfx90a", "gfx942", "gfx950"].map(without), [Objected("Q5"), Done, Objected("Q5")]);
}

#[test]
fn q12_a_partition_has_255_queues() {
    let process = Process::start("gfx942:cpx", "");
    let args = Plan::new(&process).args;
    let created = (0..).find(|_| process.call(args).is_err());
    assert_eq!((created, process.call(args)), (Some(255), Err(ENOSPC)));
}

#[test]
fn b3_xgmi_engines_are_a_pool_of_their_own() {
    let queues = |gpus| {
        let process = Process::start(gpus, "");
        let args = Plan::sdma(&process).args;
        [queue_type::SDMA_XGMI, queue_type::SDMA].map(|queue_type| {
            let create = |_: &u32| process.call(kfd::CreateQueue { queue_type, ..args });
            (0..).find(|count| create(count) == Err(ENOMEM)).unwrap()
        })
    };
    assert_eq!(["gfx906", "gfx90a", "gfx942:qpx"].map(queues), [[0, 16], [24, 16], [16, 16]]);
}

#[test]
fn m13_a_hive_shares_vram_without_a_large_bar() {
    let map_on_peer = |(gpus, options)| {
        let process = Process::acquired(gpus, options);
        let doorbells = process.allocate(DOORBELL | WRITABLE | COHERENT, 2 * PAGE).unwrap();
        [process.allocate(COARSE, PAGE).unwrap(), doorbells].map(|buffer| process.map(buffer, 1))
    };
    let machines = [
        ("gfx90a,gfx90a", "small-bar"),
        ("gfx90a,gfx90a", "small-bar,xgmi"),
        ("gfx942:dpx", "small-bar"),
    ];
    assert_eq!(machines.map(map_on_peer), [[Err(EINVAL); 2], [Ok(()), Err(EINVAL)], [Ok(()); 2]]);
}
