//! A kernel's calls to the host. `tests/clients` makes them with AMD's own device library.

use hsa::{ErrorKind, Out, Queue};
use zerocopy::IntoBytes;

use crate::rig::{Rig, assert_fails, single};

const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

fn call(
    rig: &Rig,
    queue: &mut Queue,
    service: u32,
    slot: [u64; 8],
    trap: bool,
) -> hsa::Result<u64> {
    let module = rig.device.load(include_bytes!("../kernels/host_call.bundle"))?;
    let kernel = module.kernel::<(u32, Out<u64>, u32)>("call_host")?;
    let mut slot = rig.device.upload(&slot)?;
    // SAFETY: one work-item uses the eight words.
    unsafe { queue.dispatch(&kernel, single(), (service, &mut slot, u32::from(trap))) }?;
    Ok(slot.to_vec()?[0])
}

/// A whole message for standard error, with a format of under 16 bytes and one number.
fn message(format: &str, number: u64) -> [u64; 8] {
    let mut slot = [3 | 4 << 5, 1, 0, 0, number, 0, 0, 0];
    slot[2..4].as_mut_bytes()[..format.len()].copy_from_slice(format.as_bytes());
    slot
}

fn memory(address: u64, bytes: u64) -> [u64; 8] {
    [address, bytes, 0, 0, 0, 0, 0, 0]
}

#[test]
fn printf_answers_with_the_length_and_a_trap_repeats_the_last_words() {
    for rig in ["gfx906", "gfx1030", "gfx1100"].map(|target| Rig::new(target, "")) {
        let mut queue = rig.queue();
        let printed = call(&rig, &mut queue, PRINTF, message("lane %d here\n", 1234), false);
        assert_eq!(printed.unwrap(), 15);
        let trapped = call(&rig, &mut queue, PRINTF, message("a\tcheck %d\n", 7), true);
        assert_fails(trapped, ErrorKind::Trap, r#"it last said "a\tcheck 7""#);
    }
}

#[test]
fn device_memory_outlives_the_queue_and_can_run_out() {
    let rig = Rig::default();
    let ask =
        |address, bytes| call(&rig, &mut rig.queue(), DEVICE_MEMORY, memory(address, bytes), false);
    let slab = ask(0, 2 << 20).unwrap();
    assert!(slab != 0 && slab.is_multiple_of(2 << 20), "{slab:#x}");
    assert_eq!(ask(0, u64::MAX).unwrap(), 0);
    ask(slab, 0).unwrap();
    assert_fails(ask(slab, 0), ErrorKind::HostCall, "not allocated");
}

#[test]
fn device_memory_takes_the_room_of_a_buffer_that_was_dropped_in_use() {
    let rig = Rig::default();
    let module = rig.device.load(include_bytes!("../kernels/host_call.bundle")).unwrap();
    let kernel = module.kernel::<(u32, Out<u64>, u32)>("call_host").unwrap();
    let (mut queue, mut slot) = (rig.queue(), rig.device.alloc_host(8).unwrap());
    let mut take = |queue: &mut Queue| {
        slot.write().unwrap().copy_from_slice(&memory(0, 4096));
        // SAFETY: one work-item uses the eight words.
        unsafe { queue.dispatch(&kernel, single(), (DEVICE_MEMORY, &mut slot, 0)) }.unwrap();
        slot.read().unwrap()[0]
    };
    take(&mut queue);
    let (gate, _) = rig.gated(&mut queue, &mut rig.device.alloc(1 << 20).unwrap());
    let before = rig.gpu.counters().live_buffers;
    gate.open();
    assert_ne!(take(&mut queue), 0);
    assert_eq!(rig.gpu.counters().live_buffers, before - 1);
}

#[test]
fn a_service_that_is_not_offered_costs_only_its_queue() {
    let rig = Rig::default();
    let refused = call(&rig, &mut rig.queue(), 1, [0; 8], false);
    assert_fails(refused, ErrorKind::HostCall, "service 1 is not offered");
    let mut word = rig.word();
    rig.mix(&mut rig.queue(), &mut word, 5).unwrap();
    assert_eq!(word.to_vec().unwrap(), [5]);
}
