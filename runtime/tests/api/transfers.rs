//! Copies in a queue's order, by kernels and by the copy engines, and managed memory.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use hsa::{Command, ErrorKind, Pitched, Runtime};
use kfd_sys::Ioctl;

use crate::intercepted::Intercepted;
use crate::rig::{Rig, assert_fails, assert_pending, mixed, software_gpu};

/// Words, and enough for a copy engine.
const LARGE: usize = 40_000;

/// Each with whether it has copy engines.
const MACHINES: [(&str, &str, bool); 7] = [
    ("gfx803", "", false),
    ("gfx906", "early-polls", true),
    ("gfx90a", "", true),
    ("gfx942", "", true),
    ("gfx1030", "no-atomics", true),
    ("gfx1100", "kfd=1.11,small-bar", true),
    ("gfx1201", "", true),
];

/// A round trip whose every step needs the one before it, behind a gate.
fn round_trip(rig: &Rig, len: usize) {
    let (mut queue, data): (_, Vec<_>) = (rig.queue(), (0..len as u32).collect());
    let (mut pool, mut host) =
        (queue.alloc::<u32>(len + 2).unwrap(), rig.device.alloc_host(len).unwrap());
    let (gate, _) = rig.gated(&mut queue, &mut host);
    queue.upload(&mut host, &data).unwrap();
    queue.copy(&mut pool.slice_mut(1..=len), &host).unwrap();
    rig.mix(&mut queue, &mut pool.slice_mut(len..), 3).unwrap();
    let result = queue.download(&pool).unwrap();
    assert_pending(&queue.fence());
    drop((pool, host, queue));
    gate.open();
    let last = mixed([len as u32 - 1, 3]);
    assert!(result.read().unwrap() == [&[0], &data[..len - 1], &[last, 0]].concat());
}

#[test]
fn large_copies_keep_their_queues_order() {
    Rig::each().for_each(|rig| round_trip(&rig, LARGE));
}

#[test]
fn engines_make_the_large_copies_that_leave_the_gpu_and_kernels_the_rest() {
    for (target, options, has_engines) in MACHINES {
        let rig = Rig::new(target, options);
        let by_engines = |work: &dyn Fn()| {
            let before = rig.gpu.counters().sdma_bytes;
            work();
            rig.gpu.counters().sdma_bytes - before
        };
        let expected = if has_engines { 4 * (3 * LARGE as u64 + 2) } else { 0 };
        assert_eq!(by_engines(&|| round_trip(&rig, LARGE)), expected, "{target}");
        assert_eq!(by_engines(&|| round_trip(&rig, 100)), 0);
        let buffer = || rig.device.alloc_unzeroed::<u32>(LARGE).unwrap();
        assert_eq!(
            by_engines(&|| rig.queue().copy(&mut buffer(), &buffer()).unwrap().wait().unwrap()),
            0
        );
    }
}

#[test]
fn a_copy_that_waits_holds_up_no_other_and_ends_with_its_queue() {
    for rig in [Rig::new("gfx906", "early-polls"), Rig::default()] {
        let data = vec![7_u32; LARGE];
        let (mut queue, mut never) = (rig.queue(), rig.device.alloc(LARGE).unwrap());
        let (gate, _) = rig.gated(&mut queue, &mut rig.word());
        let fence = queue.upload(&mut never, &data).unwrap();
        // More than can have engine queues of their own.
        let mut others = [(); 6].map(|()| rig.queue());
        for other in &mut others {
            let mut buffer = other.alloc(LARGE).unwrap();
            other.upload(&mut buffer, &data).unwrap();
            assert!(buffer.to_vec().unwrap() == data);
        }
        gate.trap();
        assert_fails(fence.wait(), ErrorKind::Trap, "");
        let before = rig.gpu.counters().live_queues;
        drop(queue);
        assert_eq!(before - rig.gpu.counters().live_queues, 2);
        assert_fails(never.to_vec(), ErrorKind::Trap, "");
    }
}

#[test]
fn a_pitched_copy_moves_its_box_and_nothing_else() {
    for rig in Rig::each() {
        // The engines take the second. The third's pitches are no multiples of four bytes.
        for [width, rows, slices, to_row, from_row] in
            [[3, 4, 2, 5, 7], [700, 50, 4, 704, 800], [701, 200, 1, 703, 705]]
        {
            let (to_slice, from_slice) = (to_row * (rows + 1), from_row * rows);
            let source: Vec<u8> = (0..from_slice * slices).map(|it| (it % 251) as u8 + 1).collect();
            let mut expected = vec![0; 4 + to_slice * slices];
            for (slice, row) in (0..slices).flat_map(|slice| (0..rows).map(move |row| (slice, row)))
            {
                expected[4 + slice * to_slice + row * to_row..][..width]
                    .copy_from_slice(&source[slice * from_slice + row * from_row..][..width]);
            }
            let (mut queue, mut host) = (rig.queue(), rig.device.alloc_host(source.len()).unwrap());
            host.write().unwrap().copy_from_slice(&source);
            let mut target = queue.alloc::<u8>(expected.len()).unwrap();
            let shape = Pitched::new(width, rows).slices(slices).source_pitch(from_row);
            let shape = shape.target_pitch(to_row).target_slice_pitch(to_slice);
            let before = rig.gpu.0.as_ref().map(|gpu| gpu.counters().sdma_bytes);
            queue.copy_pitched(&mut target.slice_mut(4..), &host, shape).unwrap().wait().unwrap();
            if let Some(before) = before {
                assert_eq!(
                    rig.gpu.counters().sdma_bytes - before,
                    if width == 700 { 140_000 } else { 0 }
                );
            }
            assert!(target.to_vec().unwrap() == expected, "{shape:?}");
        }
    }
}

