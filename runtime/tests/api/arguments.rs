//! Mistakes that are refused before anything reaches the GPU.

use std::cell::Cell;

use hsa::{AnyArg, ErrorKind, In, Launch, Local, Out, Untyped};

use crate::rig::{Rig, assert_fails, single};

#[test]
fn a_misspelt_name_gets_the_nearest_ones() {
    let rig = Rig::default();
    assert_fails(rig.module.kernel::<()>("trpa"), ErrorKind::NotFound, r#"no kernel "trpa""#);
    assert_fails(
        rig.module.kernel::<()>("breakpont"),
        ErrorKind::NotFound,
        r#"are "breakpoint", "#,
    );
    assert_fails(rig.module.kernel::<()>("\x1b[2J"), ErrorKind::NotFound, r#""\u{1b}[2J""#);
    assert_fails(rig.module.read_global::<u8>("mix.kd"), ErrorKind::NotFound, "no variable");
}

#[test]
fn parameters_are_checked_against_the_metadata() {
    let rig = Rig::default();
    let (module, wrong) = (&rig.module, ErrorKind::Signature);
    let kernel = module.kernel::<(f32, In<f32>, Out<f32>)>("scale").unwrap();
    let signature = "scale(factor: 4-byte float <float>, from: read-only buffer <float*>, \
                     to: buffer that is written <float*>)";
    assert_eq!(kernel.to_string(), signature);
    assert_fails(module.kernel::<(f32, In<f32>)>("scale"), wrong, signature);
    assert_fails(module.kernel::<(f64, In<f32>, Out<f32>)>("scale"), wrong, "argument 1");
    assert_fails(module.kernel::<(u32, In<f32>, Out<f32>)>("scale"), wrong, "4-byte integer given");
    assert_fails(module.kernel::<(f32, Local<f32>, Out<f32>)>("scale"), wrong, "argument 2");
    assert_fails(module.kernel::<(f32, In<f32>, In<f32>)>("scale"), wrong, "argument 3");
}

#[test]
fn untyped_arguments_are_checked_at_each_dispatch() {
    let rig = Rig::default();
    let (kernel, mut queue) = (rig.module.kernel::<Untyped>("scale").unwrap(), rig.queue());
    let (from, mut to) =
        (rig.device.upload(&[3.0_f32]).unwrap(), rig.device.alloc::<f32>(1).unwrap());
    // SAFETY: it reads one element and writes one.
    let mut scale = |factor| unsafe {
        queue.dispatch(&kernel, single(), [factor, AnyArg::input(&from), AnyArg::output(&mut to)])
    };
    assert_fails(scale(AnyArg::value(&2.0_f64)), ErrorKind::Signature, "8-byte float given");
    scale(AnyArg::value(&2.0_f32)).unwrap();
    assert_eq!(to.to_vec().unwrap(), [6.0]);
}

#[test]
fn the_untyped_arguments_that_were_checked_are_the_ones_passed() {
    struct Fickle<'a>([[AnyArg<'a>; 3]; 2], Cell<usize>);
    impl<'a> AsRef<[AnyArg<'a>]> for Fickle<'a> {
        fn as_ref(&self) -> &[AnyArg<'a>] {
            &self.0[self.1.replace(1)]
        }
    }
    let rig = Rig::default();
    let kernel = rig.module.kernel::<Untyped>("scale").unwrap();
    let [from, mut to, mut other] = [3.0_f32, 0.0, 0.0].map(|it| rig.device.upload(&[it]).unwrap());
    let lists = [
        [AnyArg::value(&2.0_f32), AnyArg::input(&from), AnyArg::output(&mut to)],
        [AnyArg::value(&5.0_f64), AnyArg::input(&from), AnyArg::output(&mut other)],
    ];
    // SAFETY: it reads one element and writes one.
    unsafe { rig.queue().dispatch(&kernel, single(), Fickle(lists, Cell::new(0))) }.unwrap();
    assert_eq!(to.to_vec().unwrap(), [6.0]);
}

