//! What sets families, APUs, partitions and old kernels apart.

use std::ffi::c_void;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::{fs, io};

use hsa::{Device, ErrorKind, Out, Runtime};
use hsa_loader::{CodeObject, TargetId};
use hsa_vgpu::{Machine, SoftwareGpu};
use kfd_sys::Ioctl;
use kfd_sys::kfd::{AvailableMemory, CreateQueue, GetVersion, SetXnackMode};

use crate::intercepted::Intercepted;
use crate::rig::{CODE, Rig, assert_fails, mixed, single, software_gpu};

/// A chip for each trap handler and form of scratch that [`Rig::each`] leaves out.
const OTHER_FAMILIES: [(&str, &str); 10] = [
    ("gfx803", "kfd=1.11"),
    ("gfx803", ""),
    ("gfx908", "kfd=1.11"),
    ("gfx90a", ""),
    ("gfx942", ""),
    ("gfx950", ""),
    ("gfx1010", "kfd=1.11"),
    ("gfx1010", ""),
    ("gfx1035", ""),
    ("gfx1201", ""),
];

/// Runs a kernel that turns `state` into `state * 31 + value`.
fn mix_on(device: &Device, state: u32, value: u32) -> u32 {
    let kernel = device.load(CODE).unwrap().kernel::<(Out<u32>, u32)>("mix").unwrap();
    let mut state = device.upload(&[state]).unwrap();
    // SAFETY: it changes one word.
    unsafe { device.queue().unwrap().dispatch(&kernel, single(), (&mut state, value)) }.unwrap();
    state.to_vec().unwrap()[0]
}

pub fn run_to_failure(device: &Device, name: &str) -> hsa::Result<()> {
    let kernel = device.load(CODE)?.kernel::<()>(name)?;
    // SAFETY: neither kernel touches memory.
    unsafe { device.queue()?.dispatch(&kernel, single(), ()) }?.wait()
}

#[test]
fn each_trap_handler_resumes_a_breakpoint_and_reports_the_rest() {
    let without_cwsr = ["gfx803", "gfx906", "gfx942", "gfx1010", "gfx1030", "gfx1151", "gfx1201"]
        .into_iter()
        .flat_map(|target| [(target, "no-cwsr"), (target, "no-cwsr,kfd=1.11")]);
    for (target, options) in OTHER_FAMILIES.into_iter().chain(without_cwsr) {
        let rig = Rig::new(target, options);
        let (mut bystander, mut out) = (rig.queue(), rig.word());
        assert_fails(run_to_failure(&rig.device, "trap"), ErrorKind::Trap, "aborted");
        let breakpoint = rig.module.kernel::<(Out<u32>,)>("breakpoint").unwrap();
        // SAFETY: it writes one word.
        unsafe { bystander.dispatch(&breakpoint, single(), (&mut out,)) }.unwrap();
        assert_eq!(out.to_vec().unwrap(), [7], "{target}");
        assert_fails(run_to_failure(&rig.device, "illegal"), ErrorKind::IllegalInstruction, target);
    }
}

#[test]
fn scratch_grows_and_is_given_back_in_each_family() {
    for (target, options) in OTHER_FAMILIES {
        let rig = Rig::new(target, options);
        let (mut queues, mut state) = ([rig.queue(), rig.queue()], rig.word());
        for (turn, size) in ["small", "medium", "large", "small", "small"].into_iter().enumerate() {
            let kernel = rig.module.kernel::<(Out<u32>,)>(&format!("{size}_scratch")).unwrap();
            // SAFETY: it changes one word.
            unsafe { queues[turn % 2].dispatch(&kernel, single(), (&mut state,)) }.unwrap();
        }
        assert_eq!(state.to_vec().unwrap(), [mixed([7, 99, 1999, 7, 7])], "{target}");
    }
}

#[test]
fn a_card_whose_errors_the_kernel_does_not_report_silences_no_other() {
    let rig = Rig::new("gfx803,gfx1035,gfx1102", "");
    for device in rig.device.runtime().devices() {
        assert_fails(run_to_failure(&device, "trap"), ErrorKind::Trap, &device.to_string());
        assert_eq!(mix_on(&device, 1, 2), 33);
    }
}

