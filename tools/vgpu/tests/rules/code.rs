//! L: loading code.

use crate::harness::*;

/// Runs a kernel that leaves one number, on a queue of its own.
#[track_caller]
fn result(process: &Process, code: &Code<'_>, kernel: &str) -> Result<u64, Outcome> {
    let to = process.buffer(SYSTEM, PAGE);
    match process.queue().run(code.dispatch(kernel, &[to.address])) {
        Done => Ok(to.read(0)),
        trouble => Err(trouble),
    }
}

#[test]
fn l2_code_for_another_processor_does_not_run() {
    for other_generation in [10, 11] {
        let process = Process::start("gfx906", "");
        assert_eq!(result(&process, &process.code(), "constant"), Ok(0x600d_c0de));
        let foreign = Code::load(&process, other_generation, COARSE);
        assert_eq!(result(&process, &foreign, "constant"), Err(Objected("")));
    }
}

#[test]
fn l3_an_image_is_executable_and_relocated() {
    for target in TARGETS {
        let process = Process::start(target, "");
        assert_eq!(result(&process, &process.code(), "follow_pointer"), Ok(42));
        let unrelocated = Code::place(&process, process.generation(), COARSE);
        unrelocated.write(unrelocated.image, 0);
        let outcome = result(&process, &unrelocated, "follow_pointer");
        assert!(matches!(outcome, Err(NotPresent(page)) if page < unrelocated.image.bytes));

        let process = Process::start(target, "");
        let as_data = Code::load(&process, process.generation(), COARSE & !EXECUTABLE);
        let entry = as_data.symbol("constant").address;
        assert_eq!(result(&process, &as_data, "constant"), Err(NoExecute(entry & !(PAGE - 1))));
    }
}

#[test]
fn l4_on_a_small_bar_code_is_uploaded_by_the_gpu() {
    for target in TARGETS {
        let process = Process::start(target, "small-bar");
        let code = Code::place(&process, process.generation(), COARSE);
        let staging = process.buffer(SYSTEM, code.image.bytes);
        code.write(staging, code.image.address);
        let upload = packet::copy(code.image, staging, staging.bytes as u32);
        assert_eq!(process.sdma().transfer(&upload), Done);
        assert_eq!(result(&process, &code, "follow_pointer"), Ok(42));
        assert_eq!(process.allocate(COARSE | PUBLIC, staging.bytes), Err(EINVAL));
    }
}

/// `ACQUIRE_MEM` as gfx9 has it, and as later chips have it.
fn invalidations(range: Buffer) -> [Vec<u32>; 2] {
    let (size, base) = ((range.bytes >> 8) as u32, range.address >> 8);
    let range = [size, 0, base as u32, (base >> 32) as u32, 0];
    [
        [&[0xc005_5800, 0x2884_0000][..], &range].concat(),
        [&[0xc006_5800, 0][..], &range, &[0x4381]].concat(),
    ]
}

#[test]
fn l5_new_code_needs_the_instruction_cache_invalidated() {
    /// It gets the chip's own command, and the other chips'.
    type Mistake = fn(Vec<u32>, Vec<u32>) -> Vec<u32>;
    let mistakes: [Mistake; 3] = [
        |_, _| vec![0xc000_1000, 0],
        |_, other| other,
        |mut own, _| {
            match own.len() {
                7 => own[4] += 0x1000,
                _ => own[7] &= !3,
            }
            own
        },
    ];
    for (target, mistake) in TARGETS.into_iter().flat_map(|target| mistakes.map(|m| (target, m))) {
        let process = Process::start(target, "");
        let (queue, code) = (process.queue(), process.code());
        let kernel = code.symbol("constant");
        let number = (0..256).step_by(4).find(|&at| kernel.read::<u32>(at) == 0x600d_c0de).unwrap();
        let change_to = |value: u32, commands: &[u32]| {
            kernel.write(number, value);
            match queue.run(queue.pm4(commands, SYSTEM)) {
                Done => result(&process, &code, "constant"),
                trouble => Err(trouble),
            }
        };
        let mut commands = invalidations(code.image);
        commands.rotate_left((process.generation() >= 10).into());
        let [own, other] = commands;
        assert_eq!(result(&process, &code, "constant"), Ok(0x600d_c0de));
        assert_eq!(change_to(1000, &own), Ok(1000));
        assert_eq!(change_to(2000, &mistake(own, other)), Err(Objected("L5")));
    }
}

#[test]
fn l5_old_firmware_on_gfx8_invalidates_code_unasked() {
    let process = Process::start("gfx803", "firmware=684");
    let code = process.code();
    let kernel = code.symbol("constant");
    let number = (0..256).step_by(4).find(|&at| kernel.read::<u32>(at) == 0x600d_c0de).unwrap();
    let _keeps_the_cache = process.queue();
    assert_eq!(result(&process, &code, "constant"), Ok(0x600d_c0de));
    kernel.write(number, 1000_u32);
    assert_eq!(result(&process, &code, "constant"), Ok(1000));
}