#[test]
fn a_pitched_copy_that_strays_or_overlaps_itself_is_refused() {
    let rig = Rig::default();
    let (mut queue, mut to, from) =
        (rig.queue(), rig.device.alloc::<u32>(10).unwrap(), rig.device.alloc(12).unwrap());
    let square = Pitched::new(2, 2);
    for (shape, words) in [
        (square.target_pitch(9), "it spans 11 elements, and the target has 10"),
        (square.source_pitch(11), "the source has 12"),
        (square.target_pitch(1), "a pitch of 1"),
        (square.slices(2).target_slice_pitch(3), "a pitch of 3"),
        (square.source_pitch(usize::MAX), "the source has 12"),
        (Pitched::new(usize::MAX, 3).slices(3), "it spans"),
        (Pitched::new(1, usize::MAX), "rows or slices"),
    ] {
        assert_fails(queue.copy_pitched(&mut to, &from, shape), ErrorKind::InvalidInput, words);
    }
    for shape in [
        square.target_pitch(8).source_pitch(10),
        Pitched::new(0, 99),
        Pitched::new(10, 1).target_pitch(0),
    ] {
        queue.copy_pitched(&mut to, &from, shape).unwrap().wait().unwrap();
    }
}

#[test]
fn allocating_without_zeroes_gives_the_gpu_no_work() {
    let rig = Rig::default();
    let before = rig.gpu.counters();
    let (buffer, host) =
        (rig.device.alloc_unzeroed::<u32>(LARGE), rig.device.alloc_host_unzeroed::<u8>(9));
    assert_eq!((buffer.unwrap().len(), host.unwrap().len()), (LARGE, 9));
    let after = rig.gpu.counters();
    assert_eq!((after.aql_packets, after.sdma_packets), (before.aql_packets, before.sdma_packets));

    drop(rig.device.upload(&[9_u8; 100]).unwrap());
    assert_eq!(rig.queue().alloc::<[u8; 3]>(33).unwrap().to_vec().unwrap(), [[0; 3]; 33]);
}

#[test]
fn managed_memory_serves_the_host_and_kernels_with_any_driver() {
    for rig in [Rig::new("gfx90a", ""), Rig::new("gfx1100", "no-svm")] {
        let (mut queue, mut managed) =
            (rig.queue(), rig.device.alloc_managed::<u32>(LARGE).unwrap());
        managed.write().unwrap()[5000] = 2;
        queue.prefetch(&managed).unwrap();
        rig.mix(&mut queue, &mut managed.slice_mut(5000..), 3).unwrap();
        let copy = queue.download(&managed).unwrap();
        queue.prefetch_to_host(&managed.slice(4000..6000)).unwrap();
        assert_eq!(managed.read().unwrap()[4999..5002], [0, mixed([2, 3]), 0]);
        drop((managed, queue));
        assert_eq!(copy.read().unwrap()[5000], mixed([2, 3]));
    }
}

#[test]
fn a_prefetch_asks_the_driver_in_its_queues_order() {
    let (gpu, calls) = (software_gpu("gfx90a", ""), Arc::new(AtomicU32::new(0)));
    let counted = calls.clone();
    let answer = move |request: u32, _: *mut c_void| {
        counted.fetch_add((request as u8 == kfd_sys::kfd::Svm::REQUEST as u8).into(), Relaxed);
        None
    };
    let device =
        Runtime::with_driver(Intercepted { gpu: gpu.clone(), answer }).unwrap().device(0).unwrap();
    let module = device.load(crate::rig::CODE).unwrap();
    let rig = Rig { gpu: crate::rig::Emulated(Some(gpu)), device, module };
    let (mut queue, managed) = (rig.queue(), rig.device.alloc_managed::<u8>(1).unwrap());
    let (gate, _) = rig.gated(&mut queue, &mut rig.word());
    let (before, fence) = (calls.load(Relaxed), queue.prefetch(&managed).unwrap());
    assert_pending(&fence);
    assert_eq!(calls.load(Relaxed), before);
    gate.open();
    fence.wait().unwrap();
    assert_eq!(calls.load(Relaxed), before + 1);
}

#[test]
fn more_rows_than_a_grid_has_are_copied_in_parts_but_make_no_command() {
    let rig = Rig::new("gfx1201", "fast");
    let (mut to, from) =
        (rig.device.alloc::<u8>(70_000).unwrap(), rig.device.alloc(140_000).unwrap());
    let column = |rows| Pitched::new(1, rows).source_pitch(2);
    let before = rig.gpu.counters().dispatches;
    rig.queue().copy_pitched(&mut to, &from, column(70_000)).unwrap().wait().unwrap();
    assert_eq!(rig.gpu.counters().dispatches - before, 2);
    let mut command = |rows| Command::copy_pitched(&rig.device, &mut to, &from, column(rows));
    assert_fails(command(65_537), ErrorKind::InvalidInput, "65536 rows");
    drop(command(65_536).unwrap());
}

#[test]
fn dropping_everything_waits_for_prefetches_and_the_work_behind_them() {
    let rig = Rig::new("gfx90a", "");
    let (gpu, mut queue) = (rig.gpu.clone(), rig.queue());
    let mut managed = rig.device.alloc_managed::<u8>(1).unwrap();
    let before = gpu.counters().dispatches;
    (0..50).for_each(|_| _ = queue.prefetch(&managed).unwrap());
    queue.fill(&mut managed, 1).unwrap();
    drop((queue, managed, rig));
    assert_eq!((gpu.counters().dispatches - before, gpu.counters().live_queues), (1, 0));
}
