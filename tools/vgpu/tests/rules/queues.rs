//! Q: creating, changing and destroying queues.

use std::collections::BTreeSet;

use kfd_sys::aql;
use kfd_sys::kfd::{SvmFlags, svm_attribute};

use crate::harness::*;

type Change = fn(&Process, &mut Plan);

/// Asserts what a change gives on Linux 6.1, 6.12 and the newest, for every target.
#[track_caller]
fn assert_by_kernel(expected: [Outcome; 3], change: Change) {
    for target in TARGETS {
        assert_eq!(
            KERNELS.map(|kernel| Process::start(target, kernel).try_queue(change)),
            expected
        );
    }
}

/// Later kernels refuse what Linux 6.1 leaves to the hardware.
fn refused_unless_old(on_old: Outcome) -> [Outcome; 3] {
    [on_old, Refused(EINVAL), Refused(EINVAL)]
}

#[test]
fn q1_size_percentage_and_priority_have_limits() {
    let refused = [Refused(EINVAL); 3];
    assert_by_kernel([Done; 3], |_, plan| {
        (plan.args.queue_priority, plan.args.ring_size) = (15, 256)
    });
    assert_by_kernel(refused, |process, plan| plan.set_ring(process.buffer(SYSTEM, 3 * PAGE)));
    assert_by_kernel(refused, |_, plan| plan.args.queue_percentage = 101);
    assert_by_kernel(refused, |_, plan| plan.args.queue_priority = 16);
    // Later kernels read an XCC's number from the second byte.
    assert_by_kernel([Refused(EINVAL), Done, Done], |_, plan| plan.args.queue_percentage += 0x100);
    assert_by_kernel([Objected("Q1"); 3], |_, plan| {
        plan.set_ring(Buffer { bytes: 1024, ..plan.ring.from(64) });
    });
}

#[test]
fn q2_the_ring_is_one_whole_mapping() {
    fn part(process: &Process, offset: u64, bytes: u64) -> Buffer {
        Buffer { bytes, ..process.buffer(SYSTEM, 2 * PAGE).from(offset) }
    }
    assert_by_kernel(refused_unless_old(Done), |process, plan| {
        plan.set_ring(part(process, 0, PAGE))
    });
    assert_by_kernel(refused_unless_old(Done), |process, plan| {
        plan.set_ring(part(process, PAGE, PAGE))
    });
    // Linux 6.12 does not compare sizes below a page.
    assert_by_kernel([Done, Done, Refused(EINVAL)], |process, plan| {
        plan.set_ring(part(process, 0, 1024))
    });
    assert_by_kernel(refused_unless_old(Objected("Q2")), |process, plan| {
        process.unmap(plan.ring, 0).unwrap();
    });
}

#[test]
fn q3_the_indices_have_a_buffer_of_one_page() {
    let in_two_pages: Change =
        |process, plan| plan.set_descriptor(process, process.buffer(SYSTEM, 2 * PAGE));
    let unmapped: Change = |process, plan| process.unmap(plan.descriptor, 0).unwrap();
    let of_sdma: Change = |process, plan| {
        *plan = Plan::sdma(process);
        plan.args.read_pointer_address = process.buffer(SYSTEM, 2 * PAGE).address;
    };
    for kernel in RECENT_KERNELS {
        let process = Process::start("gfx1030", kernel);
        let outcomes = [in_two_pages, unmapped, of_sdma].map(|change| process.try_queue(change));
        assert_eq!(outcomes, [Refused(EINVAL); 3]);
    }
    let old = Process::start("gfx1030", OLD_KERNEL);
    assert_eq!([old.try_queue(in_two_pages), old.try_queue(unmapped)], [Done, Objected("Q3")]);
}

#[test]
fn q4_gfx11_pins_the_write_index_for_its_own_gpu() {
    let of_other_gpu: Change = |process, plan| {
        let page = process.allocate_on(1, SYSTEM, PAGE).unwrap();
        process.map(page, 0).unwrap();
        plan.set_descriptor(process, page);
    };
    let in_userptr: Change =
        |process, plan| plan.set_descriptor(process, process.buffer(SYSTEM ^ GTT | USERPTR, PAGE));
    let in_two_pages: Change =
        |process, plan| plan.set_descriptor(process, process.buffer(SYSTEM, 2 * PAGE));
    let on_both = |kernel, change| {
        ["gfx1030,gfx906", "gfx1100,gfx906"]
            .map(|gpus| Process::start(gpus, kernel).try_queue(change))
    };
    for kernel in RECENT_KERNELS {
        assert_eq!(on_both(kernel, of_other_gpu), [Done, Refused(EINVAL)]);
    }
    for kernel in KERNELS {
        assert_eq!(on_both(kernel, in_userptr), [Done, Refused(EPERM)]);
    }
    assert_eq!(on_both(OLD_KERNEL, in_two_pages), [Done, Refused(EINVAL)]);
}