#[test]
fn each_of_32_partitions_runs_a_kernel() {
    let rig = Rig::new(&["gfx942:cpx"; 4].join(","), "numa=2,xgmi");
    let devices = rig.device.runtime().devices();
    let state = devices.zip(1..).fold(0, |state, (device, value)| mix_on(&device, state, value));
    assert_eq!(state, mixed(1..=32));
}

#[test]
fn an_apu_goes_on_with_system_memory_and_says_how_much_there_is() {
    const MIB: u64 = 1 << 20;
    // The driver's limit on system memory is 252 MiB. Linux 6.1 adds the carve-out to that.
    for (options, total) in [("kfd=1.11", 252 + 32), ("kfd=1.17", 252), ("", 252)] {
        let rig = Rig::new("gfx90c", &format!("ram=512M,vram=32M,gtt=64M,{options}"));
        assert_eq!(rig.device.total_memory(), total * MIB, "{options}");
        rig.mix(&mut rig.queue(), &mut rig.word(), 1).unwrap().wait().unwrap();

        let before = rig.device.available_memory().unwrap();
        let mut large = rig.device.alloc::<u32>(66 * MIB as usize / 4).unwrap();
        let taken = before - rig.device.available_memory().unwrap();
        assert!((66 * MIB..76 * MIB).contains(&taken), "{options}: {taken}");
        rig.mix(&mut rig.queue(), &mut large, 9).unwrap();
        assert_eq!(large.to_vec().unwrap()[..2], [9, 0]);
    }
}

#[test]
fn a_card_never_takes_system_memory_for_vram() {
    let rig = Rig::new("gfx900", "vram=32M");
    assert_eq!(rig.device.total_memory(), 32 << 20);
    assert_fails(rig.device.alloc::<u8>(33 << 20), ErrorKind::OutOfMemory, "has 32 MiB");
}

#[test]
fn a_kernel_from_before_xnack_and_target_versions_works() {
    let gpu = software_gpu("gfx900,gfx803", "kfd=1.11,no-svm,no-target-version");
    let answer = |request, argument: *mut c_void| match request {
        GetVersion::REQUEST => {
            let version = GetVersion { major_version: 1, minor_version: 3 };
            // SAFETY: the argument is the request's.
            unsafe { argument.cast::<GetVersion>().write(version) };
            Some(Ok(()))
        }
        SetXnackMode::REQUEST | AvailableMemory::REQUEST => {
            Some(Err(io::Error::from_raw_os_error(libc::EINVAL)))
        }
        _ => None,
    };
    let runtime = Runtime::with_driver(Intercepted { gpu: gpu.clone(), answer }).unwrap();
    assert_eq!((runtime.warnings().count(), runtime.devices().count()), (0, 2));
    for (device, target) in runtime.devices().zip(["gfx900", "gfx803"]) {
        assert_eq!((device.target(), mix_on(&device, 1, 2)), (target, 33));
        assert!((1..=device.total_memory()).contains(&device.available_memory().unwrap()));
    }
    assert_eq!(gpu.objections(), []);
}

#[test]
fn a_kernel_that_refuses_gfx1151s_save_area_is_offered_the_one_that_it_expects() {
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let offered = sizes.clone();
    let answer = move |request, argument: *mut c_void| {
        (request == CreateQueue::REQUEST).then(|| {
            // SAFETY: the argument is the request's.
            let size = unsafe { argument.cast::<CreateQueue>().read() }.ctx_save_restore_size;
            offered.lock().unwrap().push(size);
            Err(io::Error::from_raw_os_error(libc::EINVAL))
        })
    };
    let driver = Intercepted { gpu: software_gpu("gfx1151", "kfd=1.11"), answer };
    let device = Runtime::with_driver(driver).unwrap().device(0).unwrap();
    assert!(device.queue().is_err());
    // 40 compute units with 384 KiB of vector registers each, and then with 256 KiB.
    assert_eq!(*sizes.lock().unwrap(), [0x124_c000, 0xd4_c000]);
}

