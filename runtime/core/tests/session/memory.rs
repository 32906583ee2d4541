//! The driver buffers behind allocations.

use std::fs::File;
use std::io::Write;

use memmap2::MmapOptions;
use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::rig::{HOST, Rig, VRAM};

#[test]
fn spare_buffers_neither_hide_memory_nor_make_an_allocation_fail() {
    let rig = Rig::new("gfx1100", "vram=64M");
    let free = rig.session.gpus()[0].available_bytes().unwrap();
    let memory = rig.session.memory();
    let fill_the_spares =
        || drop([1, 2, 3, 4].map(|it| memory.allocate(VRAM, (4 + it) << 18).unwrap()));
    fill_the_spares();
    assert_eq!(rig.session.gpus()[0].available_bytes().unwrap(), free);
    fill_the_spares();
    memory.allocate(VRAM, free as usize).unwrap();
}

#[test]
fn threads_that_allocate_at_once_share_one_block() {
    const THREADS: usize = 64;
    let rig = Rig::new("gfx1100", "");
    let (memory, live) = (rig.session.memory(), || rig.gpu.counters().live_buffers);
    let (before, start) = (live(), std::sync::Barrier::new(THREADS));
    let allocate = || {
        start.wait();
        memory.allocate(VRAM, 4096).unwrap()
    };
    let _kept = std::thread::scope(|scope| {
        [(); THREADS].map(|()| scope.spawn(allocate)).map(|thread| thread.join().unwrap())
    });
    assert_eq!(live(), before + 1);
}

#[test]
fn a_sealed_buffer_takes_nothing_new_and_goes_with_its_last_allocation() {
    let rig = Rig::new("gfx1100", "");
    let (memory, live) = (rig.session.memory(), || rig.gpu.counters().live_buffers);
    for bytes in [4096, 2 << 20] {
        let sealed = memory.allocate(VRAM, bytes).unwrap();
        rig.session.exporter().export(sealed.address()).unwrap();
        let later = memory.allocate(VRAM, 16 << 10).unwrap();
        assert!(!std::sync::Arc::ptr_eq(later.object(), sealed.object()));
        let before = live();
        drop(sealed);
        assert_eq!(live(), before - 1);
    }
}

#[test]
fn a_host_allocation_keeps_at_most_eight_times_its_size() {
    let rig = Rig::new("gfx1100", "fast");
    for bytes in [4 << 10, 20 << 10, 64 << 10, 260 << 10] {
        let before = rig.gpu.counters().live_userptr_bytes;
        let all: Vec<_> = (0..256).map(|_| rig.session.memory().allocate(HOST, bytes)).collect();
        let kept: Vec<_> = all.into_iter().map(Result::unwrap).step_by(32).collect();
        let resident = (rig.gpu.counters().live_userptr_bytes - before) as usize;
        let spare = (16 * bytes).max(1 << 20);
        assert!(resident <= 8 * bytes * kept.len() + spare, "{resident} for pieces of {bytes}");
    }
}

#[test]
fn very_many_small_host_allocations_take_few_more_buffers() {
    let rig = Rig::new("gfx1100", "fast");
    let before = rig.gpu.counters().live_buffers;
    let allocate = |_| rig.session.memory().allocate(HOST, 8192).unwrap();
    let _all: Vec<_> = (0..4 * 4096 + 256 * 10).map(allocate).collect();
    assert_eq!(rig.gpu.counters().live_buffers - before, 4096 + 10);
}

#[test]
fn threads_that_run_out_together_both_get_the_spare_memory() {
    let rig = Rig::new("gfx1100", "fast,vram=64M");
    let allocate = |mib: usize| rig.session.memory().allocate(VRAM, mib << 20);
    let free = rig.session.gpus()[0].available_bytes().unwrap() as usize >> 20;
    let (_rest, start) = (allocate(free - 16).unwrap(), std::sync::Barrier::new(2));
    for _ in 0..200 {
        drop([2; 8].map(|mib| allocate(mib).unwrap()));
        let racing = || {
            start.wait();
            allocate(4).unwrap()
        };
        std::thread::scope(|scope| {
            drop([(); 2].map(|()| scope.spawn(racing)).map(|it| it.join().unwrap()))
        });
    }
}