#[test]
fn an_impossible_launch_is_refused_and_the_queue_goes_on() {
    let rig = Rig::default();
    let (kernel, mut queue, mut out) =
        (rig.module.kernel::<(Out<u32>, u32)>("deep").unwrap(), rig.queue(), rig.word());
    // SAFETY: the launch that runs has one group, which writes one word.
    let mut run = |launch| unsafe { queue.dispatch(&kernel, launch, (&mut out, 3)) };
    for (launch, words) in [
        (Launch::new([1, 1], [1, 0]), "size of 0"),
        (Launch::new(1, [65536, 65536]), "too large"),
        (Launch::new(1, 1025), "too large"),
        (Launch::groups(64, 0), "size of 0"),
        (Launch::groups([1, 1 << 26], [1, 64]), "more than 4294967295 work-items"),
        (single().lds(65537), "65537 bytes of LDS"),
        (single().lds(u32::MAX), "LDS"),
        (single().stack(u32::MAX), "exceed"),
    ] {
        assert_fails(run(launch), ErrorKind::InvalidInput, words);
    }
    run(single().lds(65536)).unwrap();
    assert_eq!(out.to_vec().unwrap(), [6]);
}

#[test]
fn a_partial_group_is_refused_only_where_the_kernel_would_miscount_it() {
    let rig = Rig::default();
    let module = rig.device.load(include_bytes!("../kernels/uniform.bundle")).unwrap();
    let run = |name, launch| {
        let kernel = module.kernel::<(Out<u32>, u32)>(name)?;
        let mut visits = rig.device.alloc(200)?;
        // SAFETY: both kernels stay below the length that they are given.
        unsafe { rig.queue().dispatch(&kernel, launch, (&mut visits, 200)) }?;
        visits.to_vec()
    };
    for (launch, cure) in [
        (Launch::new(100, 64), "Launch::groups([2, 1, 1], [64, 1, 1])"),
        (Launch::new(3, 64), "Launch::groups([1, 1, 1], [64, 1, 1])"),
        (Launch::new([64, 3], [64, 2]), "Launch::groups([1, 2, 1], [64, 2, 1])"),
    ] {
        assert_fails(run("stride", launch), ErrorKind::InvalidInput, cure);
    }
    assert_eq!(run("stride", Launch::groups(2, 64)).unwrap(), [1; 200]);
    assert_eq!(run("once", Launch::new(200, 64)).unwrap(), [1; 200]);
}

#[test]
fn gfx12_refuses_more_groups_along_y_or_z_than_it_can_number() {
    let run = |target, grid: [u32; 3]| {
        let rig = Rig::new(target, "fast");
        let kernel = rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap();
        let launch = Launch::new(grid, [1, 2, 1]);
        // SAFETY: on this machine no kernel runs.
        unsafe { rig.queue().dispatch(&kernel, launch, (&mut rig.word(), 0)) }?.wait()
    };
    run("gfx1201", [1 << 20, 2 << 16, 1 << 16]).unwrap();
    for grid in [[1, (2 << 16) + 1, 1], [1, 1, (1 << 16) + 1]] {
        assert_fails(run("gfx1201", grid), ErrorKind::InvalidInput, "allows 65536 along y");
        run("gfx1100", grid).unwrap();
    }
}

#[test]
fn objects_of_another_gpu_or_runtime_are_refused() {
    let (rig, stranger) = (Rig::new("gfx1100,gfx1100", "small-bar"), Rig::default());
    let mut queue = rig.device.runtime().device(1).unwrap().queue().unwrap();
    let wrong = ErrorKind::InvalidInput;
    assert_fails(queue.fill(&mut rig.word(), 0), wrong, "a buffer is on GPU 0");
    assert_fails(rig.mix(&mut queue, &mut rig.word(), 0), wrong, "the kernel is on GPU 0");
    let mut foreign = stranger.device.alloc_host::<u8>(1).unwrap();
    assert_fails(queue.fill(&mut foreign, 0), wrong, "another runtime");
    assert_fails(queue.wait_for(&stranger.queue().batch().submit()), wrong, "another runtime");
}

#[test]
fn occupancy_follows_the_launch() {
    let rig = Rig::new("gfx906", "");
    let mix = rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap();
    let waves = |launch| mix.occupancy(launch).map(|it| (it.waves_per_simd, it.max_waves_per_simd));
    assert_eq!(waves(Launch::new(256, 256)).unwrap(), (10, 10));
    // Three groups of four waves fit in 64 KiB, over four SIMDs.
    assert_eq!(waves(Launch::new(256, 256).lds(20 << 10)).unwrap(), (3, 10));
    assert_fails(waves(Launch::new(256, 256).lds(65 << 10)), ErrorKind::InvalidInput, "LDS");
}