#[test]
fn q5_the_end_of_pipe_buffer_is_a_page_of_vram() {
    assert_by_kernel(refused_unless_old(Objected("Q5")), |_, plan| {
        plan.args.eop_buffer_size = 2048
    });
    assert_by_kernel(refused_unless_old(Done), |process, plan| {
        plan.set_end_of_pipe(process.buffer(COARSE, 2 * PAGE).from(PAGE));
    });
    assert_by_kernel([Objected("Q5"); 3], |_, plan| plan.set_end_of_pipe(Buffer::default()));
    assert_by_kernel([Objected("Q5"); 3], |process, plan| {
        plan.set_end_of_pipe(process.buffer(SYSTEM, PAGE));
    });
}

fn resize(process: &Process, plan: &mut Plan, change: impl FnOnce(&mut SaveArea)) {
    let mut sizes = SaveArea::of(process);
    change(&mut sizes);
    plan.size_save_area(process, sizes);
}

#[test]
fn q6_the_save_area_has_the_kernels_sizes() {
    let too_small = refused_unless_old(Objected("Q6"));
    assert_by_kernel([Done; 3], |process, plan| resize(process, plan, |s| s.registers += 4096));
    assert_by_kernel(too_small, |process, plan| resize(process, plan, |s| s.registers -= 4096));
    assert_by_kernel(too_small, |_, plan| plan.args.ctl_stack_size -= 4096);
    assert_by_kernel(refused_unless_old(Done), |process, plan| {
        resize(process, plan, |sizes| sizes.control_stack += 4096);
    });
}

#[test]
fn q7_the_control_stack_is_capped_on_gfx10_alone() {
    let outcome = |target, control_stack| {
        let process = Process::start(target, "");
        assert_eq!(process.property("ctl_stack_size"), SaveArea::of(&process).control_stack);
        process
            .try_queue(|process, plan| resize(process, plan, |s| s.control_stack = control_stack))
    };
    assert_eq!([0x7000, 0x8000].map(|size| outcome("gfx1030", size)), [Done, Refused(EINVAL)]);
    assert_eq!([0xa000, 0x7000].map(|size| outcome("gfx1100", size)), [Done, Refused(EINVAL)]);
    // 512 waves for each engine, not 40 for each compute unit; both round to five pages.
    assert_eq!([0x5000, 0x4000].map(|size| outcome("gfx906", size)), [Done, Refused(EINVAL)]);
}

#[test]
fn q8_gfx1100_has_more_registers_to_save() {
    let with_small_files = |target| {
        let process = Process::start(target, "");
        assert_eq!(process.property("cwsr_size"), SaveArea::of(&process).context());
        process.try_queue(|process, plan| {
            resize(process, plan, |sizes| sizes.registers = process.compute_units() * 0x55000);
        })
    };
    assert_eq!(TARGETS.map(with_small_files), [Done, Done, Refused(EINVAL)]);
}

fn move_to_svm(process: &Process, plan: &mut Plan, flags: SvmFlags) {
    let sizes = SaveArea::of(process);
    let area = process.host_memory(sizes.total());
    process.svm_share(area).unwrap();
    process.svm(area, svm_attribute::SET_FLAGS, (SvmFlags::GPU_EXEC | flags).bits()).unwrap();
    plan.set_save_area(area, sizes);
}

