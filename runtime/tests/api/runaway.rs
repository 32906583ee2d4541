//! A queue that the driver cannot stop.

use std::ffi::{OsString, c_void};
use std::io;
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use hsa::{Driver, Out, Runtime};
use hsa_core::driver::Connection;
use hsa_core::machine::config::Config;
use hsa_core::signal::Notify;
use hsa_vgpu::SoftwareGpu;
use kfd_sys::kfd::DestroyQueue;
use kfd_sys::{DeviceFile, Ioctl, Mapping};

use crate::rig::{CODE, Rig, single, software_gpu};

/// A driver whose GPU does not answer when a queue is to be destroyed (Q11).
struct Unstoppable(SoftwareGpu);

// SAFETY: it passes every call on, or fails it.
unsafe impl Driver for Unstoppable {
    fn read_topology(&self, path: &Path) -> io::Result<String> {
        self.0.read_topology(path)
    }

    fn list_topology(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.0.list_topology(path)
    }

    fn open(&self, device: DeviceFile) -> io::Result<RawFd> {
        self.0.open(device)
    }

    unsafe fn close(&self, fd: RawFd) {
        // SAFETY: the caller's promise.
        unsafe { self.0.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        if request == DestroyQueue::REQUEST {
            return Err(io::Error::from_raw_os_error(libc::ETIME));
        }
        // SAFETY: the caller's promise.
        unsafe { self.0.ioctl(fd, request, argument) }
    }

    unsafe fn mmap(&self, mapping: Mapping) -> io::Result<*mut c_void> {
        // SAFETY: the caller's promise.
        unsafe { self.0.mmap(mapping) }
    }

    unsafe fn munmap(&self, address: *mut c_void, length: usize) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.0.munmap(address, length) }
    }
}

#[test]
fn a_queue_that_cannot_be_stopped_completes_no_later_signal() {
    let gpu = software_gpu("gfx1100", "");
    let connection = Connection::open(Arc::new(Unstoppable(gpu.clone()))).unwrap();
    let runtime = Runtime::with_config(connection, Config::from_env()).unwrap();
    let signals = runtime.session().signals().clone();
    let device = runtime.device(0).unwrap();
    let rig = Rig { module: device.load(CODE).unwrap(), device, gpu };
    let gate = signals.create(0, Notify::Never).unwrap();
    let (mut queue, mut word) = (rig.queue(), rig.word());
    let gated = rig.module.kernel::<(Out<u32>, u64)>("gated").unwrap();
    let mut last = rig.device.alloc_host::<u32>(1).unwrap();
    let (gate_address, ended) = (gate.get().value().as_ptr() as u64, last.address());
    // SAFETY: it writes one word, and the gate outlives the work.
    unsafe { queue.dispatch(&gated, single(), (&mut word, gate_address)) }.unwrap();
    queue.fill(&mut last, 1).unwrap();
    drop((queue, word, last, gated, rig, runtime));

    let later = [(); 32].map(|()| signals.create(5, Notify::Interrupt).unwrap());
    gate.get().store(1);
    // SAFETY: what the queue uses is kept for good.
    let ended = unsafe { AtomicU32::from_ptr(ended as *mut u32) };
    while ended.load(Ordering::Acquire) == 0 {
        std::thread::yield_now();
    }
    assert_eq!(later.map(|signal| signal.get().load()), [5; 32]);
}
