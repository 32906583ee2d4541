//! Work that is kept, and submitted again.

use hsa::{AnyArg, Command, DeviceBuffer, ErrorKind, Launch, Out, Untyped};

use crate::rig::{CODE, Rig, assert_fails, mixed, single};

fn mix(rig: &Rig, state: &mut DeviceBuffer<u32>, value: u32) -> Command {
    let kernel = rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap();
    Command::dispatch(&kernel, single(), (state, value)).unwrap()
}

#[test]
fn commands_repeat_in_order_in_a_batch_that_outgrows_the_queue() {
    let rig = Rig::default();
    let (mut queue, mut state) = (rig.queue(), rig.word());
    let commands = [1, 2, 3].map(|value| mix(&rig, &mut state, value));
    assert_eq!(state.to_vec().unwrap(), [0]);
    let mut batch = queue.batch();
    for command in commands.iter().cycle().take(4500) {
        // SAFETY: it changes one word, which is not borrowed.
        unsafe { batch.enqueue(command) }.unwrap();
    }
    drop(batch);
    assert_eq!(state.to_vec().unwrap(), [mixed((1..=3).cycle().take(4500))]);
}

#[test]
fn each_submission_waits_for_other_queues_and_holds_up_the_host() {
    for rig in Rig::each() {
        let (mut queues, mut state) = ([(); 3].map(|()| rig.queue()), rig.word());
        let mut host = rig.device.alloc_host::<u32>(1).unwrap();
        let step = mix(&rig, &mut state, 2);
        let fetch = Command::copy(&rig.device, &mut host, &state).unwrap();
        let clear = Command::fill(&rig.device, &mut state, 0).unwrap();
        for _ in 0..2 {
            let (gate, _) = rig.gated(&mut queues[0], &mut state);
            for (queue, command) in [(1, &step), (2, &fetch), (0, &clear)] {
                // SAFETY: each changes one word, and no buffer is borrowed.
                let fence = unsafe { queues[queue].enqueue(command) }.unwrap();
                assert!(!fence.is_done().unwrap());
            }
            gate.open();
            assert_eq!(std::mem::take(&mut host.write().unwrap()[0]), 31 + 2);
            assert_eq!(state.to_vec().unwrap(), [0]);
            queues[0].synchronize().unwrap();
        }
    }
}

#[test]
fn a_command_keeps_its_kernel_and_memory_until_it_and_its_work_are_gone() {
    let rig = Rig::default();
    let (mut queue, mut state) = (rig.queue(), rig.device.alloc::<u32>(1 << 20).unwrap());
    let mut host = rig.device.alloc_host::<u32>(1 << 20).unwrap();
    let kernel = rig.device.load(CODE).unwrap().kernel::<Untyped>("mix").unwrap();
    let args = [AnyArg::output(&mut state), AnyArg::value(&5_u32)];
    let step = Command::dispatch(&kernel, single(), args).unwrap();
    let fetch = Command::copy(&rig.device, &mut host, &state).unwrap();
    let (gate, _) = rig.gated(&mut queue, &mut rig.word());
    let live = || rig.gpu.counters().live_buffers;
    let before = live();
    drop((kernel, state));
    for command in [step.clone(), step, fetch] {
        // SAFETY: each stays in its buffers, and neither is borrowed.
        unsafe { queue.enqueue(&command) }.unwrap();
    }
    assert_eq!(live(), before);
    gate.open();
    assert_eq!(host.read().unwrap()[0], mixed([5, 5]));
    queue.synchronize().unwrap();
    assert!(live() < before);
}

#[test]
fn a_wrong_command_is_refused_when_it_is_made_or_on_another_gpu() {
    let rig = Rig::new("gfx1100,gfx1100", "");
    let (mut state, wrong) = (rig.word(), ErrorKind::InvalidInput);
    let kernel = rig.module.kernel::<Untyped>("mix").unwrap();
    let too_few = Command::dispatch(&kernel, single(), [AnyArg::output(&mut state)]);
    assert_fails(too_few, ErrorKind::Signature, "1 given, 2 expected");
    let args = [AnyArg::output(&mut state), AnyArg::value(&5_u32)];
    assert_fails(Command::dispatch(&kernel, Launch::new(1, 0), args), wrong, "size of 0");
    let longer = rig.device.alloc(2).unwrap();
    assert_fails(Command::copy(&rig.device, &mut state, &longer), wrong, "lengths differ");

    let mut elsewhere = rig.device.runtime().device(1).unwrap().queue().unwrap();
    let fill = Command::fill(&rig.device, &mut state, 1).unwrap();
    for command in [fill, mix(&rig, &mut state, 1)] {
        // SAFETY: it changes one word, which is not borrowed.
        assert_fails(unsafe { elsewhere.enqueue(&command) }, wrong, "is on GPU 0");
    }
    assert_eq!(state.to_vec().unwrap(), [0]);
}
