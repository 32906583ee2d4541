//! Dispatching allocates nothing and makes no driver call. It has its own binary, for the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::{OsString, c_void};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;

use hsa::{Command, Driver, Graph, In, Launch, Out, Runtime};
use hsa_vgpu::SoftwareGpu;
use kfd_sys::{DeviceFile, Mapping};

// The software GPU's threads allocate, so only this thread's doings count.
thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
    static DRIVER_CALLS: Cell<u64> = const { Cell::new(0) };
}

struct Counting<T>(T);

#[global_allocator]
static ALLOCATOR: Counting<System> = Counting(System);

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting<System> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller promises a layout that is not empty.
        unsafe { self.0.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller promises that `alloc` gave it with this layout.
        unsafe { self.0.dealloc(pointer, layout) }
    }
}

macro_rules! counted {
    ($($($unsafe:ident)? | $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        $($unsafe)? fn $name(&self, $($argument: $type),*) -> $result {
            DRIVER_CALLS.set(DRIVER_CALLS.get() + 1);
            $($unsafe)? { self.0.$name($($argument),*) }
        }
    )*};
}

// SAFETY: it passes every call on.
unsafe impl Driver for Counting<SoftwareGpu> {
    counted! {
        | read_topology(path: &Path) -> io::Result<String>;
        | list_topology(path: &Path) -> io::Result<Vec<OsString>>;
        | open(device: DeviceFile) -> io::Result<RawFd>;
        unsafe | close(fd: RawFd) -> ();
        unsafe | ioctl(fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()>;
        unsafe | mmap(mapping: Mapping) -> io::Result<*mut c_void>;
        unsafe | munmap(address: *mut c_void, length: usize) -> io::Result<()>;
    }
}

#[test]
fn ten_thousand_submissions_make_no_allocation_and_no_driver_call() -> hsa::Result<()> {
    let gpu = SoftwareGpu::new(Default::default());
    let device = Runtime::with_driver(Counting(gpu.clone()))?.device(0)?;
    let module = device.load(include_bytes!("../examples/kernels/saxpy.bundle"))?;
    let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
    let (x, mut y, mut queue) = (device.upload(&[1.0])?, device.upload(&[0.0])?, device.queue()?);
    let mut pool = device.upload(&[1.0, 0.0])?;

    let command = Command::dispatch(&saxpy, Launch::new(1, 64), (1.0, &x, &mut y))?;
    let mut graph = Graph::new(&device);
    (0..2).try_for_each(|_| graph.push(command.clone()).map(drop))?;

    let costs = || (ALLOCATIONS.get(), DRIVER_CALLS.get());
    let (before, dispatches) = (costs(), gpu.counters().dispatches);
    assert!(before.0 > 0 && before.1 > 0, "the counters see nothing");
    // Bursts that fit the queue, since a full queue sleeps. Together they wrap both of its rings.
    for count in 1..=10_000 {
        // SAFETY: one work-item touches one element of each buffer, and neither is borrowed.
        let fence = unsafe {
            match count % 4 {
                0 => queue.dispatch(&saxpy, Launch::new(1, 64), (1.0, &x, &mut y)),
                1 => queue.enqueue(&command),
                2 => queue.replay(&graph),
                _ => {
                    let (x, mut y) = pool.split_at_mut(1);
                    queue.dispatch(&saxpy, Launch::new(1, 64), (1.0, &x, &mut y))
                }
            }
        }?;
        while count % 500 == 0 && !fence.is_done()? {
            std::thread::yield_now();
        }
    }
    assert_eq!(costs(), before);

    assert_eq!(y.to_vec()?, [10_000.0]);
    assert_eq!(pool.to_vec()?, [1.0, 2500.0]);
    assert_eq!(gpu.counters().dispatches - dispatches, 12_500);
    Ok(())
}
