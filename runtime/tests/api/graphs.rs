//! Work that is recorded once and replayed.

use hsa::{AnyArg, Buffer, Command, ErrorKind, Fence, Graph, Launch, Out, Queue, Step};

use crate::output::output_of;
use crate::rig::{CODE, Rig, assert_fails, assert_pending, mixed, single};

fn mix(rig: &Rig, graph: &mut Graph, state: &mut impl Buffer<u32>, value: u32) -> Step {
    let kernel = rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap();
    graph.dispatch(&kernel, single(), (state, value)).unwrap()
}

fn replay(queue: &mut Queue, graph: &Graph) -> Fence {
    // SAFETY: each step of these tests stays in its buffers, and none of those is borrowed.
    unsafe { queue.replay(graph) }.unwrap()
}

#[test]
fn a_replay_of_a_thousand_kernels_has_one_doorbell_and_two_system_fences() {
    for rig in ["gfx803", "gfx942", "gfx1100"].map(|target| Rig::new(target, "")) {
        let (mut graph, mut queue, mut state) = (Graph::new(&rig.device), rig.queue(), rig.word());
        (0..1000).for_each(|value| _ = mix(&rig, &mut graph, &mut state, value));
        let before = rig.gpu.counters();
        // These wrap the ring.
        (0..5).for_each(|_| replay(&mut queue, &graph).wait().unwrap());
        let after = rig.gpu.counters();
        assert_eq!(after.aql_packets - before.aql_packets, 5000);
        assert_eq!(after.aql_doorbells - before.aql_doorbells, 5);
        assert_eq!(after.system_fences - before.system_fences, 10);
        assert_eq!(state.to_vec().unwrap(), [mixed((0..1000).cycle().take(5000))]);
    }
}

#[test]
fn a_graph_may_outgrow_the_queue() {
    let rig = Rig::default();
    let (mut graph, mut state) = (Graph::new(&rig.device), rig.word());
    let kernel = rig.module.kernel::<(Out<u32>, u32)>("mix").unwrap();
    (0..9000).for_each(|value| _ = graph.dispatch(&kernel, single(), (&mut state, value)).unwrap());
    replay(&mut rig.queue(), &graph);
    drop(graph);
    assert_eq!(state.to_vec().unwrap(), [mixed(0..9000)]);
}

#[test]
fn a_change_leaves_earlier_replays_as_they_were() {
    for rig in Rig::each().chain([Rig::new("gfx942", "")]) {
        let (mut graph, mut queue) = (Graph::new(&rig.device), rig.queue());
        let mut pool = rig.device.alloc::<u32>(2).unwrap();
        let step = mix(&rig, &mut graph, &mut pool.slice_mut(..1), 0);
        let (gate, _) = rig.gated(&mut queue, &mut rig.word());
        for value in 0..10_u32 {
            graph.set_argument(step, 1, AnyArg::value(&value)).unwrap();
            let mut half = pool.slice_mut(value as usize % 2..);
            graph.set_argument(step, 0, AnyArg::output(&mut half)).unwrap();
            replay(&mut queue, &graph);
        }
        gate.open();
        assert_eq!(pool.to_vec().unwrap(), [mixed([0, 2, 4, 6, 8]), mixed([1, 3, 5, 7, 9])]);
    }
}

#[test]
fn a_replay_is_ordered_by_the_buffers_that_the_graph_has_now() {
    for rig in Rig::each() {
        let (mut graph, mut queues) = (Graph::new(&rig.device), [rig.queue(), rig.queue()]);
        let (mut old, mut new, mut host) =
            (rig.word(), rig.word(), rig.device.alloc_host(1).unwrap());
        let step = mix(&rig, &mut graph, &mut old, 2);
        let fetch = graph.copy(&mut host, &old).unwrap();
        let (gate, _) = rig.gated(&mut queues[0], &mut old);
        let waiting = replay(&mut queues[1], &graph);
        assert_pending(&waiting);
        graph.set_argument(step, 0, AnyArg::output(&mut new)).unwrap();
        graph.replace(fetch, Command::copy(&rig.device, &mut host, &new).unwrap()).unwrap();
        gate.open();
        assert_eq!(host.read().unwrap(), [31 + 2]);

        let (gate, _) = rig.gated(&mut queues[0], &mut old);
        replay(&mut queues[1], &graph);
        assert_eq!(host.read().unwrap(), [2]);
        gate.open();
    }
}

#[test]
fn a_replay_leaves_free_the_part_of_a_pool_that_a_step_has_moved_from() {
    let rig = Rig::default();
    let (mut graph, mut queue, mut pool) =
        (Graph::new(&rig.device), rig.queue(), rig.device.alloc(3).unwrap());
    let step = mix(&rig, &mut graph, &mut pool.slice_mut(..1), 4);
    mix(&rig, &mut graph, &mut pool.slice_mut(1..2), 5);
    replay(&mut queue, &graph);
    let (gate, _) = rig.gated(&mut queue, &mut rig.word());
    graph.set_argument(step, 0, AnyArg::output(&mut pool.slice_mut(2..))).unwrap();
    replay(&mut queue, &graph);
    assert_eq!(pool.slice(..1).to_vec().unwrap(), [4]);
    gate.open();
    assert_eq!(pool.to_vec().unwrap(), [4, mixed([5, 5]), 4]);
}

