//! Starting, taking turns, faults, objections and traps.

use hsa_vgpu_shader::{
    Access, CodeCache, Dispatch, Fault, Halt, HaltCause, Launch, LaunchError, Status, Target,
    TrapHandler,
};

use crate::machine::{
    CODE, DOORBELL, END, Machine, SECOND_ARGUMENT, machines, machines_with, start,
};

fn assert_objects(status: Status, rule: Option<&str>, words: &[&str]) {
    let Status::Objected(objection) = status else { panic!("no objection, but {status:?}") };
    assert_eq!(objection.rule, rule);
    assert!(words.iter().all(|words| objection.message.contains(words)), "{objection}");
}

fn halt_cause(status: Status) -> HaltCause {
    let Status::Halted(halt) = status else { panic!("no halt, but {status:?}") };
    halt.cause
}

fn with_handler(machine: &Machine, kernel: &str) -> Dispatch {
    let trap_handler = Some(TrapHandler {
        address: machine.address_of("handler"),
        memory: 0x7777,
        is_debugged: false,
        is_direct: false,
    });
    Dispatch { trap_handler, ..machine.dispatch(kernel) }
}

/// What the handler sends.
fn report(machine: &Machine, id: u32, exceptions: u32) -> Vec<u32> {
    [id, exceptions, 0x7777]
        .into_iter()
        .chain((machine.generation() >= 9).then_some(DOORBELL))
        .collect()
}

#[test]
fn a_partial_group_packs_its_work_items_into_waves() {
    for mut machine in machines() {
        let dispatch = Dispatch { grid: [13, 11, 17], group: [8, 4, 6], ..machine.dispatch("ids") };
        assert_eq!(Launch::new(dispatch.clone()).unwrap().group_count(), [2, 3, 3]);
        assert_eq!(machine.resume(&mut start(dispatch, [1, 2, 2])), Status::Finished);
        let items = (0..5)
            .flat_map(|z| (0..3).flat_map(move |y| (0..5).map(move |x| x | y << 10 | z << 20)));
        let expected = Vec::from_iter([1, 2, 2].into_iter().chain(items).chain([0; 2]));
        let words = (0..40)
            .flat_map(|index| [machine.read(index) as u32, (machine.read(index) >> 32) as u32]);
        assert_eq!(Vec::from_iter(words), expected);
    }
}

#[test]
fn waves_take_turns_and_meet_at_barriers() {
    for mut machine in machines() {
        let size = [3 * machine.wave_size, 1, 1];
        let mut group =
            start(Dispatch { grid: size, group: size, ..machine.dispatch("take_turns") }, [0; 3]);
        assert_eq!(group.run(&mut machine, &mut CodeCache::default(), 100), Status::Yielded);
        assert!((100..200).contains(&group.instructions()));
        assert_eq!(machine.resume(&mut group), Status::Finished);
        assert_eq!(machine.sent(), [1, 1, 2, 2]);
    }
}

#[test]
fn a_wave_runs_on_between_its_signal_and_its_wait() {
    for mut machine in machines_with("split_barrier", 2) {
        let size = [2 * machine.wave_size, 1, 1];
        let dispatch = Dispatch { grid: size, group: size, ..machine.dispatch("split_barrier") };
        assert_eq!(machine.run(dispatch), Status::Finished);
        assert_eq!(machine.sent(), [1, 0]);
        let dispatch =
            Dispatch { grid: size, group: size, ..machine.dispatch("wait_without_signal") };
        assert_objects(machine.run(dispatch), None, &["not every wave has signalled"]);
    }
}

#[test]
fn a4_preloaded_arguments_follow_the_user_sgprs_and_skip_the_prologue() {
    for mut machine in machines_with("preload", 3) {
        let dispatch = Dispatch { grid: [640, 1, 1], ..machine.dispatch("preload") };
        assert_eq!(machine.resume(&mut start(dispatch.clone(), [7, 0, 0])), Status::Finished);
        assert_eq!(machine.sent(), [SECOND_ARGUMENT as u32, (SECOND_ARGUMENT >> 32) as u32, 7]);
        let status = machine.run(Dispatch { kernarg_address: END, ..dispatch.clone() });
        assert!(matches!(status, Status::Faulted(fault) if fault.address == END + 8), "{status:?}");
        let refusal = Launch::new(Dispatch { target: Target::Gfx908, ..dispatch }).unwrap_err();
        assert!(refusal.to_string().contains("preloaded arguments"), "{refusal}");
    }
}

#[test]
fn an_accumulation_register_past_the_allocation_stops_the_run() {
    for mut machine in machines_with("extra_accumulator", 4) {
        assert_objects(
            machine.run_kernel("extra_accumulator"),
            None,
            &["uses a16", "has 16 accumulation registers"],
        );
    }
}