#[test]
fn old_firmware_on_gfx803_is_not_told_to_invalidate_code() {
    for (options, is_told) in [("firmware=684", false), ("firmware=685", true)] {
        let rig = Rig::new("gfx803", options);
        assert_eq!(mix_on(&rig.device, 1, 2), 33);
        assert_eq!(rig.gpu.counters().code_invalidations > 0, is_told, "{options}");
    }
}

#[test]
fn a_bad_opcode_fails_the_gfx803_and_no_other_gpu() {
    let rig = Rig::new("gfx803,gfx1100", "");
    let (mut queue, mut out) = (rig.queue(), rig.word());
    let (_gate, fence) = rig.gated(&mut queue, &mut out);
    rig.gpu.report_bad_opcode();
    assert_fails(fence.wait(), ErrorKind::InvalidPacket, "a command that it does not know");
    assert_eq!(mix_on(&rig.device.runtime().device(1).unwrap(), 1, 2), 33);
}

#[test]
fn the_precise_mode_reaches_gfx950_or_gets_a_warning() {
    let start = |target: &str, options| {
        let machine = target.parse::<Machine>().unwrap().with_options(options).unwrap();
        let gpu = SoftwareGpu::new(machine.keep_log());
        let settings = Runtime::builder().variable("HSA_HIGH_PRECISION_MODE", "1");
        let runtime = settings.driver(Arc::new(gpu.clone())).build().unwrap();
        runtime.device(0).unwrap().queue().unwrap();
        let is_passed = gpu.log().iter().any(|line| line.contains("misc_process_flag: 1"));
        (is_passed, runtime.warnings().count())
    };
    assert_eq!(start("gfx950:cpx", ""), (true, 0));
    assert_eq!(start("gfx950:cpx", "kfd=1.17").1, 1);
    assert_eq!(start("gfx90a", "kfd=1.17"), (false, 0));
}

/// The instructions of a file's gfx12 code.
fn gfx12_words(path: &Path) -> Vec<u32> {
    let file = fs::read(path).unwrap();
    let object = CodeObject::for_gpu(&file, TargetId::new("gfx1201".parse().unwrap())).unwrap();
    let text = object.segments().iter().find(|segment| segment.executable).unwrap();
    let bytes = &object.bytes()[text.file_offset as usize..][..text.file_size as usize];
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

/// Clang 19 emits no such wait at all, and the software GPU does not miss them (L9).
#[test]
fn the_gfx12_kernels_that_ship_wait_for_writes_of_scalar_registers() {
    const S_WAIT_ALU: u32 = 0xbf88;
    /// The counters of scalar results: from a scalar instruction, in VCC, and from a vector one.
    const COUNTERS: [u32; 3] = [1, 1 << 1, 7 << 9];
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let examples =
        fs::read_dir(root.join("examples/kernels")).unwrap().map(|it| it.unwrap().path());
    let bundles = examples.filter(|path| path.extension().is_some_and(|it| it == "bundle"));
    let own = ["core/kernels/gfx12.hsaco", "../tools/cli/kernels/selftest.bundle"];
    for path in own.map(|path| root.join(path)).into_iter().chain(bundles) {
        let is_wait = |word: &u32| {
            word >> 16 == S_WAIT_ALU && COUNTERS.iter().any(|counter| word & counter == 0)
        };
        assert!(gfx12_words(&path).iter().any(is_wait), "{path:?} has no s_wait_alu");
    }
}

/// So the hazard of L9 cannot arise in the trap handler, which has no waits for it.
#[test]
fn no_vector_move_in_the_gfx12_trap_handler_reads_a_trap_register() {
    const V_MOV_B32: u32 = 0x7e00_0200;
    const TTMP: std::ops::Range<u32> = 108..124;
    let words =
        gfx12_words(&Path::new(env!("CARGO_MANIFEST_DIR")).join("core/kernels/gfx12.hsaco"));
    let moves = words.iter().filter(|&word| word & 0xfe01_fe00 == V_MOV_B32);
    let sources: Vec<u32> = moves.map(|word| word & 0x1ff).collect();
    assert!(!sources.is_empty() && !sources.iter().any(|it| TTMP.contains(it)), "{sources:?}");
}