#[test]
fn a_replay_outlives_its_graph_its_module_and_its_buffers() {
    let rig = Rig::default();
    let (mut queue, mut result) = (rig.queue(), rig.word());
    let (gate, _) = rig.gated(&mut queue, &mut rig.word());
    let (mut graph, mut state) =
        (Graph::new(&rig.device), rig.device.alloc::<u32>(1 << 20).unwrap());
    let kernel = rig.device.load(CODE).unwrap().kernel::<(Out<u32>, u32)>("mix").unwrap();
    graph.fill(&mut state.slice_mut(..1), 1).unwrap();
    graph.dispatch(&kernel, single(), (&mut state, 3)).unwrap();
    graph.copy(&mut result, &state.slice(..1)).unwrap();
    let address = state.address();
    drop((kernel, state));
    let mut batch = queue.batch();
    // SAFETY: each step stays in its buffers, and none of those is borrowed.
    unsafe { batch.replay(&graph) }.unwrap();
    std::mem::forget(batch);
    drop((graph, queue));
    let _overwriting = rig.device.alloc_host::<u8>(16 << 10).unwrap();
    assert_ne!(rig.device.alloc::<u32>(1 << 20).unwrap().address(), address);
    gate.open();
    assert_eq!(result.to_vec().unwrap(), [31 + 3]);
}

#[test]
fn steps_that_print_or_are_empty_keep_their_places() {
    let (out, errors) = output_of(|| {
        let rig = Rig::default();
        let module = rig.device.load(include_bytes!("../kernels/print.bundle")).unwrap();
        let count = module.kernel::<(i32,)>("count").unwrap();
        let (mut graph, mut state) = (Graph::new(&rig.device), rig.word());
        replay(&mut rig.queue(), &graph).wait().unwrap();
        let first = graph.dispatch(&count, single(), (1,)).unwrap();
        mix(&rig, &mut graph, &mut state, 5);
        graph.dispatch(&count, Launch::new(0, 1), (0,)).unwrap();
        mix(&rig, &mut graph, &mut state, 6);
        graph.dispatch(&count, single(), (2,)).unwrap();
        replay(&mut rig.queue(), &graph).wait().unwrap();
        graph.set_argument(first, 0, AnyArg::value(&3_i32)).unwrap();
        replay(&mut rig.queue(), &graph).wait().unwrap();
        assert_eq!(state.to_vec().unwrap(), [mixed([5, 6, 5, 6])]);
    });
    assert!(out.ends_with("[1][2][3][2]"), "{out}{errors}");
}

#[test]
fn misuse_is_refused_and_changes_nothing() {
    let rig = Rig::new("gfx1100,gfx1100", "small-bar");
    let (second, wrong) = (rig.device.runtime().device(1).unwrap(), ErrorKind::InvalidInput);
    let (mut graph, mut state, mut far) =
        (Graph::new(&rig.device), rig.word(), second.alloc::<u32>(1).unwrap());
    let (fill, step) = (graph.fill(&mut state, 1).unwrap(), mix(&rig, &mut graph, &mut state, 2));
    let foreign = mix(&rig, &mut Graph::new(&rig.device), &mut state, 0);
    let mut set = |step, index, argument| graph.set_argument(step, index, argument);
    assert_fails(set(foreign, 1, AnyArg::value(&0_u32)), wrong, "another graph");
    assert_fails(set(fill, 0, AnyArg::value(&0_u32)), wrong, "has no arguments");
    assert_fails(set(step, 2, AnyArg::value(&0_u32)), ErrorKind::Signature, "the index 2");
    assert_fails(set(step, 1, AnyArg::value(&0_u64)), ErrorKind::Signature, "8-byte integer given");
    assert_fails(set(step, 0, AnyArg::value(&0_u64)), ErrorKind::Signature, "buffer expected");
    assert_fails(set(step, 0, AnyArg::input(&state)), ErrorKind::Signature, "is an Out");
    assert_fails(set(step, 0, AnyArg::output(&mut far)), wrong, "no access");
    assert_fails(graph.push(Command::fill(&second, &mut far, 0).unwrap()), wrong, "is on GPU 1");
    // SAFETY: it is refused.
    assert_fails(unsafe { second.queue().unwrap().replay(&graph) }, wrong, "the graph is on GPU 0");
    replay(&mut rig.queue(), &graph);
    assert_eq!((graph.len(), state.to_vec().unwrap()), (2, vec![31 + 2]));
}