#[test]
fn the_first_small_host_allocation_pins_little() {
    let rig = Rig::new("gfx1100", "");
    let _arguments = rig.session.memory().allocate(HOST, 256).unwrap();
    assert_eq!(rig.gpu.counters().live_userptr_bytes, 32 << 10);
}

#[test]
fn host_memory_that_is_used_again_starts_zeroed_and_needs_no_driver() {
    let rig = Rig::new("gfx1100", "");
    let memory = rig.session.memory();
    for bytes in [100, 1 << 20, (1 << 20) + 1, 2 << 20, 4 << 20] {
        let cycle = || {
            let address = memory.allocate_by_address(HOST, bytes).unwrap();
            // SAFETY: it is this thread's host memory, and is not used after it is freed.
            unsafe {
                let contents = std::slice::from_raw_parts_mut(address as *mut u8, bytes);
                assert!(contents == vec![0; bytes], "{bytes}");
                contents.fill(7);
                memory.free(address);
            }
            rig.gpu.counters().driver_calls
        };
        assert_eq!(cycle(), cycle(), "{bytes}");
    }
}

#[test]
fn large_vram_gets_large_fragments_while_there_is_room() {
    let rig = Rig::new("gfx1100", "fast,vram=33M");
    let allocate = |kib: usize| rig.session.memory().allocate(VRAM, kib << 10).unwrap();
    let _rounded = [1025, 2049, 5000, 16383].map(allocate);
    assert_eq!(rig.gpu.counters().small_fragment_bytes, 0);
    let _rest = allocate(5 << 10);
    assert_eq!(rig.gpu.counters().small_fragment_bytes, 5 << 20);
}

#[test]
fn gfx950s_vram_is_aligned_to_its_size_up_to_a_gibibyte() {
    let rig = Rig::new("gfx950", "fast");
    let sizes = [(6, 4), (100, 64), (100, 64), (1024, 1024), (5000, 1024)];
    let _all = sizes.map(|(mib, alignment): (usize, u64)| {
        let allocation = rig.session.memory().allocate(VRAM, mib << 20).unwrap();
        assert_eq!(allocation.address() % (alignment << 20), 0, "{mib}");
        allocation
    });
}

#[test]
fn a_copy_pins_private_memory_for_one_gpu_and_a_mapped_file_for_none() {
    const BYTES: usize = 6 << 20;
    let rig = Rig::new("gfx1100,gfx1100", "");
    let gpu = &rig.session.gpus()[1];
    let (target, data) = (gpu.allocate(VRAM.usage, BYTES).unwrap(), vec![7; BYTES]);
    let upload = |source: &[u8]| {
        let before = rig.gpu.counters();
        // SAFETY: the allocation is as long, and the CPU reaches it through the large BAR.
        unsafe {
            (target.address() as *mut u8).write_bytes(0, BYTES);
            gpu.write(target.address(), source).unwrap();
            assert!(std::slice::from_raw_parts(target.address() as *const u8, BYTES) == data);
        }
        let after = rig.gpu.counters();
        (after.registered_bytes - before.registered_bytes, after.grants - before.grants)
    };
    let mut file = File::from(memfd_create(c"model", MFdFlags::empty()).unwrap());
    file.write_all(&data).unwrap();
    let options = MmapOptions::new();
    // SAFETY: nothing else has the file.
    let (read_only, private, shared) =
        unsafe { (options.map(&file), options.map_copy(&file), options.map_mut(&file)) };
    // The first makes the queues, and the memory that the others pass through.
    upload(&read_only.unwrap());
    assert_eq!([upload(&private.unwrap()), upload(&shared.unwrap())], [(0, 0); 2]);
    let (pinned, grants) = upload(&data);
    assert_eq!((pinned >> 20, grants), (6, 1));
}