#[test]
fn q9_the_save_area_is_one_mapping_with_the_debuggers_part() {
    assert_by_kernel(refused_unless_old(Objected("Q9")), |process, plan| {
        let sizes = SaveArea::of(process);
        plan.set_save_area(process.buffer(SYSTEM, sizes.context().into()), sizes);
    });
    assert_by_kernel(refused_unless_old(Done), |process, plan| {
        let sizes = SaveArea::of(process);
        plan.set_save_area(process.buffer(SYSTEM, sizes.total() + PAGE), sizes);
    });
    assert_by_kernel([Done; 3], |process, plan| {
        move_to_svm(process, plan, SvmFlags::GPU_ALWAYS_MAPPED)
    });
    assert_by_kernel(refused_unless_old(Done), |process, plan| {
        move_to_svm(process, plan, SvmFlags::empty())
    });
}

#[test]
fn q10_the_save_area_starts_with_its_header() {
    assert_by_kernel([Objected("Q10"); 3], |_, plan| plan.save_area.write(16, 0u32));
    assert_by_kernel([Objected("Q10"); 3], |_, plan| plan.save_area.write(20, 0u32));

    let report_of_error = |change: fn(&Plan)| {
        let process = Process::start("gfx1100", "");
        process.enable_runtime(true).unwrap();
        let queue = process.queue();
        change(&queue);
        queue.submit(aql::Barrier { header: 0x7f, ..barrier() });
        process.outcome(|| process.poll_event(queue.error_event).is_some())
    };
    assert_eq!(report_of_error(|_| {}), Done);
    assert_eq!(report_of_error(|plan| plan.save_area.write(24, 0u64)), Objected("Q10"));
    assert_eq!(report_of_error(|plan| plan.save_area.write(32, 999u32)), Objected("Q10"));
}

#[test]
fn q11_a_queue_is_destroyed_before_its_buffers() {
    let parts = |plan: &Plan| [plan.ring, plan.descriptor, plan.end_of_pipe, plan.save_area];
    for part in 0..4 {
        let unmap_early = |kernel| {
            let process = Process::start("gfx1030", kernel);
            let (destroyed, live) = (process.queue(), process.queue());
            destroyed.destroy();
            assert_eq!(process.judge(process.unmap(parts(&destroyed)[part], 0)), Done);
            process.judge(process.unmap(parts(&live)[part], 0))
        };
        assert_eq!(KERNELS.map(unmap_early), [Objected("Q11"), Refused(EBUSY), Refused(EBUSY)]);
    }

    let process = Process::start("gfx1030", "");
    let mut plan = Plan::new(&process);
    move_to_svm(&process, &mut plan, SvmFlags::GPU_ALWAYS_MAPPED);
    assert_eq!(process.judge(plan.create(&process)), Done);
    process.munmap(plan.save_area);
    assert_eq!(process.trouble(), Some(Objected("Q11")));
}

#[test]
fn q11_a_queue_that_failed_to_end_is_not_named_again() {
    let after = |errno| {
        let process = Process::start("gfx1100", "");
        let destroy = kfd::DestroyQueue { queue_id: process.queue().args.queue_id, pad: 0 };
        process.driver.fail_call(1, errno);
        assert_eq!(process.call(destroy).err(), Some(errno));
        _ = process.call(destroy);
        process.trouble()
    };
    assert_eq!([libc::EINTR, EBUSY].map(after), [None, None]);
    assert_eq!(
        [libc::ETIMEDOUT, ENOMEM].map(after),
        [Some(Objected("Q11")), Some(Objected("Q11"))]
    );
}

#[test]
fn q12_a_process_has_127_queues_on_a_gpu() {
    let process = Process::start("gfx906", "");
    // Queues that are never used can share their buffers.
    let (sdma, plan) = (process.sdma(), Plan::new(&process));
    for _ in 1..127 {
        process.call(plan.args).unwrap();
    }
    assert_eq!(process.call(plan.args), Err(ENOSPC));
    sdma.queue.destroy();
    assert_eq!(plan.create(&process).unwrap().run(barrier()), Done);
}

#[test]
fn q13_an_update_replaces_every_property() {
    for kernel in RECENT_KERNELS {
        let process = Process::start("gfx1100", kernel);
        let queue = process.queue();
        assert_eq!(queue.update(|update| update.queue_priority = 15), Ok(()));
        assert_eq!(queue.run(barrier()), Done);

        // An update that leaves out the percentage or the ring suspends the queue.
        let omissions: [fn(&mut kfd::UpdateQueue); 2] =
            [|update| update.queue_percentage = 0, |update| update.ring_base_address = 0];
        for omit in omissions {
            queue.update(omit).unwrap();
            let signal = queue.submit(barrier());
            process.let_queues_run();
            assert_eq!(signal.get(), 1);
            queue.update(|_| {}).unwrap();
            assert_eq!(process.completion(signal), Done);
        }
        assert_eq!(queue.update(|update| update.ring_size *= 2), Err(EFAULT));
        assert_eq!(queue.update(|update| update.queue_priority = 16), Err(EINVAL));
    }
}

