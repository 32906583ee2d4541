//! Buffers as descriptors. Two software GPUs of one kind stand for two processes on a card.

use std::fs::File;
use std::io::Read;

use hsa::{DeviceBuffer, ErrorKind};

use crate::rig::{Rig, TARGETS, assert_fails, mixed};

#[test]
fn two_runtimes_take_turns_with_a_buffer_that_outlives_the_first() {
    for target in TARGETS {
        let [first, second] = [(); 2].map(|()| Rig::new(target, ""));
        let (mut first_queue, mut second_queue) = (first.queue(), second.queue());
        let mut own = first.device.alloc_shareable::<u32>(1).unwrap();
        first.mix(&mut first_queue, &mut own, 1).unwrap();
        let mut imported = second.device.import::<u32>(own.export().unwrap(), 1).unwrap();
        second.mix(&mut second_queue, &mut imported, 2).unwrap().wait().unwrap();
        first.mix(&mut first_queue, &mut own, 3).unwrap().wait().unwrap();
        drop((own, first_queue, first));
        second.mix(&mut second_queue, &mut imported, 4).unwrap();
        assert_eq!(imported.to_vec().unwrap(), [mixed(1..=4)]);

        let passed_on = second.device.import::<u32>(imported.export().unwrap(), 1).unwrap();
        assert_eq!(passed_on.to_vec().unwrap(), [mixed(1..=4)]);
    }
}

#[test]
fn a_descriptor_shows_the_buffer_and_nothing_else() {
    let rig = Rig::default();
    // A freed buffer of the same size, which an ordinary allocation might be given.
    drop(rig.device.upload(&vec![9_u8; 3 << 19]).unwrap());
    for len in [0_usize, 5, 3 << 19] {
        let buffer = rig.device.alloc_shareable::<u8>(len).unwrap();
        let _neighbour = rig.device.upload(&[9_u8; 5]).unwrap();
        let mut contents = Vec::new();
        File::from(buffer.export().unwrap()).read_to_end(&mut contents).unwrap();
        assert!(contents == vec![0; len.max(1).next_multiple_of(4096)], "{len}");
    }
}

#[test]
fn a_peer_imports_only_what_it_can_reach() {
    for (options, reaches) in [("", true), ("small-bar", false)] {
        let rig = Rig::new("gfx1100,gfx906", options);
        let mut own = rig.device.alloc_shareable(2).unwrap();
        own.copy_from_slice(&[3_u32, 4]).unwrap();
        let imported =
            rig.device.runtime().device(1).unwrap().import::<u32>(own.export().unwrap(), 2);
        match reaches {
            true => assert_eq!(imported.unwrap().to_vec().unwrap(), [3, 4]),
            false => {
                assert_fails(imported, ErrorKind::InvalidInput, "cannot reach the memory of GPU 0")
            }
        }
    }
}

#[test]
fn what_cannot_be_shared_is_refused_and_nothing_is_kept() {
    let rig = Rig::default();
    assert_fails(rig.word().export(), ErrorKind::InvalidInput, "use alloc_shareable");
    let dmabuf = rig.device.alloc_shareable::<u32>(1).unwrap().export().unwrap();
    rig.device.available_memory().unwrap();
    let buffers = rig.gpu.counters().live_buffers;
    assert_fails(rig.device.import::<u32>(&dmabuf, 1025), ErrorKind::InvalidInput, "do not fit");
    assert_fails(rig.device.import::<u32>(&dmabuf, usize::MAX), ErrorKind::OutOfMemory, "elements");
    let other = File::open("/dev/null").unwrap();
    assert_fails(rig.device.import::<u32>(other, 1), ErrorKind::InvalidInput, "is no dmabuf");
    drop(rig.device.import::<u32>(&dmabuf, 1024).unwrap());
    assert_eq!(rig.gpu.counters().live_buffers, buffers);

    let old = Rig::new("gfx906", "kfd=1.11");
    let buffer = old.device.alloc_shareable::<u32>(1).unwrap();
    assert_fails(buffer.export(), ErrorKind::InvalidInput, "needs 1.12");
}

/// What another runtime finds in four buffers, which were allocated between the freeing of an import
/// and that of its original. The driver takes one of them for a later buffer, or for none (I2).
fn bystanders(allocate: fn(&Rig) -> DeviceBuffer<u8>, has_successor: bool) -> Vec<hsa::Result<u8>> {
    let (rig, other) = (Rig::default(), Rig::default());
    let original = rig.device.alloc_shareable::<u8>(1).unwrap();
    drop(rig.device.import::<u8>(original.export().unwrap(), 1).unwrap());
    let mut buffers = [(); 4].map(|()| allocate(&rig));
    (1..).zip(&mut buffers).for_each(|(byte, buffer)| buffer.copy_from_slice(&[byte]).unwrap());
    drop(original);
    rig.device.available_memory().unwrap();
    let _successor = has_successor.then(|| allocate(&rig));
    let read = |it: &DeviceBuffer<u8>| Ok(other.device.import(it.export()?, 1)?.to_vec()?[0]);
    buffers.iter().map(read).collect()
}

#[test]
fn freeing_shared_memory_does_not_change_what_another_buffer_exports() {
    for has_successor in [false, true] {
        let found = bystanders(|rig| rig.device.alloc_shareable(1).unwrap(), has_successor);
        assert_eq!(found.into_iter().map(Result::unwrap).collect::<Vec<_>>(), [1, 2, 3, 4]);
    }
}

#[test]
fn a_buffer_that_the_driver_has_confused_with_another_is_not_exported() {
    // The early export is the first call whose failure an allocation survives.
    let without_early_export = |rig: &Rig| {
        let attempt = |nth| {
            rig.gpu.fail_call(nth, libc::EMFILE);
            rig.device.alloc_shareable(1).ok()
        };
        (1..).find_map(attempt).unwrap()
    };
    for has_successor in [false, true] {
        let mut found = bystanders(without_early_export, has_successor);
        let lost = found.iter().position(Result::is_err).expect("the driver loses one");
        assert_fails(found.remove(lost), ErrorKind::System, "the driver lost track of this memory");
        let others: Vec<u8> = (1..=4).filter(|&byte| usize::from(byte) != lost + 1).collect();
        assert_eq!(found.into_iter().map(Result::unwrap).collect::<Vec<_>>(), others);
    }
}
