//! What sets families, APUs, partitions and old kernels apart.

use std::ffi::c_void;
use std::io;
use std::sync::{Arc, Mutex};

use hsa::{Device, ErrorKind, Out, Runtime};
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

fn run_to_failure(device: &Device, name: &str) -> hsa::Result<()> {
    let kernel = device.load(CODE)?.kernel::<()>(name)?;
    // SAFETY: neither kernel touches memory.
    unsafe { device.queue()?.dispatch(&kernel, single(), ()) }?.wait()
}

#[test]
fn each_trap_handler_resumes_a_breakpoint_and_reports_the_rest() {
    for (target, options) in OTHER_FAMILIES {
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
