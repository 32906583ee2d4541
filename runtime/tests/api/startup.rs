//! Starting and ending.

use hsa::{ErrorKind, Runtime};

use crate::rig::{CODE, Rig, assert_fails, software_gpu};

#[test]
fn a_gpu_that_cannot_be_opened_leaves_the_others_working() {
    for options in ["deny-render=0:EACCES", "deny-gpu=0"] {
        let runtime = Runtime::with_driver(software_gpu("gfx906,gfx1030", options)).unwrap();
        let devices: Vec<_> = runtime.devices().collect();
        assert_eq!(devices.iter().map(|device| device.target()).collect::<Vec<_>>(), ["gfx1030"]);
        devices[0].load(CODE).unwrap();
        assert_fails(runtime.device(1), ErrorKind::NotFound, "no GPU 1");
    }
}

#[test]
fn with_no_usable_gpu_the_error_gives_the_reason() {
    let runtime = Runtime::with_driver(software_gpu("gfx1100", "deny-render=0:EACCES"));
    assert_fails(runtime, ErrorKind::NoGpu, "/dev/dri/renderD128: Permission denied");
}

#[test]
fn a_second_owner_of_the_gpu_is_told_of_the_first() {
    let gpu = software_gpu("gfx1100", "");
    let _first = Runtime::with_driver(gpu.clone()).unwrap();
    assert_fails(Runtime::with_driver(gpu), ErrorKind::NoGpu, "another HSA runtime");
}

#[test]
fn kernels_run_without_svm_or_an_hdp_page_and_under_interrupted_calls() {
    let rig = Rig::new("gfx906", "no-svm,no-hdp,eintr=2");
    let mut state = rig.word();
    rig.mix(&mut rig.queue(), &mut state, 8).unwrap();
    assert_eq!(state.to_vec().unwrap(), [8]);
}

#[test]
fn code_for_another_gpu_and_other_files_are_refused() {
    let rig = Rig::default();
    let for_gfx9 = include_bytes!("../../core/kernels/gfx9.hsaco");
    assert_fails(rig.device.load(for_gfx9), ErrorKind::CodeObject, "gfx9-generic");
    assert_fails(rig.device.load(b"kernel void f() {}"), ErrorKind::CodeObject, "cannot load");
}

#[test]
fn nothing_but_the_event_page_is_left_at_the_end() {
    let rig = Rig::new("gfx1100,gfx906", "");
    let gpu = rig.gpu.clone();
    rig.mix(&mut rig.queue(), &mut rig.word(), 1).unwrap().wait().unwrap();
    drop(rig);
    let left = gpu.counters();
    assert_eq!((left.live_queues, left.live_events, left.live_buffers), (0, 0, 1));
}

/// The public types cross threads.
const _: () = {
    const fn shareable<T: Send + Sync>() {}
    shareable::<(Runtime, hsa::Device, hsa::Module, hsa::Kernel<(hsa::In<f32>,)>, hsa::Queue)>();
    shareable::<(
        hsa::DeviceBuffer<u8>,
        hsa::HostBuffer<u8>,
        hsa::Fence,
        hsa::FenceFuture,
        hsa::Error,
    )>();
    shareable::<(hsa::Batch<'_>, hsa::Timing, hsa::AnyArg<'_>, hsa::Kernel<hsa::Untyped>)>();
};
