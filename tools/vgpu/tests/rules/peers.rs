//! Several GPUs: hives and their copy engines, and the memory that they share with the CPU.

use kfd_sys::Ioctl;
use kfd_sys::kfd::{SvmAttribute, SvmFlags, queue_type, svm_attribute, svm_location, svm_op};

use crate::harness::*;

fn set_xnack(process: &Process, xnack_enabled: i32) -> Result<i32, Errno> {
    process.call(kfd::SetXnackMode { xnack_enabled }).map(|mode| mode.xnack_enabled)
}

fn with_xnack() -> Process {
    let process = Process::start("gfx90a,gfx90a", "");
    set_xnack(&process, 1).unwrap();
    process
}

fn ask(process: &Process, range: Buffer, kind: u32, value: u32) -> (u32, u32) {
    #[repr(C)]
    struct Argument(kfd::Svm, SvmAttribute);
    let header =
        kfd::Svm { start_addr: range.address, size: range.bytes, op: svm_op::GET_ATTR, nattr: 1 };
    let mut argument = Argument(header, SvmAttribute { kind, value });
    process.request(process.kfd, kfd::Svm::REQUEST + (8 << 16), &mut argument).unwrap();
    (argument.1.kind, argument.1.value)
}

/// What comes of the first GPU's writing to a buffer.
fn fill(process: &Process, buffer: Buffer) -> Outcome {
    let outcome = process.sdma().transfer(&packet::fill(buffer, 77, 4));
    assert!(outcome != Done || buffer.read::<u32>(0) == 77);
    outcome
}

#[test]
fn p5_xnack_needs_every_gpu_to_allow_it() {
    let process = Process::start("gfx90a,gfx942", "");
    assert_eq!([-1, 1, -1].map(|mode| set_xnack(&process, mode)), [Ok(0), Ok(1), Ok(1)]);
    for gpus in ["gfx90a,gfx906", "gfx90a,gfx1100"] {
        assert_eq!(set_xnack(&Process::start(gpus, ""), 1), Err(EPERM));
    }
    let process = Process::start("gfx902,gfx803", "retry");
    assert_eq!([-1, 0, -1, 1].map(|mode| set_xnack(&process, mode)), [Ok(1), Ok(0), Ok(0), Ok(1)]);
    let process = Process::start("gfx902,gfx1100", "retry");
    assert_eq!([-1, 1].map(|mode| set_xnack(&process, mode)), [Ok(0), Err(EPERM)]);
}

#[test]
fn m15_an_attribute_names_only_gpus_with_svm() {
    let process = Process::acquired("gfx906,gfx803", "");
    let range = process.host_memory(PAGE);
    for kind in [svm_attribute::ACCESS, svm_attribute::PREFETCH_LOC] {
        let results = [0, 1].map(|gpu| process.svm(range, kind, process.gpus[gpu].id));
        assert_eq!(results, [Ok(()), Err(EINVAL)]);
    }
}

#[test]
fn m15_an_answer_passes_over_pages_without_attributes() {
    use svm_attribute::*;
    let process = Process::start("gfx906", "");
    let (id, whole) = (process.gpus[0].id, process.host_memory(2 * PAGE));
    let (first, second) = (Buffer { bytes: PAGE, ..whole }, whole.from(PAGE));
    assert_eq!(ask(&process, whole, ACCESS, id), (NO_ACCESS, id));
    process.svm(first, ACCESS, id).and(process.svm(first, PREFETCH_LOC, id)).unwrap();
    assert_eq!(ask(&process, whole, ACCESS, id), (ACCESS, id));
    assert_eq!(ask(&process, whole, PREFETCH_LOC, 0).1, id);
    assert_eq!(fill(&process, first), Done);

    process.svm(second, SET_FLAGS, SvmFlags::GPU_RO.bits()).unwrap();
    assert_eq!(ask(&process, whole, ACCESS, id), (NO_ACCESS, id));
    assert_eq!(ask(&process, whole, PREFETCH_LOC, 0).1, svm_location::UNDEFINED);
    let flags = [SET_FLAGS, CLR_FLAGS].map(|kind| ask(&process, whole, kind, 0).1);
    assert_eq!(flags.map(|bits| bits & SvmFlags::GPU_RO.bits()), [0, 0]);
    assert_eq!(fill(&process, second), NotPresent(second.address));
}

#[test]
fn m18_xnack_opens_ordinary_memory() {
    let process = with_xnack();
    let (id, plain) = (process.gpus[0].id, process.host_memory(PAGE));
    assert_eq!(ask(&process, plain, svm_attribute::ACCESS, id).0, svm_attribute::ACCESS);
    assert_eq!(fill(&process, plain), Done);

    let process = Process::start("gfx90a", "");
    let plain = process.host_memory(PAGE);
    assert_eq!(fill(&process, plain), NotPresent(plain.address));
}

#[test]
fn m18_xnack_opens_no_buffer_and_no_closed_range() {
    let places: [fn(&Process) -> Buffer; 4] = [
        |process| process.allocate_on(1, FINE, PAGE).unwrap(),
        |process| process.allocate_on(0, USERPTR | WRITABLE, PAGE).unwrap(),
        |_| Buffer { address: unused_address(PAGE), bytes: PAGE, ..Buffer::default() },
        |process| {
            let range = process.host_memory(PAGE);
            process.svm(range, svm_attribute::NO_ACCESS, process.gpus[0].id).unwrap();
            range
        },
    ];
    for place in places {
        let process = with_xnack();
        let buffer = place(&process);
        assert_eq!(fill(&process, buffer), NotPresent(buffer.address));
    }
}

#[test]
fn b12_xgmi_engines_follow_those_that_face_the_host() {
    let create = |gpus, options, queue_type, sdma_engine_id| {
        let process = Process::start(gpus, options);
        let mut plan = Plan::sdma(&process);
        plan.args = kfd::CreateQueue { queue_type, sdma_engine_id, ..plan.args };
        plan.create(&process).map(|queue| Sdma { queue }.run(&[]))
    };
    let (hive, last) = ("gfx90a,gfx90a", 4);
    assert_eq!(create(hive, "xgmi,kfd=1.11", queue_type::SDMA_XGMI, 0), Ok(Done));
    assert_eq!(create(hive, "xgmi", queue_type::SDMA_BY_ENG_ID, last), Ok(Done));
    assert_eq!(create(hive, "xgmi", queue_type::SDMA_BY_ENG_ID, last + 1), Err(EINVAL));
    assert_eq!(create("gfx906,gfx906", "xgmi", queue_type::SDMA_XGMI, 0), Err(ENOMEM));
}