#[test]
fn a_work_group_can_have_all_the_lds_of_its_chip() {
    for mut machine in machines() {
        let lds_bytes = if machine.target == Target::Gfx950 { 160 << 10 } else { 64 << 10 };
        let dispatch = Dispatch { lds_bytes, ..machine.dispatch("store_lds") };
        machine.write(0, u64::from(lds_bytes) - 4);
        assert_eq!(machine.run(dispatch.clone()), Status::Finished);
        let refusal = Launch::new(Dispatch { lds_bytes: lds_bytes + 1, ..dispatch }).unwrap_err();
        assert_eq!(refusal, LaunchError::LdsSize(lds_bytes + 1));
    }
}

#[test]
fn a_group_sleeps_until_the_host_writes() {
    for mut machine in machines() {
        let mut group = start(machine.dispatch("wait_for_host"), [0; 3]);
        assert_eq!(
            [(); 2].map(|()| machine.resume(&mut group)),
            [Status::Sleeping, Status::Sleeping]
        );
        machine.write(0, 1);
        assert_eq!(machine.resume(&mut group), Status::Finished);
    }
}

#[test]
fn groups_meet_at_a_global_barrier() {
    for mut machine in machines_with("grid_barrier", 12) {
        let dispatch =
            Dispatch { grid: [2 * machine.wave_size, 1, 1], ..machine.dispatch("grid_barrier") };
        let mut groups = [0, 1].map(|x| start(dispatch.clone(), [x, 0, 0]));
        let turns = [0, 0, 1, 1, 0, 1]
            .map(|x| (machine.resume(&mut groups[x]) == Status::Finished, machine.sent()));
        let waits = || (false, vec![]);
        assert_eq!(
            turns,
            [waits(), waits(), (false, vec![1]), waits(), (true, vec![0]), (true, vec![])]
        );
    }
}

#[test]
fn atomics_from_several_threads_lose_nothing() {
    for machine in machines() {
        std::thread::scope(|scope| {
            for mut machine in vec![machine.clone(); 4] {
                scope.spawn(move || assert_eq!(machine.run_kernel("count"), Status::Finished));
            }
        });
        assert_eq!(machine.read(0), 4 * 1000 * u64::from(machine.wave_size));
    }
}

#[test]
fn registers_are_dirty_again_in_a_reused_group() {
    for mut machine in machines() {
        let dispatch = machine.dispatch("fresh_registers");
        let mut group = start(dispatch.clone(), [0; 3]);
        machine.resume(&mut group);
        group.start(&Launch::new(dispatch).unwrap(), [0; 3], 0);
        assert_eq!(machine.resume(&mut group), Status::Finished);
        assert_eq!(machine.sent(), [0xdead_beef; 4]);
    }
}

#[test]
fn code_is_stale_until_the_cache_is_cleared() {
    for mut machine in machines() {
        let dispatch = machine.dispatch("fresh_registers");
        let entry = Launch::new(dispatch.clone()).unwrap().entry();
        let mut cache = CodeCache::default();
        let run = |machine: &mut Machine, cache: &mut _| {
            start(dispatch.clone(), [0; 3]).run(machine, cache, 1000)
        };
        assert_eq!(run(&mut machine, &mut cache), Status::Finished);
        machine.code.truncate((entry - CODE) as usize);
        assert_eq!(run(&mut machine, &mut cache), Status::Finished);
        cache.clear();
        assert_eq!(
            run(&mut machine, &mut cache),
            Status::Faulted(Fault { pc: entry, address: entry, access: Access::Execute })
        );
    }
}

#[test]
fn a_store_faults_at_its_first_unmapped_byte() {
    for mut machine in machines() {
        machine.write(0, END - 2);
        let status = machine.run_kernel("store_global");
        assert!(
            matches!(status, Status::Faulted(Fault { address: END, access: Access::Write, .. })),
            "{status:?}"
        );
    }
}

#[test]
fn s10_an_access_past_the_private_segment_stops_the_run() {
    for mut machine in machines() {
        let mut dispatch = machine.dispatch("store_scratch");
        // A slot that happens to be larger excuses nothing.
        dispatch.scratch.wave_bytes *= 2;
        machine.write(0, 60);
        assert_eq!(machine.run(dispatch.clone()), Status::Finished);
        for offset in [62, 64, -4i64 as u64] {
            machine.write(0, offset);
            assert_objects(
                machine.run(dispatch.clone()),
                Some("S10"),
                &["_store_", "which has 64 bytes"],
            );
        }
    }
}

#[test]
fn s4_an_access_past_the_slot_stops_the_run() {
    for mut machine in machines() {
        machine.write(0, 64);
        let dispatch = Dispatch { private_bytes: 128, ..machine.dispatch("store_scratch") };
        assert_objects(machine.run(dispatch), Some("S4"), &["past the wave's scratch"]);
    }
}

#[test]
fn scratch_in_a_queue_without_any_stops_the_run() {
    for mut machine in machines() {
        let dispatch = Dispatch {
            private_bytes: 0,
            scratch: Default::default(),
            ..machine.dispatch("store_scratch")
        };
        assert_objects(machine.run(dispatch), Some("S10"), &["which has 0 bytes"]);
    }
}

