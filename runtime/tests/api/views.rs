//! Parts of buffers, and the other arguments that a pointer takes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use hsa::{AnyArg, ErrorKind, In, Launch, Out, Pointer, Reaching, Untyped, Use};

use crate::cooperative::CODE;
use crate::rig::{Rig, assert_fails, assert_pending, mixed, single};

#[test]
fn random_work_on_views_by_two_queues_and_the_host_matches_a_vector() {
    for rig in Rig::each() {
        let (random, mut model) = (&mut fastrand::Rng::with_seed(1), vec![0_u32; 64]);
        let (mut pool, mut queues) =
            (rig.device.upload(&model).unwrap(), [rig.queue(), rig.queue()]);
        for value in 0..300 {
            let (queue, len) = (&mut queues[random.usize(..2)], random.usize(..6));
            let (low, high) = (random.usize(..=32 - len), random.usize(32..=64 - len));
            let at = if random.bool() { low } else { high };
            match random.u8(..8) {
                0 | 1 => {
                    queue.fill(&mut pool.slice_mut(at..at + len), value).unwrap();
                    model[at..at + len].fill(value);
                }
                2 | 3 => {
                    let (first, mut second) = pool.split_at_mut(high);
                    queue.copy(&mut second.slice_mut(..len), &first.slice(low..low + len)).unwrap();
                    model.copy_within(low..low + len, high);
                }
                4 | 5 => {
                    rig.mix(queue, &mut pool.slice_mut(low..=low), value).unwrap();
                    model[low] = mixed([model[low], value]);
                }
                6 => {
                    model[at..at + len].fill(!value);
                    pool.slice_mut(at..at + len).copy_from_slice(&model[at..at + len]).unwrap();
                }
                _ => assert_eq!(pool.slice(at..at + len).to_vec().unwrap(), model[at..at + len]),
            }
        }
        assert_eq!(pool.to_vec().unwrap(), model);
    }
}

#[test]
fn only_views_that_overlap_wait_for_each_other() {
    let rig = Rig::default();
    let (mut queues, mut pool) = ([(); 3].map(|()| rig.queue()), rig.device.alloc_host(4).unwrap());
    let (gate, _) = rig.gated(&mut queues[0], &mut pool.slice_mut(1..2));
    (0..40).for_each(|_| _ = queues[0].fill(&mut pool.slice_mut(..1), 9).unwrap());
    queues[1].fill(&mut pool.slice_mut(2..), 5).unwrap().wait().unwrap();
    pool.slice_mut(3..).write().unwrap()[0] = 6;
    let overlapping = rig.mix(&mut queues[2], &mut pool.slice_mut(1..3), 2).unwrap();
    assert_pending(&overlapping);
    gate.open();
    assert_eq!(pool.read().unwrap(), [9, 31 + 2, 5, 6]);
}

#[test]
fn a_view_between_two_busy_ones_is_free_of_their_batch_and_their_failure() {
    let rig = Rig::default();
    let (mut queue, mut pool) = (rig.queue(), rig.device.upload(&[1_u32, 2, 3]).unwrap());
    let (gate, _) = rig.gated(&mut queue, &mut rig.word());
    let mut batch = queue.batch();
    for at in [0, 2].repeat(500) {
        batch.fill(&mut pool.slice_mut(at..=at), 0).unwrap();
    }
    rig.mix(&mut rig.queue(), &mut pool.slice_mut(1..2), 5).unwrap();
    assert_fails(pool.slice(1..).to_vec(), ErrorKind::Unsubmitted, "");
    let fence = batch.submit();
    gate.trap();
    assert_fails(fence.wait(), ErrorKind::Trap, "");
    assert_eq!(pool.slice(1..2).to_vec().unwrap(), [mixed([2, 5])]);
}

#[test]
fn threads_share_one_pool() {
    let rig = Rig::default();
    let mut pool = rig.device.alloc::<u32>(8).unwrap();
    std::thread::scope(|scope| {
        for mut part in pool.chunks_mut(2) {
            let rig = &rig;
            scope.spawn(move || {
                let mut queue = rig.queue();
                for value in 0..60 {
                    rig.mix(&mut queue, &mut part.slice_mut(1..), value).unwrap();
                    if value % 20 == 19 {
                        assert_eq!(part.to_vec().unwrap(), [0, mixed(0..=value)]);
                    }
                }
            });
        }
    });
    assert_eq!(pool.to_vec().unwrap(), [0, mixed(0..60)].repeat(4));
}

#[test]
fn a_failure_spoils_only_the_part_that_was_to_be_written() {
    let rig = Rig::default();
    let mut pool = rig.device.upload(&[1_u32, 2]).unwrap();
    let (gate, fence) = rig.gated(&mut rig.queue(), &mut pool.slice_mut(..1));
    gate.trap();
    assert_fails(fence.wait(), ErrorKind::Trap, "");
    assert_fails(pool.slice(..1).to_vec(), ErrorKind::Trap, "");
    assert_fails(pool.to_vec(), ErrorKind::Trap, "");
    assert_eq!(pool.slice(1..).to_vec().unwrap(), [2]);
}