#[test]
fn q14_masks_are_whole_words_and_from_gfx10_whole_pairs() {
    let unpaired = |target| {
        let process = Process::start(target, "");
        let queue_id = process.queue().args.queue_id;
        let set = |num_cu_mask, mask: [u32; 2]| {
            let cu_mask_ptr = mask.as_ptr() as u64;
            process.call(kfd::SetCuMask { queue_id, num_cu_mask, cu_mask_ptr }).err()
        };
        assert_eq!(
            [64, 0, 2, 60].map(|bits| set(bits, [3, 12])),
            [None, Some(EINVAL), Some(EINVAL), Some(EINVAL)]
        );
        set(64, [3, 6])
    };
    assert_eq!(TARGETS.map(unpaired), [None, Some(EINVAL), Some(EINVAL)]);
}

/// What the hardware ids say in the groups of a dispatch, on a queue with these bits in its mask.
fn places(target: &str, bits: Option<&[usize]>) -> (Outcome, BTreeSet<u64>) {
    const GROUPS: u64 = 400;
    let process = Process::start(target, "");
    let (queue, code, found) = (process.queue(), process.code(), process.buffer(SYSTEM, PAGE));
    if let Some(bits) = bits {
        let mut mask = [0_u32; 10];
        bits.iter().for_each(|bit| mask[bit / 32] |= 1 << (bit % 32));
        let (queue_id, cu_mask_ptr) = (queue.args.queue_id, mask.as_ptr() as u64);
        process.call(kfd::SetCuMask { queue_id, num_cu_mask: 320, cu_mask_ptr }).unwrap();
    }
    let packet = code.dispatch("locate", &[found.address]);
    let outcome = queue.run(aql::Dispatch { grid_size: [GROUPS as u32, 1, 1], ..packet });
    (outcome, (0..GROUPS).map(|group| found.read::<u64>(8 * group)).collect())
}

#[test]
fn q14_a_masks_bits_go_round_the_xccs_engines_and_arrays() {
    let assert_places = |target, bits, expected: &[u64]| {
        assert_eq!(places(target, Some(bits)), (Done, expected.iter().copied().collect()));
    };
    // Four engines, whose number starts at bit 13. The unit's starts at bit 8.
    assert_places("gfx906", &[1, 4, 59], &[1 << 13, 1 << 8, 3 << 13 | 14 << 8]);
    // Eight XCCs of four engines.
    assert_places("gfx942", &[3, 9, 32], &[3 << 32, 1 << 32 | 1 << 13, 1 << 8]);
    // Six engines at bit 18, two arrays at bit 16, and pairs of units at bit 10.
    let pairs = [1 << 18, 1 << 16, 1 << 10].map(|pair| [pair, pair | 1 << 8]);
    assert_places("gfx1100", &[2, 3, 12, 13, 24, 25], pairs.as_flattened());
    for (target, units) in [("gfx906", 60), ("gfx942", 304), ("gfx1100", 96)] {
        assert_eq!(places(target, None).1.len(), units);
    }
}

#[test]
fn q14_a_mask_without_a_unit_runs_nothing() {
    assert_eq!(places("gfx906", Some(&[60])).0, Objected("Q14"));
}

#[test]
fn q15_one_queue_has_the_global_wave_sync() {
    let process = Process::start("gfx906", "");
    let (first, second) = (process.queue(), process.queue());
    let claim = |queue: &Queue<'_>| {
        let queue_id = queue.args.queue_id;
        process.call(kfd::AllocQueueGws { queue_id, num_gws: 1, ..Default::default() }).err()
    };
    assert_eq!([claim(&first), claim(&second)], [None, Some(EBUSY)]);
    first.destroy();
    assert_eq!(claim(&second), None);

    let dispatch = process.code().dispatch("use_wave_sync", &[]);
    assert_eq!([second.run(dispatch), process.queue().run(dispatch)], [Done, Objected("Q15")]);
}
