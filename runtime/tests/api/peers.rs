//! Buffers of one GPU, used by another.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hsa::{ErrorKind, Out, Runtime};
use kfd_sys::kfd::MapMemory;
use kfd_sys::{DeviceFile, Driver, Ioctl};

use crate::intercepted::Intercepted;
use crate::rig::*;

#[test]
fn kernels_of_two_gpus_take_turns_at_one_buffer() {
    let rig = Rig::new("gfx906,gfx1100", "");
    let peer = rig.device.runtime().device(1).unwrap();
    assert!(peer.can_access(&rig.device).unwrap());
    let mix = peer.load(CODE).unwrap().kernel::<(Out<u32>, u32)>("mix").unwrap();
    let (mut own_queue, mut peer_queue, mut state) =
        (rig.queue(), peer.queue().unwrap(), rig.word());
    for value in [1, 3, 5] {
        rig.mix(&mut own_queue, &mut state, value).unwrap();
        // SAFETY: it changes one word.
        unsafe { peer_queue.dispatch(&mix, single(), (&mut state, value + 1)) }.unwrap();
    }
    assert_eq!(state.to_vec().unwrap(), [mixed(1..=6)]);
}

#[test]
fn a_queue_copies_to_and_from_a_peer_and_keeps_what_is_dropped() {
    let rig = Rig::new("gfx1030,gfx906", "");
    let (peer, mut queue) = (rig.device.runtime().device(1).unwrap(), rig.queue());
    // Large enough for a driver buffer of its own, which is unmapped when it is freed.
    let data: Vec<u32> = (0..(2 << 18) + 1).collect();
    let (source, mut target) = (peer.upload(&data).unwrap(), peer.alloc(data.len()).unwrap());
    let (mut own, mut word) = (rig.device.alloc(data.len()).unwrap(), rig.word());
    let (gate, _) = rig.gated(&mut queue, &mut word);
    queue.copy(&mut own, &source).unwrap();
    queue.copy(&mut target, &own).unwrap();
    drop(source);
    peer.available_memory().unwrap();
    gate.open();
    assert!(target.to_vec().unwrap() == data);
}

#[test]
fn a_blocking_copy_crosses_between_any_two_gpus() {
    for (options, crossings) in [("", 1), ("small-bar", 2)] {
        let rig = Rig::new("gfx1100,gfx906", options);
        let peer = rig.device.runtime().device(1).unwrap();
        assert_eq!(rig.device.can_access(&peer).unwrap(), options.is_empty());
        // Two pieces, if they pass through the host.
        let data: Vec<u32> = (0..(2 << 18) + 1).collect();
        let (source, mut target) =
            (rig.device.upload(&data).unwrap(), peer.alloc(data.len()).unwrap());
        let before = rig.gpu.counters().sdma_bytes;
        target.copy_from_buffer(&source).unwrap();
        assert_eq!(rig.gpu.counters().sdma_bytes - before, crossings * 4 * data.len() as u64);
        assert!(target.to_vec().unwrap() == data);
        peer.alloc::<u8>(0).unwrap().copy_from_buffer(&rig.device.alloc(0).unwrap()).unwrap();
    }
}

#[test]
fn a_blocking_copy_waits_for_the_writer_of_its_source() {
    let rig = Rig::new("gfx1100,gfx1100", "small-bar");
    let mut target = rig.device.runtime().device(1).unwrap().alloc(1).unwrap();
    let (mut queue, mut source) = (rig.queue(), rig.word());
    let (gate, _) = rig.gated(&mut queue, &mut source);
    gate.trap();
    assert_fails(target.copy_from_buffer(&source), ErrorKind::Trap, "abort");
}

#[test]
fn a_blocking_copy_refuses_another_length_or_runtime() {
    let (rig, stranger, wrong) = (Rig::default(), Rig::default(), ErrorKind::InvalidInput);
    assert!(!rig.device.can_access(&stranger.device).unwrap());
    assert_fails(rig.word().copy_from_buffer(&stranger.word()), wrong, "another runtime");
    assert_fails(rig.word().copy_from_buffer(&rig.device.alloc(2).unwrap()), wrong, "lengths");
}

#[test]
fn a_mapping_that_failed_halfway_is_made_again() {
    let (gpu, is_armed) = (software_gpu("gfx906,gfx1100", ""), Arc::new(AtomicBool::new(false)));
    let (kernel, fails, kfd) = (gpu.clone(), is_armed.clone(), gpu.open(DeviceFile::Kfd).unwrap());
    // The GPU is mapped, and the call fails before it flushes (M11).
    let answer = move |request, argument: *mut c_void| {
        (request == MapMemory::REQUEST && fails.swap(false, Relaxed)).then(|| {
            // SAFETY: the request tells the argument's type, and its list has a first id.
            unsafe {
                let asked = &mut *argument.cast::<MapMemory>();
                let ids = [*(asked.device_ids_array_ptr as *const u32), 1];
                let mut longer =
                    MapMemory { device_ids_array_ptr: ids.as_ptr() as u64, n_devices: 2, ..*asked };
                let result = kernel.ioctl(kfd, request, (&raw mut longer).cast());
                asked.n_success = longer.n_success;
                result
            }
        })
    };
    let runtime = Runtime::with_driver(Intercepted { gpu, answer }).unwrap();
    let [own, peer] = [0, 1].map(|index| runtime.device(index).unwrap());
    let (source, mut target) = (own.upload(&[7_u32]).unwrap(), peer.upload(&[0]).unwrap());
    is_armed.store(true, Relaxed);
    target.copy_from_buffer(&source).unwrap_err();
    target.copy_from_buffer(&source).unwrap();
    assert_eq!(target.to_vec().unwrap(), [7]);
}