#[test]
fn a_view_out_of_range_or_misaligned_panics_and_an_empty_one_serves() {
    let rig = Rig::default();
    let mut pool = rig.device.upload(&[1_u8, 0, 0, 0, 2, 0, 0, 0]).unwrap();
    let panic_of = |misuse: &dyn Fn()| {
        *catch_unwind(AssertUnwindSafe(misuse)).unwrap_err().downcast::<String>().unwrap()
    };
    let (view, most) = (pool.slice(2..), usize::MAX);
    assert_eq!(panic_of(&|| _ = pool.slice(..9)), "..9 is out of range for 8 elements");
    assert_eq!(panic_of(&|| _ = view.slice(1..=6)), "1..=6 is out of range for 6 elements");
    assert!(panic_of(&|| _ = view.slice(..=most)).contains("out of range"));
    assert!(panic_of(&|| _ = view.split_at(7)).contains("out of range"));
    assert!(panic_of(&|| _ = view.slice(..4).cast::<u32>()).contains("aligned elements of u32"));
    assert!(panic_of(&|| _ = pool.slice(..6).cast::<u32>()).contains("not whole"));
    assert!(view.get(most..).is_none() && view.get(view.len()..1).is_none());
    assert_eq!(pool.slice(4..).cast::<u32>().to_vec().unwrap(), [2]);
    assert!(pool.chunks(3).map(|it| it.len()).eq([3, 3, 2]));

    let (mut queue, (start, mut end)) = (rig.queue(), pool.split_at_mut(8));
    queue.copy(&mut end, &start.slice(..0)).unwrap().wait().unwrap();
    end.copy_from_slice(&[]).unwrap();
    assert_eq!(end.to_vec().unwrap(), []);
    assert_fails(queue.copy(&mut end, &start), ErrorKind::InvalidInput, "lengths differ");
}

#[test]
fn a_buffer_that_is_reached_by_address_is_ordered_and_kept_if_it_is_declared() {
    let rig = Rig::default();
    let module = rig.device.load(CODE).unwrap();
    let follow = module.kernel::<(In<u64>, In<u32>)>("follow").unwrap();
    let (mut queue, mut target, five) =
        (rig.queue(), rig.word(), rig.device.upload(&[5_u32]).unwrap());
    let (address, table) = (target.address(), rig.device.upload(&[target.address()]).unwrap());
    let (gate, _) = rig.gated(&mut rig.queue(), &mut target);
    // SAFETY: it changes the one word that the table names.
    let fence = unsafe {
        let reached = [Use::write(&mut target)];
        let inner = Reaching::new((&table, Pointer::null()), &reached);
        queue.dispatch(&follow, single(), Reaching::new(inner, &[Use::read(&five)]))
    };
    assert_pending(&fence.unwrap());
    gate.open();
    assert_eq!(target.to_vec().unwrap(), [101]);

    let (gate, _) = rig.gated(&mut queue, &mut rig.device.alloc(100).unwrap());
    let untyped = module.kernel::<Untyped>("follow").unwrap();
    let args = [AnyArg::input(&table), AnyArg::pointer(Pointer::<u32>::new(five.address()))];
    // SAFETY: as above, and `five` outlives the work.
    unsafe { queue.dispatch(&untyped, single(), Reaching::new(args, &[Use::write(&mut target)])) }
        .unwrap();
    let result = queue.download(&target).unwrap();
    drop(target);
    assert_ne!(rig.word().address(), address);
    gate.open();
    assert_eq!(result.read().unwrap(), [106]);
}

#[test]
fn a_launch_takes_any_count_and_an_empty_one_runs_nothing() {
    let rig = Rig::default();
    let (kernel, mut queue) = (rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap(), rig.queue());
    let (mut state, before) = (rig.word(), rig.gpu.counters().dispatches);
    // SAFETY: it changes one word.
    let mut launch = |launch| unsafe { queue.dispatch(&kernel, launch, (&mut state, 7)) };
    for empty in [Launch::new(0_usize, 64), Launch::groups([3, 0], [8, 8])] {
        launch(empty).unwrap().wait().unwrap();
    }
    for wrong in [Launch::new(1_usize << 32, 64), Launch::groups(-1, 1), Launch::new(1, usize::MAX)]
    {
        assert_fails(launch(wrong), ErrorKind::InvalidInput, "negative, or the grid has more");
    }
    assert_eq!(rig.gpu.counters().dispatches, before);
    launch(Launch::groups([1_usize; 3], 1_u32)).unwrap();
    assert_eq!(state.to_vec().unwrap(), [7]);
}
