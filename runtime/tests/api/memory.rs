//! Buffers, copies and fills.

use hsa::ErrorKind;

use crate::rig::{Rig, TARGETS, assert_fails};

fn pattern(len: usize) -> Vec<u8> {
    (0..len).map(|index| (index % 251) as u8).collect()
}

#[test]
fn every_length_survives_every_route() {
    for target in TARGETS {
        for options in ["", "small-bar,no-atomics"] {
            let rig = Rig::new(target, options);
            let mut queue = rig.queue();
            for len in [0, 1, 15, 16, 17, 4097, 70_001] {
                let data = pattern(len);
                let uploaded = rig.device.upload(&data).unwrap();
                let (mut host, mut fine) = (
                    rig.device.alloc_host(len).unwrap(),
                    rig.device.alloc_fine_grained(len).unwrap(),
                );
                assert_eq!(fine.to_vec().unwrap(), vec![0; len]);
                queue.copy(&mut host, &uploaded).unwrap();
                queue.copy(&mut fine, &host).unwrap();
                queue.fill(&mut host, 9).unwrap();
                assert_eq!(fine.to_vec().unwrap(), data);
                assert_eq!(host.read().unwrap(), vec![9; len]);
            }
            assert!(rig.gpu.0.as_ref().is_none_or(|gpu| gpu.counters().sdma_bytes > 0));
        }
    }
}

#[test]
fn a_copy_longer_than_a_packet_or_the_staging_memory_arrives_whole() {
    let rig = Rig::new("gfx906", "");
    let data = pattern((9 << 20) + 5);
    assert!(rig.device.upload(&data).unwrap().to_vec().unwrap() == data);
    assert!(rig.device.alloc::<u8>(data.len()).unwrap().to_vec().unwrap() == vec![0; data.len()]);
}

#[test]
fn a_fill_repeats_elements_of_each_width() {
    let rig = Rig::default();
    let mut queue = rig.queue();
    let (mut halves, mut wide) =
        (rig.device.alloc::<u16>(13).unwrap(), rig.device.alloc::<[u32; 4]>(3).unwrap());
    queue.fill(&mut halves, 0x1234).unwrap();
    queue.fill(&mut wide, [1, 2, 3, 4]).unwrap();
    assert_eq!(halves.to_vec().unwrap(), [0x1234; 13]);
    assert_eq!(wide.to_vec().unwrap(), [[1, 2, 3, 4]; 3]);
}

#[test]
fn wrong_lengths_and_impossible_sizes_are_errors() {
    let rig = Rig::new("gfx1100", "vram=64M");
    assert_fails(rig.word().copy_from_slice(&[1, 2]), ErrorKind::InvalidInput, "lengths differ");
    assert_fails(rig.word().copy_to_slice(&mut []), ErrorKind::InvalidInput, "lengths differ");
    assert_fails(rig.device.alloc::<u8>(65 << 20), ErrorKind::OutOfMemory, "64 MiB");
    for len in [usize::MAX, usize::MAX / 16, 1 << 50] {
        assert_fails(rig.device.alloc::<u64>(len), ErrorKind::OutOfMemory, "cannot allocate");
        assert_fails(rig.device.alloc_host::<u64>(len), ErrorKind::OutOfMemory, "cannot allocate");
    }
}

#[test]
fn memory_that_was_dropped_in_use_or_kept_spare_is_available_again() {
    let rig = Rig::new("gfx1100", "vram=64M");
    let mut queue = rig.queue();
    let free = rig.device.available_memory().unwrap() as usize;
    for _ in 0..3 {
        drop(rig.word());
        let mut all = rig.device.alloc::<u128>(free / 16).unwrap();
        let fence = queue.fill(&mut all, 1).unwrap();
        drop(all);
        fence.wait().unwrap();
    }
}

#[test]
fn small_allocations_share_a_driver_buffer() {
    let rig = Rig::default();
    let first = rig.device.upload(&[0_u32]).unwrap();
    let before = rig.gpu.counters().live_buffers;
    let words: Vec<_> = (0..200).map(|value| rig.device.upload(&[value]).unwrap()).collect();
    assert!(rig.gpu.counters().live_buffers <= before + 1);
    assert!(words.iter().zip(0_u32..).all(|(word, value)| word.to_vec().unwrap() == [value]));
    assert_eq!(first.to_vec().unwrap(), [0]);
}
