//! The runtime's own GPU code, under the software GPU's checker.

use hsa::{ErrorKind, Out, Pitched};
use hsa_vgpu::FindingKind;

use crate::chips::run_to_failure;
use crate::cooperative;
use crate::rig::{Rig, assert_fails, single};

/// A chip for each of the runtime's code objects. gfx1151 shares gfx1100's, and unlike it enters the trap handler.
const CHIPS: [&str; 12] = [
    "gfx803", "gfx906", "gfx908", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100",
    "gfx1151", "gfx1170", "gfx1201",
];

/// Images are copied and cleared by these kernels too.
#[test]
fn the_copy_and_fill_kernels_have_no_findings() {
    for target in CHIPS {
        let rig = Rig::new(target, "check");
        let mut queue = rig.queue();
        let [mut from, mut to] = [(); 2].map(|()| rig.device.alloc_unzeroed::<u8>(9001).unwrap());
        queue.fill(&mut from, 7).unwrap();
        queue.copy(&mut to, &from).unwrap();
        queue.fill(&mut from.slice_mut(3..), 9).unwrap();
        let shape = Pitched::new(37, 3).slices(2).source_pitch(50);
        queue.copy_pitched(&mut to.slice_mut(1..), &from.slice(3..), shape).unwrap();
        let copied = to.to_vec().unwrap();
        assert_eq!(copied.iter().filter(|&&byte| byte == 9).count(), 37 * 3 * 2, "{target}");
        assert!(rig.gpu.counters().dispatches >= 4, "{target}");
        assert_eq!(rig.gpu.findings(), [], "{target}");
    }
}

#[test]
fn the_kernel_that_starts_a_grids_barrier_has_no_findings() {
    for target in ["gfx906", "gfx90a", "gfx1030"] {
        let rig = Rig::new(target, "check");
        cooperative::rotate(&mut rig.queue(), &cooperative::kernel(&rig), 3, 1).unwrap()();
        assert_eq!(rig.gpu.findings(), [], "{target}");
    }
}

/// The options choose each entry to the handler, and each way for it to report.
#[test]
fn the_trap_handlers_have_no_findings() {
    for (target, options) in CHIPS
        .into_iter()
        .flat_map(|target| ["check", "check,kfd=1.11", "check,no-cwsr"].map(|it| (target, it)))
    {
        let rig = Rig::new(target, options);
        let breakpoint = rig.module.kernel::<(Out<u32>,)>("breakpoint").unwrap();
        let (mut queue, mut out) = (rig.queue(), rig.word());
        // SAFETY: it writes one word.
        unsafe { queue.dispatch(&breakpoint, single(), (&mut out,)) }.unwrap().wait().unwrap();
        assert_fails(run_to_failure(&rig.device, "trap"), ErrorKind::Trap, "aborted");
        let kinds: Vec<_> = rig.gpu.findings().iter().map(|finding| finding.kind).collect();
        assert_eq!(kinds, [FindingKind::Trap], "{target} with {options}");
    }
}
