//! Global variables, and their constructors and destructors.

use hsa::{ErrorKind, Graph, HostBuffer, Module};

use crate::output::output_of;
use crate::rig::{Rig, assert_fails, single};

const BY_LLVM_19: &[u8] = include_bytes!("../kernels/globals-19.bundle");
const BY_LLVM_21: &[u8] = include_bytes!("../kernels/globals-21.bundle");

pub fn constructed(rig: &Rig, code: &[u8]) -> Module {
    let module = rig.device.load(code).unwrap();
    // SAFETY: its constructors and destructors change its variables, and any report.
    unsafe { module.construct() }.unwrap();
    module
}

/// The module, and the buffer to which its destructors report.
fn load(rig: &Rig, code: &[u8]) -> (Module, HostBuffer<u32>) {
    let (module, report) = (constructed(rig, code), rig.device.alloc_host(1).unwrap());
    module.write_global("report", &[report.address()]).unwrap();
    (module, report)
}

#[test]
fn constructors_run_once_and_destructors_with_the_last_kernel() {
    for rig in ["gfx906", "gfx1100"].map(|target| Rig::new(target, "")) {
        for code in [BY_LLVM_19, BY_LLVM_21] {
            let (module, report) = load(&rig, code);
            assert_eq!(module.read_global::<u32>("steps").unwrap(), [123]);
            let kernel = module.kernel::<(u32,)>("step").unwrap();
            drop(module);
            assert_eq!(report.read().unwrap(), [0]);
            drop(kernel);
            assert_eq!(report.read().unwrap(), [12389]);
        }
    }
}

#[test]
fn destructors_follow_work_in_flight_and_in_an_open_batch() {
    let rig = Rig::default();
    let ((module, report), mut queue) = (load(&rig, BY_LLVM_19), rig.queue());
    let (gate, _) = rig.gated(&mut queue, &mut rig.word());
    let mut batch = queue.batch();
    // SAFETY: it changes a variable.
    unsafe { batch.dispatch(&module.kernel::<(u32,)>("step").unwrap(), single(), (5,)) }.unwrap();
    drop(module);
    drop(batch);
    assert_eq!(report.read().unwrap(), [0]);
    gate.open();
    queue.synchronize().unwrap();
    assert_eq!(report.read().unwrap(), [123589]);
}

#[test]
fn destructors_run_when_their_module_is_the_runtimes_last_object() {
    let rig = Rig::default();
    let (gpu, module) = (rig.gpu.clone(), constructed(&rig, BY_LLVM_19));
    drop(rig);
    let before = gpu.counters().dispatches;
    drop(module);
    let after = gpu.counters();
    assert_eq!((after.dispatches - before, after.live_queues), (1, 0));
    assert_eq!(gpu.objections(), []);
}

#[test]
fn safe_code_runs_nothing_of_a_module() {
    let rig = Rig::default();
    let [module, other] = [(); 2].map(|()| rig.device.load(BY_LLVM_19).unwrap());
    // Loading makes dispatches of the runtime's own, but this one's constructor would trap.
    rig.device.load(include_bytes!("../kernels/globals-trap.bundle")).unwrap();
    assert_eq!(rig.gpu.counters().queue_errors, 0);
    let before = rig.gpu.counters().dispatches;
    let step = module.kernel::<(u32,)>("step").unwrap();
    let mut graph = Graph::new(&rig.device);
    graph.dispatch(&step, single(), (5,)).unwrap();
    assert_fails(module.read_global::<u32>("steps"), ErrorKind::InvalidInput, "Module::construct");
    assert_fails(module.write_global("steps", &[0_u32]), ErrorKind::InvalidInput, "have not run");
    drop((graph, step));
    module.unload().unwrap();
    drop(other);
    assert_eq!(rig.gpu.counters().dispatches, before);
}

#[test]
fn a_constructor_that_traps_fails_its_module_and_nothing_else() {
    let rig = Rig::default();
    let module = rig.device.load(include_bytes!("../kernels/globals-trap.bundle")).unwrap();
    let (mut queue, step) = (rig.queue(), module.kernel::<(u32,)>("step").unwrap());
    for _ in 0..2 {
        // SAFETY: it and the constructors change a variable, or trap.
        let refused = unsafe { queue.dispatch(&step, single(), (5,)) };
        assert_fails(refused, ErrorKind::Trap, "global constructors failed");
    }
    queue.synchronize().unwrap();
    assert_eq!(constructed(&rig, BY_LLVM_19).read_global::<u32>("steps").unwrap(), [123]);
}

#[test]
fn hips_initialisers_can_come_from_one_source_only() {
    let rig = Rig::default();
    let one = constructed(&rig, include_bytes!("../kernels/globals-hip-1.bundle"));
    assert_eq!(one.read_global::<u32>("steps").unwrap(), [13]);
    let two = rig.device.load(include_bytes!("../kernels/globals-hip-2.bundle"));
    assert_fails(two, ErrorKind::CodeObject, "in one source file");
}

#[test]
fn destructors_that_cannot_run_are_reported() {
    let (_, errors) = output_of(|| {
        let rig = Rig::default();
        let ((module, _report), mut queue) = (load(&rig, BY_LLVM_19), rig.queue());
        let (gate, _) = rig.gated(&mut queue, &mut rig.word());
        let step = module.kernel::<(u32,)>("step").unwrap();
        // SAFETY: it changes a variable.
        unsafe { queue.dispatch(&step, single(), (5,)) }.unwrap();
        drop((module, step));
        gate.trap();
        assert_fails(queue.synchronize(), ErrorKind::Trap, "");
    });
    assert!(errors.contains("global destructors did not finish"), "{errors}");
}

#[test]
fn a_variable_cannot_be_reached_past_an_open_batch() {
    let rig = Rig::default();
    let (module, mut queue) = (rig.device.load(BY_LLVM_19).unwrap(), rig.queue());
    let mut batch = queue.batch();
    // SAFETY: it changes a variable.
    unsafe { batch.dispatch(&module.kernel::<(u32,)>("step").unwrap(), single(), (5,)) }.unwrap();
    assert_fails(module.read_global::<u32>("steps"), ErrorKind::Unsubmitted, "");
    assert_fails(module.write_global("steps", &[0_u32]), ErrorKind::Unsubmitted, "");
    drop(batch);
    assert_eq!(module.read_global::<u32>("steps").unwrap(), [1235]);
}
