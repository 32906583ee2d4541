//! Hidden arguments that need more than a number: each is served, or its kernel refused.

use hsa::{ErrorKind, Launch, Out};

use crate::output::output_of;
use crate::rig::{Rig, TARGETS, assert_fails, single};

const PRINT: &[u8] = include_bytes!("../kernels/print.bundle");
const UNOPTIMISED: &[u8] = include_bytes!("../kernels/hidden-O0.bundle");

#[test]
fn a_kernel_that_uses_an_unserved_argument_is_refused_when_it_is_looked_up() {
    let rig = Rig::default();
    let module = rig.device.load(include_bytes!("../kernels/hidden.bundle")).unwrap();
    for (name, words) in [
        ("default_queue", "hidden_default_queue"),
        ("completion_action", "hidden_completion_action"),
    ] {
        assert_fails(module.kernel::<(Out<u64>,)>(name), ErrorKind::CodeObject, words);
    }
    module.kernel::<(Out<u64>,)>("none").unwrap();
}

#[test]
fn a_kernel_that_lists_every_argument_runs() {
    for rig in ["", "no-atomics"].map(|options| Rig::new("gfx1100", options)) {
        let kernel = rig.device.load(UNOPTIMISED).unwrap().kernel::<(Out<u64>,)>("none").unwrap();
        let mut out = rig.device.alloc(1).unwrap();
        // SAFETY: it writes one element.
        unsafe { rig.queue().dispatch(&kernel, single(), (&mut out,)) }.unwrap();
        assert_eq!(out.to_vec().unwrap(), [7]);
    }
}

#[test]
fn without_atomics_a_call_to_the_host_is_refused_or_costs_only_its_queue() {
    let rig = Rig::new("gfx1100", "no-atomics");
    let find = |code| rig.device.load(code).unwrap().kernel::<(u32, Out<u64>, u32)>("call_host");
    let optimised = find(include_bytes!("../kernels/host_call.bundle"));
    assert_fails(optimised, ErrorKind::CodeObject, "PCIe atomics");
    let (kernel, mut slot) = (find(UNOPTIMISED).unwrap(), rig.device.alloc(8).unwrap());
    // SAFETY: one work-item uses the eight words.
    let fence = unsafe { rig.queue().dispatch(&kernel, single(), (2, &mut slot, 0)) }.unwrap();
    assert_fails(fence.wait(), ErrorKind::HostCall, "PCIe atomics");
    let mut word = rig.word();
    rig.mix(&mut rig.queue(), &mut word, 5).unwrap();
    assert_eq!(word.to_vec().unwrap(), [5]);
}

#[test]
fn opencls_printf_is_out_before_its_fence_is_done() {
    let (out, errors) = output_of(|| {
        for (target, options) in TARGETS.into_iter().zip(["kfd=1.11", "no-atomics", ""]) {
            let rig = Rig::new(target, options);
            let kinds = rig.device.load(PRINT).unwrap().kernel::<(i32,)>("kinds").unwrap();
            // SAFETY: it only prints.
            let timing = unsafe { rig.queue().dispatch_timed(&kinds, Launch::new(2, 2), (-3,)) };
            assert!(!timing.unwrap().wait().unwrap().is_zero());
            println!("done");
        }
    });
    let line = "-3: four -4.50 1,-2,3 0xa,0xb 0.5,2 z -5000000000 100%\n";
    assert!(out.ends_with(&format!("{line}{line}done\n").repeat(3)), "{out}{errors}");
}

#[test]
fn a_batch_prints_in_order_though_the_runtime_is_dropped_at_once() {
    let (out, errors) = output_of(|| {
        let rig = Rig::default();
        let count = rig.device.load(PRINT).unwrap().kernel::<(i32,)>("count").unwrap();
        let mut queue = rig.queue();
        let mut batch = queue.batch();
        // With their barriers, these outgrow the queue.
        for n in 0..1400 {
            // SAFETY: it only prints.
            unsafe { batch.dispatch(&count, single(), (n,)) }.unwrap();
        }
    });
    let expected: String = (0..1400).map(|n| format!("[{n}]")).collect();
    assert!(out.ends_with(&expected) && errors.is_empty(), "{out}{errors}");
}

#[test]
fn a_printf_that_prints_nothing_says_so() {
    let (_, errors) = output_of(|| {
        let rig = Rig::default();
        let kernel = rig.device.load(PRINT).unwrap().kernel::<(i32,)>("malformed").unwrap();
        // SAFETY: it only prints.
        unsafe { rig.queue().dispatch(&kernel, single(), (1,)) }.unwrap();
    });
    assert!(errors.contains(r#"printed nothing: the format "%d %d""#), "{errors}");
}
