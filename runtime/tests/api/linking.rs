//! Modules that import from others.

use hsa::{ErrorKind, Module};

use crate::globals::constructed;
use crate::rig::{Rig, assert_fails, single};

const LIBRARY: &[u8] = include_bytes!("../kernels/globals-19.bundle");
const IMPORTER: &[u8] = include_bytes!("../kernels/importer.bundle");

fn steps(library: &Module) -> u32 {
    library.read_global("steps").unwrap()[0]
}

#[test]
fn the_first_library_that_defines_a_symbol_gives_it_and_waits_for_its_importer() {
    let rig = Rig::default();
    let [first, second] = [rig.device.load(LIBRARY).unwrap(), constructed(&rig, LIBRARY)];
    let untouched = steps(&second);
    let module = rig.device.load_linked(IMPORTER, &[&rig.module, &first, &second]).unwrap();
    let (set, mut queue) = (module.kernel::<(u32,)>("set").unwrap(), rig.queue());
    let mut batch = queue.batch();
    // SAFETY: it writes one variable.
    unsafe { batch.dispatch(&set, single(), (7,)) }.unwrap();
    assert_fails(first.read_global::<u32>("steps"), ErrorKind::Unsubmitted, "batch");
    drop(batch);
    assert_eq!([&first, &second].map(steps), [7, untouched]);
    second.unload().unwrap();
    assert_fails(first.unload(), ErrorKind::InvalidInput, "imported from");
}

#[test]
fn a_dropped_library_lasts_until_its_importers_work_and_destructors_are_done() {
    let rig = Rig::default();
    let (library, report) = (constructed(&rig, LIBRARY), rig.device.alloc_host::<u32>(1).unwrap());
    library.write_global("report", &[report.address()]).unwrap();
    let set =
        rig.device.load_linked(IMPORTER, &[&library]).unwrap().kernel::<(u32,)>("set").unwrap();
    drop(library);
    let mut queue = rig.queue();
    let (gate, _) = rig.gated(&mut queue, &mut rig.word());
    // SAFETY: it writes one variable.
    unsafe { queue.dispatch(&set, single(), (7,)) }.unwrap();
    drop(set);
    gate.open();
    // SAFETY: a host buffer has the same address for the CPU, and no reference covers it.
    let report = unsafe { std::sync::atomic::AtomicU32::from_ptr(report.address() as *mut u32) };
    let reported = loop {
        queue.synchronize().unwrap();
        if let digits @ 1.. = report.load(std::sync::atomic::Ordering::Acquire) {
            break digits.to_string();
        }
    };
    assert!(reported.starts_with("75") && reported.ends_with('9'), "{reported}");
}

#[test]
fn a_missing_symbol_or_a_library_on_another_gpu_is_refused() {
    let rig = Rig::new("gfx1100,gfx1100", "");
    assert_fails(rig.device.load(IMPORTER), ErrorKind::CodeObject, "steps");
    assert_fails(rig.device.load_linked(IMPORTER, &[&rig.module]), ErrorKind::CodeObject, "steps");
    let elsewhere = rig.device.runtime().device(1).unwrap().load(LIBRARY).unwrap();
    let refused = rig.device.load_linked(IMPORTER, &[&elsewhere]);
    assert_fails(refused, ErrorKind::InvalidInput, "a library is on GPU 1");
}
