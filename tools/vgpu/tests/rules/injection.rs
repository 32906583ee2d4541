//! The faults that a machine can be told to have, and the options that no rule's test covers.

use hsa_vgpu::SoftwareGpu;
use kfd_sys::kfd::event_type;
use kfd_sys::{DeviceFile, Driver};

use crate::harness::*;

fn version(process: &Process) -> Result<u32, Errno> {
    process.call(kfd::GetVersion::default()).map(|version| version.minor_version)
}

#[test]
fn each_kernel_reports_its_version() {
    assert_eq!(
        KERNELS.map(|kernel| version(&Process::opened("gfx906", kernel))),
        [11, 17, 23].map(Ok)
    );
}

#[test]
fn little_vram_runs_out_and_comes_back() {
    let process = Process::acquired("gfx1030,gfx1100", "vram=8M");
    let available = || {
        let query = kfd::AvailableMemory { gpu_id: process.gpus[0].id, ..Default::default() };
        process.call(query).unwrap().available
    };
    assert_eq!(process.value("nodes/1/mem_banks/0", "size_in_bytes"), Some(8 << 20));
    let most = process.allocate(COARSE, 6 << 20).unwrap();
    assert_eq!((available(), process.allocate(COARSE, 4 << 20)), (2 << 20, Err(ENOMEM)));
    assert!(process.allocate_on(1, COARSE, 4 << 20).is_ok());
    process.free(most).unwrap();
    assert_eq!(available(), 8 << 20);
}

#[test]
fn fresh_vram_is_dirty_and_fresh_system_memory_is_clear() {
    let process = Process::acquired("gfx1100", "");
    let first_byte = |flags| process.buffer(flags, PAGE).read::<u8>(0);
    assert_eq!([COARSE, SYSTEM].map(first_byte), [0xdb, 0]);
}

#[test]
fn the_nth_call_fails_once() {
    // Opening the two devices takes calls 1 and 2.
    let process = Process::opened("gfx1100", "fail-call=4:ENOMEM,fail-call=5:EIO");
    assert_eq!([(); 4].map(|()| version(&process)), [Ok(23), Err(ENOMEM), Err(EIO), Ok(23)]);

    let driver = SoftwareGpu::new(Process::machine("gfx1100", "fail-call=1:EACCES"));
    assert_eq!(errno(driver.open(DeviceFile::Kfd)), Err(EACCES));
    Process::open(driver);
}

#[test]
fn a_failed_call_has_no_effect() {
    let process = Process::acquired("gfx1100", "");
    let place = process.host_memory(PAGE);
    process.driver.fail_call(1, ENOMEM);
    assert_eq!(process.allocate_at(0, COARSE, place), Err(ENOMEM));
    assert_eq!(process.driver.counters().live_buffers, 0);

    place.write(0, 5u8);
    process.driver.fail_call(2, EIO);
    let buffer = process.allocate_at(0, COARSE, place).unwrap();
    assert_eq!(process.mmap_device(place, process.gpus[0].render, buffer.mmap_offset), Err(EIO));
    assert_eq!(place.read::<u8>(0), 5);
}

#[test]
fn an_interrupted_call_works_when_it_is_made_again() {
    let process = Process::opened("gfx1100", "eintr=2");
    let create = || process.create_event(event_type::MEMORY, false);
    let first = 1 << 30;
    assert_eq!([(); 4].map(|()| create()), [Ok(first), Err(EINTR), Ok(first + 1), Err(EINTR)]);
}

#[test]
fn the_nth_dispatch_resets_the_gpu_instead_of_running() {
    let process = Process::start("gfx1100", "reset-at=2");
    let (event, to) =
        (process.create_event(event_type::HW_EXCEPTION, false), process.buffer(SYSTEM, PAGE));
    let (queue, code) = (process.queue(), process.code());
    assert_eq!(queue.run(code.dispatch("store", &[to.address, 1])), Done);
    let signal = queue.submit(code.dispatch("store", &[to.address, 2]));
    assert_eq!(process.outcome(|| process.poll_event(event.unwrap()).is_some()), Done);
    assert_eq!((signal.get(), to.read(0), process.driver.counters().resets), (1, 1u64, 1));
}

#[test]
fn a_reset_stops_running_waves_on_that_gpu_alone() {
    let process = Process::start("gfx1030,gfx906,gfx1100", "");
    let (queue, flags) = (process.queue(), process.buffer(SYSTEM, PAGE));
    let linger = process.code().dispatch("linger", &[flags.address, flags.address + 8]);
    process.driver.reset(2);
    let signal = queue.submit(linger);
    wait_until(|| flags.read::<u64>(0) == 1);
    process.driver.reset(0);
    let executed = process.driver.counters().instructions;
    flags.write(8, 1u64);
    process.let_queues_run_beside_a_stopped_gpu();
    assert_eq!((process.driver.counters().instructions, signal.get()), (executed, 1));
}
