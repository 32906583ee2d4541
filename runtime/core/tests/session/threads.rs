//! Allocation from several threads.

use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use hsa_core::memory::{Allocation, Memory};

use crate::rig::{Rig, VRAM};

const PATIENCE: Duration = Duration::from_secs(60);

type Job = Box<dyn FnOnce(&Arc<Memory>) + Send>;

/// A thread that does what it is told.
struct Worker(mpsc::Sender<Job>);

impl Worker {
    fn new(rig: &Rig) -> Self {
        let (memory, (sender, jobs)) = (rig.session.memory().clone(), mpsc::channel::<Job>());
        thread::spawn(move || jobs.into_iter().for_each(|job| job(&memory)));
        Self(sender)
    }

    fn run<T: Send + 'static>(&self, job: impl FnOnce(&Arc<Memory>) -> T + Send + 'static) -> T {
        let (sender, result) = mpsc::channel();
        self.0.send(Box::new(move |memory| _ = sender.send(job(memory)))).unwrap();
        result.recv_timeout(PATIENCE).unwrap()
    }

    fn allocate(&self, bytes: usize) -> Allocation {
        self.run(move |memory| memory.allocate(VRAM, bytes).unwrap())
    }
}

/// Two threads that have taken turns until each has a block of its own, and a page of each block.
fn busy_pair(rig: &Rig) -> [(Worker, Allocation); 2] {
    let workers = [(); 2].map(|()| Worker::new(rig));
    let mut turns = (0..100_000).map(|_| workers.each_ref().map(|it| it.allocate(4096)));
    let [first, second] = turns.find(|[a, b]| !Arc::ptr_eq(a.object(), b.object())).unwrap();
    let [one, other] = workers;
    [(one, first), (other, second)]
}

#[test]
fn a_busy_thread_allocates_and_frees_while_the_others_table_is_locked() {
    let rig = Rig::new("gfx1100", "fast");
    let [(worker, _own), (_, others)] = busy_pair(&rig);
    let done = rig.session.memory().with_note(others.address(), |_, _| {
        // A piece, a buffer that is kept, and one that is not.
        worker.run(|memory| [4096, 2 << 20, 8 << 20].map(|it| memory.allocate(VRAM, it).is_ok()))
    });
    assert_eq!(done, Some([true; 3]));
}

#[test]
fn any_thread_finds_and_frees_what_another_has_allocated() {
    let rig = Rig::new("gfx1100", "fast");
    let [(first, _), (second, _)] = busy_pair(&rig);
    let memory = rig.session.memory();
    // Those that are aligned have small buffers of their own, which lie side by side.
    let kinds = [(4096, 4096), (3 << 20, 4096), (8192, 8192), (0, 8192), (0, 8192)].into_iter();
    let allocate = |(bytes, alignment)| {
        [&first, &second].map(|it| it.run(move |it| it.allocate_aligned(VRAM, bytes, alignment)))
    };
    for allocation in kinds.flat_map(allocate).map(Result::unwrap).collect::<Vec<_>>() {
        let (address, inside) = (allocation.address(), allocation.address() + 100);
        assert_eq!(memory.find(inside).map(|it| it.placement.address), Some(address));
        drop(allocation);
        assert!(memory.find(inside).is_none());
    }
}

#[test]
fn what_one_thread_has_to_spare_serves_another_when_memory_runs_out() {
    let rig = Rig::new("gfx1100", "fast,vram=32M");
    let [(keeper, _page), (taker, _other)] = busy_pair(&rig);
    let fill_the_spares = || drop([1, 1, 1, 1, 2, 2].map(|mib| keeper.allocate(mib << 20)));
    let free = rig.session.gpus()[0].available_bytes().unwrap();
    fill_the_spares();
    assert_eq!(rig.session.gpus()[0].available_bytes().unwrap(), free);
    fill_the_spares();
    let _all = taker.allocate(free as usize);
    // Each block has room for one of these.
    let halves = [(); 2].map(|()| taker.allocate(1 << 20));
    assert!(!Arc::ptr_eq(halves[0].object(), halves[1].object()));
}

#[test]
fn threads_that_come_and_go_take_no_more_memory() {
    let rig = Rig::new("gfx1100", "fast");
    let visit = || {
        let worker = Worker::new(&rig);
        (0..20).for_each(|_| drop([4096, 2 << 20].map(|bytes| worker.allocate(bytes))));
        rig.gpu.counters().live_vram_bytes
    };
    assert_eq!([(); 100].map(|()| visit()), [4 << 20; 100]);
}