#[test]
fn a_write_past_the_lds_stops_the_run() {
    for mut machine in machines() {
        // A whole number of every chip's units.
        let dispatch = Dispatch { lds_bytes: 2560, ..machine.dispatch("store_lds") };
        machine.write(0, 2556);
        assert_eq!(machine.run(dispatch.clone()), Status::Finished);
        machine.write(0, 2560);
        assert_objects(machine.run(dispatch), None, &["at byte 2560", "has 2560 bytes of LDS"]);
    }
}

#[test]
fn a_register_past_the_allocation_stops_the_run() {
    for mut machine in machines() {
        assert_objects(
            machine.run_kernel("extra_register"),
            None,
            &["uses v16", "has 16 vector registers"],
        );
        if machine.target == Target::Gfx906 {
            let mut dispatch = machine.dispatch("count");
            dispatch.descriptor[49] &= !3;
            assert_objects(machine.run(dispatch), None, &["uses s88", "has 16 scalar registers"]);
        }
    }
}

#[test]
fn an_unimplemented_instruction_is_named() {
    for mut machine in machines_with("image", 12) {
        assert_objects(
            machine.run_kernel("image"),
            None,
            &["`image_load_pck`", "does not implement"],
        );
    }
}

#[test]
fn x3_without_a_handler_traps_are_skipped_and_exceptions_halt() {
    for mut machine in machines() {
        assert_eq!(machine.run_kernel("trap"), Status::Finished);
        assert_eq!(machine.sent(), [0, 99]);
        assert_eq!(halt_cause(machine.run_kernel("illegal")), HaltCause::IllegalInstruction);
    }
}

#[test]
fn x4_the_handler_resumes_one_trap_and_halts_at_the_next() {
    for mut machine in machines() {
        let status = machine.run(with_handler(&machine, "trap"));
        let Status::Halted(Halt { pc, cause: HaltCause::Trap(2) }) = status else {
            panic!("{status:?}")
        };
        assert_eq!(machine.code[(pc - CODE) as usize], 2, "the halt names the trap instruction");
        let report =
            |id| Vec::from_iter(report(&machine, id, 0).into_iter().map(|value| (value, true)));
        assert_eq!(machine.interrupts, [&report(3)[..], &[(0, false)], &report(2)].concat());
    }
}

#[test]
fn exceptions_reach_the_handler_in_the_trap_status() {
    for mut machine in machines() {
        assert_eq!(
            halt_cause(machine.run(with_handler(&machine, "illegal"))),
            HaltCause::IllegalInstruction
        );
        let (illegal, violation) = if machine.generation() >= 12 { (6, 4) } else { (11, 8) };
        assert_eq!(machine.sent(), report(&machine, 0, 1 << illegal));
        machine.write(0, 0xdead << 48);
        assert_eq!(
            halt_cause(machine.run(with_handler(&machine, "store_global"))),
            HaltCause::MemoryViolation
        );
        assert_eq!(machine.sent(), report(&machine, 0, 1 << violation));
    }
}

#[test]
fn impossible_dispatches_are_refused() {
    for machine in machines() {
        let refusal = |change: fn(&mut Dispatch)| {
            let mut dispatch = machine.dispatch("count");
            change(&mut dispatch);
            Launch::new(dispatch).unwrap_err()
        };
        assert_eq!(
            refusal(|dispatch| dispatch.group = [0, 1, 1]),
            LaunchError::GroupSize([0, 1, 1])
        );
        assert_eq!(
            refusal(|dispatch| dispatch.group = [1 << 16; 3]),
            LaunchError::GroupSize([1 << 16; 3])
        );
        assert!(matches!(
            refusal(|dispatch| dispatch.descriptor[52] &= 1),
            LaunchError::Descriptor(_)
        ));
        let too_many =
            refusal(|dispatch| (dispatch.group[0], dispatch.descriptor[48]) = (1024, 63));
        assert!(matches!(too_many, LaunchError::Registers { .. }));
    }
}

#[test]
fn o3_a_work_group_that_fits_the_large_register_file_is_refused_by_the_small() {
    const LARGE: [&str; 5] = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];
    const SMALL: [&str; 7] =
        ["gfx1102", "gfx1103", "gfx1150", "gfx1152", "gfx1153", "gfx1154", "gfx1170"];
    let machine = machines().find(|machine| machine.target == Target::Gfx1151).unwrap();
    for name in LARGE.into_iter().chain(SMALL) {
        let target = Target::from_name(name).unwrap();
        let mut dispatch = Dispatch { target, group: [1024, 1, 1], ..machine.dispatch("count") };
        // Eight waves of 192 registers on each SIMD.
        dispatch.descriptor[48] = 23;
        assert_eq!(Launch::new(dispatch).is_ok(), LARGE.contains(&name), "{name}");
    }
}
