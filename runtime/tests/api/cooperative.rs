//! Launches with a grid-wide barrier.

use hsa::{ErrorKind, Graph, Kernel, Launch, Out, Queue};

use crate::rig::{Gate, Rig, assert_fails, assert_pending, single};

pub const CODE: &[u8] = include_bytes!("../kernels/cooperative.bundle");
const GROUPS: usize = 24;

type Rotate = Kernel<(Out<u32>, Out<u32>)>;

pub fn kernel(rig: &Rig) -> Rotate {
    rig.device.load(CODE).unwrap().kernel("rotate").unwrap()
}

/// Each number is `base` before the launch.
pub fn rotate(
    queue: &mut Queue,
    kernel: &Rotate,
    groups: usize,
    base: u32,
) -> hsa::Result<impl Fn() + use<>> {
    let (mut numbers, mut out) = (queue.alloc(groups)?, queue.alloc(groups)?);
    queue.fill(&mut numbers, base)?;
    // SAFETY: each group touches one element of each buffer, and the next group's of the first.
    unsafe {
        queue.dispatch_cooperative(kernel, Launch::groups(groups, 1), (&mut numbers, &mut out))
    }?;
    let out = queue.download(&out)?;
    let expected: Vec<_> = (1..=groups).map(|next| base + (next % groups) as u32).collect();
    Ok(move || assert_eq!(out.read().unwrap(), expected))
}

#[test]
fn several_queues_launch_cooperatively_each_in_its_own_order() {
    for rig in
        ["gfx906", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"].map(|it| Rig::new(it, ""))
    {
        let (kernel, mut queues) = (kernel(&rig), [rig.queue(), rig.queue()]);
        let (gate, _) = rig.gated(&mut queues[0], &mut rig.word());
        let checks =
            [0, 1, 0].map(|it| rotate(&mut queues[it], &kernel, GROUPS - it, 100).unwrap());
        assert_pending(&queues[0].fence());
        gate.open();
        // The next launch finds the GPU's barrier still with the queue that these shared.
        drop(queues);
        rotate(&mut rig.queue(), &kernel, GROUPS, 7).unwrap()();
        checks.iter().for_each(|check| check());
    }
}

#[test]
fn a_launch_after_one_that_failed_works() {
    let rig = Rig::default();
    let (kernel, mut failing, mut other) = (kernel(&rig), rig.queue(), rig.queue());
    rotate(&mut other, &kernel, GROUPS, 1).unwrap()();
    let trap = rig.module.kernel::<()>("trap").unwrap();
    // SAFETY: it touches no memory.
    let fence = unsafe { failing.dispatch_cooperative(&trap, Launch::groups(2, 1), ()) };
    assert_fails(fence.unwrap().wait(), ErrorKind::Trap, "");
    rotate(&mut other, &kernel, GROUPS, 2).unwrap()();
}

#[test]
fn aborting_a_queue_ends_its_launches_and_spares_the_one_before_them() {
    let rig = Rig::default();
    let gated = rig.module.kernel::<(Out<u32>, u64)>("gated").unwrap();
    let start = || {
        let (mut queue, mut out, gate) = (rig.queue(), rig.word(), Gate::new(&rig.device));
        // SAFETY: it writes one word, and the gate outlives it.
        unsafe { queue.dispatch_cooperative(&gated, single(), (&mut out, gate.address())) }
            .unwrap();
        (queue, out, gate)
    };
    let (mut running, out, _gate) = start();
    assert_pending(&running.fence());
    running.abort().unwrap();
    assert_fails(out.to_vec(), ErrorKind::Aborted, "ended a queue");

    let ((mut earlier, out, gate), (later, _, _never)) = (start(), start());
    later.abort().unwrap();
    assert_pending(&earlier.fence());
    gate.open();
    assert_eq!(out.to_vec().unwrap(), [1]);
    rotate(&mut earlier, &kernel(&rig), GROUPS, 2).unwrap()();
}

#[test]
fn a_launch_whose_barrier_could_not_work_is_refused() {
    let (rig, wrong) = (Rig::new("gfx906", ""), ErrorKind::InvalidInput);
    let (kernel, mut queue) = (kernel(&rig), rig.queue());
    let resident = |launch| kernel.occupancy(launch).unwrap().resident_groups;
    let units = rig.device.compute_units();
    assert_eq!(resident(Launch::groups(1, 1)), 40 * units);
    assert_eq!(resident(Launch::groups(1, 64).lds(20 << 10)), 3 * units);
    assert_eq!(resident(Launch::groups(1, 1024)), 2 * units);
    let refusal = |queue: &mut Queue, groups| rotate(queue, &kernel, groups, 0).map(drop);
    assert_fails(refusal(&mut queue, 40 * units as usize + 1), wrong, "at once");
    let mut narrow = rig.device.queue_builder().compute_units(0..4).build().unwrap();
    assert_fails(refusal(&mut narrow, 2), wrong, "only some of the compute units");
    refusal(&mut queue, 0).unwrap();

    let (mut first, mut second, launch) = (rig.word(), rig.word(), Launch::groups(1, 1));
    // SAFETY: it is refused.
    let ordinary = unsafe { queue.dispatch(&kernel, launch, (&mut first, &mut second)) };
    assert_fails(ordinary, wrong, "dispatch_cooperative");
    let recorded = Graph::new(&rig.device).dispatch(&kernel, launch, (&mut first, &mut second));
    assert_fails(recorded, wrong, "dispatch_cooperative");

    let rig = Rig::new("gfx1010", "");
    assert_fails(rotate(&mut rig.queue(), &self::kernel(&rig), 2, 0).map(drop), wrong, "has none");
}
