//! A machine with the test kernels loaded.
//!
//! With `HSA_TEST_REAL_DRIVER` set, every rig is the first GPU of the kernel's own driver, whatever
//! machine the test asks for. tests/vm lists the tests that hold there.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};

use hsa::{Buffer, Device, DeviceBuffer, Fence, HostBuffer, Launch, Module, Out, Queue, Runtime};
use hsa_vgpu::{Machine, SoftwareGpu};

pub const TARGETS: [&str; 3] = ["gfx906", "gfx1030", "gfx1100"];
pub const CODE: &[u8] = include_bytes!("../kernels/api.bundle");

pub fn software_gpu(gpus: &str, options: &str) -> SoftwareGpu {
    SoftwareGpu::new(gpus.parse::<Machine>().unwrap().with_options(options).unwrap())
}

pub fn single() -> Launch {
    Launch::new(1, 1)
}

/// What the `mix` kernel makes of these values.
pub fn mixed(values: impl IntoIterator<Item = u32>) -> u32 {
    values.into_iter().fold(0, |state: u32, value| state.wrapping_mul(31).wrapping_add(value))
}

fn is_driver_real() -> bool {
    std::env::var_os("HSA_TEST_REAL_DRIVER").is_some()
}

/// The software GPU, unless the driver is real.
pub struct Emulated(pub Option<SoftwareGpu>);

impl Deref for Emulated {
    type Target = SoftwareGpu;

    fn deref(&self) -> &SoftwareGpu {
        self.0.as_ref().expect("this test needs the software GPU")
    }
}

pub struct Rig {
    pub gpu: Emulated,
    pub device: Device,
    pub module: Module,
}

impl Rig {
    pub fn new(gpus: &str, options: &str) -> Self {
        let gpu = (!is_driver_real()).then(|| software_gpu(gpus, options));
        let runtime = gpu.clone().map_or_else(Runtime::new, Runtime::with_driver);
        let device = runtime.unwrap().device(0).unwrap();
        Self { module: device.load(CODE).unwrap(), device, gpu: Emulated(gpu) }
    }

    /// Each target, with the oldest driver and with the newest.
    pub fn each() -> impl Iterator<Item = Self> {
        TARGETS
            .into_iter()
            .flat_map(|target| ["kfd=1.11", ""].map(|options| (target, options)))
            .take(if is_driver_real() { 1 } else { usize::MAX })
            .map(|(target, options)| Self::new(target, options))
    }

    pub fn queue(&self) -> Queue {
        self.device.queue().unwrap()
    }

    pub fn word(&self) -> DeviceBuffer<u32> {
        self.device.alloc(1).unwrap()
    }

    pub fn mix(
        &self,
        queue: &mut Queue,
        state: &mut impl Buffer<u32>,
        value: u32,
    ) -> hsa::Result<Fence> {
        let kernel = self.module.kernel::<(Out<u32>, u32)>("mix").unwrap();
        // SAFETY: it changes one word.
        unsafe { queue.dispatch(&kernel, single(), (state, value)) }
    }

    /// Starts a kernel that runs until its gate is opened, and then stores 1.
    pub fn gated(&self, queue: &mut Queue, out: &mut impl Buffer<u32>) -> (Gate, Fence) {
        let gate = Gate::new(&self.device);
        let kernel = self.module.kernel::<(Out<u32>, u64)>("gated").unwrap();
        // SAFETY: it writes one word, and each test keeps the gate while the kernel runs.
        let fence = unsafe { queue.dispatch(&kernel, single(), (out, gate.address())) };
        (gate, fence.unwrap())
    }
}

impl Default for Rig {
    fn default() -> Self {
        Self::new("gfx1100", "")
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        if let Some(gpu) = self.gpu.0.as_ref().filter(|_| !std::thread::panicking()) {
            assert_eq!(gpu.objections(), []);
        }
    }
}

pub struct Gate(HostBuffer<u32>);

impl Gate {
    pub fn new(device: &Device) -> Self {
        Self(device.alloc_host(1).unwrap())
    }

    pub fn address(&self) -> u64 {
        self.0.address()
    }

    pub fn open(&self) {
        self.set(1);
    }

    pub fn trap(&self) {
        self.set(2);
    }

    fn set(&self, verdict: u32) {
        // SAFETY: a host buffer has the same address for the CPU, and no reference covers it.
        unsafe { AtomicU32::from_ptr(self.0.address() as *mut u32) }
            .store(verdict, Ordering::Release);
    }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(result: hsa::Result<T>, kind: hsa::ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

#[track_caller]
pub fn assert_pending(fence: &Fence) {
    assert!(!fence.wait_timeout(std::time::Duration::from_millis(10)).unwrap());
}
