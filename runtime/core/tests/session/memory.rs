//! The driver buffers behind allocations.

use crate::rig::{Rig, VRAM};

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
        rig.session.exporter().seal(sealed.address()).unwrap();
        let later = memory.allocate(VRAM, bytes).unwrap();
        assert!(!std::sync::Arc::ptr_eq(later.object(), sealed.object()));
        let before = live();
        drop((sealed, later));
        assert_eq!(live(), before - 1);
    }
}
