//! Buffers, copies and fills.

use hsa::ErrorKind;
use hsa_core::HostAddress;
use hsa_core::context::Pitched;
use hsa_core::machine::{Coherence, GpuIndex};
use hsa_core::memory::{Location, Pinned, Pool, Usage};
use hsa_core::transfer::{BoxSize, End, Place, Request};

use crate::rig::{Rig, TARGETS, assert_fails};

const VRAM: Pool =
    Pool { location: Location::Gpu(GpuIndex::FIRST), usage: Usage::data(Coherence::Coarse) };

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
            assert!(rig.gpu.counters().sdma_bytes > 0);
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
fn pinned_memory_takes_rows_at_any_alignment() {
    let rig = Rig::default();
    let raw = rig.device.runtime().session();
    let (source, mut target) = (rig.device.upload(&pattern(200)).unwrap(), vec![0_u8; 100]);
    // SAFETY: the vector outlives the pin, and the rows lie within both sides.
    unsafe {
        let host = HostAddress(target.as_mut_ptr().add(1) as u64);
        let pin = Pinned::new(raw.connection(), host, 99, Coherence::Fine).unwrap();
        let to = End::unknown(Pitched { address: 0, row: 20, slice: 50 });
        let to = End { place: Place::Host { address: host, gpu_address: pin.gpu_address() }, ..to };
        let from = End::unknown(Pitched { address: source.address() + 3, row: 30, slice: 100 });
        let mut request = Request { to, from, extent: BoxSize { bytes: 18, rows: 2, slices: 2 } };
        raw.transfers().locate(&mut request).unwrap();
        raw.transfers().copy(&request).unwrap();
    }
    let mut expected = vec![0; 100];
    for (to, from) in [(1, 3), (21, 33), (51, 103), (71, 133)] {
        expected[to..to + 18].copy_from_slice(&pattern(200)[from..from + 18]);
    }
    assert_eq!(target, expected);
}

#[test]
fn gfx12_copies_more_rows_than_it_has_group_ids_in_parts() {
    let rig = Rig::new("gfx1201", "fast");
    let (raw, buffer) = (rig.device.runtime().session(), rig.device.alloc::<u8>(1 << 20).unwrap());
    let [to, from] = [0, 1].map(|at| Pitched { address: buffer.address() + at, row: 2, slice: 0 });
    let extent = BoxSize { bytes: 1, rows: 140_000, slices: 1 };
    let mut request = Request { to: End::unknown(to), from: End::unknown(from), extent };
    raw.transfers().locate(&mut request).unwrap();
    let before = rig.gpu.counters().dispatches;
    // SAFETY: the rows lie within the buffer, and apart.
    unsafe { raw.transfers().copy(&request) }.unwrap();
    assert_eq!(rig.gpu.counters().dispatches - before, 3);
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

#[test]
fn spare_buffers_neither_hide_memory_nor_make_an_allocation_fail() {
    let rig = Rig::new("gfx1100", "vram=64M");
    let free = rig.device.available_memory().unwrap();
    let memory = rig.device.runtime().session().memory();
    let fill_the_spares =
        || drop([1, 2, 3, 4].map(|it| memory.allocate(VRAM, (4 + it) << 18).unwrap()));
    fill_the_spares();
    assert_eq!(rig.device.available_memory().unwrap(), free);
    fill_the_spares();
    memory.allocate(VRAM, free as usize).unwrap();
}

#[test]
fn a_sealed_buffer_takes_nothing_new_and_goes_with_its_last_allocation() {
    let rig = Rig::default();
    let (memory, live) =
        (rig.device.runtime().session().memory(), || rig.gpu.counters().live_buffers);
    for bytes in [4096, 2 << 20] {
        let sealed = memory.allocate(VRAM, bytes).unwrap();
        rig.device.runtime().session().exporter().seal(sealed.address()).unwrap();
        let later = memory.allocate(VRAM, bytes).unwrap();
        assert!(!std::sync::Arc::ptr_eq(later.object(), sealed.object()));
        let before = live();
        drop((sealed, later));
        assert_eq!(live(), before - 1);
    }
}
