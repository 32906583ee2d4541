//! A process's hold on a machine: its descriptors, its calls, and what went wrong.

use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicUsize;
use std::{io, thread};

use hsa_vgpu::{Machine, SoftwareGpu};
use kfd_sys::kfd::{RuntimeMode, event_type};
use kfd_sys::{DeviceFile, Driver, Ioctl};

use super::*;

pub type Errno = i32;

pub fn errno<T>(result: io::Result<T>) -> Result<T, Errno> {
    result.map_err(|error| error.raw_os_error().unwrap())
}

pub struct Gpu {
    pub id: u32,
    pub render: RawFd,
    pub is_legacy: bool,
}

/// Dropping it fails the test if the machine made an objection that the test did not look at.
pub struct Process {
    pub driver: SoftwareGpu,
    pub kfd: RawFd,
    /// Anything that names no GPU uses the first.
    pub gpus: Vec<Gpu>,
    pub event_page: Option<Buffer>,
    pub memory_event: Option<u32>,
    objections_seen: AtomicUsize,
}

impl Process {
    pub fn machine(gpus: &str, options: &str) -> Machine {
        // A failed test shows its output, and so the machine that it had reached.
        println!("{gpus} {options}");
        gpus.parse::<Machine>().unwrap().with_options(options).unwrap()
    }

    /// Opens the devices and does nothing else.
    pub fn open(driver: SoftwareGpu) -> Self {
        let mut process = Self {
            kfd: driver.open(DeviceFile::Kfd).unwrap(),
            driver,
            gpus: Vec::new(),
            event_page: None,
            memory_event: None,
            objections_seen: AtomicUsize::new(0),
        };
        for node in 1..process.driver.list_topology("nodes".as_ref()).unwrap().len() {
            let id = process.driver.read_topology(format!("nodes/{node}/gpu_id").as_ref());
            let render = process.open_render(node - 1);
            let capability = process.value(&format!("nodes/{node}"), "capability").unwrap();
            let is_legacy = capability >> 12 & 3 == 1;
            process.gpus.push(Gpu { id: id.unwrap().trim().parse().unwrap(), render, is_legacy });
        }
        process
    }

    pub fn opened(gpus: &str, options: &str) -> Self {
        Self::open(SoftwareGpu::new(Self::machine(gpus, options)))
    }

    /// A process that can allocate, and has no events.
    pub fn acquired(gpus: &str, options: &str) -> Self {
        Self::opened(gpus, options).with_address_spaces()
    }

    /// A process that is ready for queues.
    pub fn start(gpus: &str, options: &str) -> Self {
        Self::acquired(gpus, options).with_events()
    }

    pub fn with_address_spaces(self) -> Self {
        for (index, gpu) in self.gpus.iter().enumerate() {
            self.acquire(index, gpu.render).unwrap();
            let coherent = if gpu.is_legacy { COHERENT_ADDRESSES } else { 0..0 };
            self.set_coherent_addresses(index, coherent).unwrap();
        }
        self
    }

    pub fn set_coherent_addresses(&self, gpu: usize, range: Range<u64>) -> Result<(), Errno> {
        self.call(kfd::SetMemoryPolicy {
            alternate_aperture_base: range.start,
            alternate_aperture_size: range.end - range.start,
            gpu_id: self.gpus[gpu].id,
            default_policy: kfd::cache_policy::NONCOHERENT,
            alternate_policy: kfd::cache_policy::COHERENT,
            misc_process_flag: 0,
        })
        .map(drop)
    }

    pub fn with_events(mut self) -> Self {
        let page = self.buffer(SYSTEM, 8 * PAGE);
        self.adopt_event_page(page).unwrap();
        self.event_page = Some(page);
        self.memory_event = Some(self.create_event(event_type::MEMORY, false).unwrap());
        self
    }

    pub fn open_render(&self, gpu: usize) -> RawFd {
        let minor = self.value(&format!("nodes/{}", gpu + 1), "drm_render_minor").unwrap();
        self.driver.open(DeviceFile::Render(minor as u32)).unwrap()
    }

    pub fn close(&self, fd: RawFd) {
        // SAFETY: tests close only what they opened, and once.
        unsafe { self.driver.close(fd) }
    }

    pub fn acquire(&self, gpu: usize, render: RawFd) -> Result<(), Errno> {
        self.call(kfd::AcquireVm { drm_fd: render as u32, gpu_id: self.gpus[gpu].id }).map(drop)
    }

    pub fn enable_runtime(&self, enable: bool) -> Result<(), Errno> {
        let mode_mask = if enable { RuntimeMode::ENABLE_MASK } else { RuntimeMode::empty() };
        self.call(kfd::RuntimeEnable { mode_mask, ..Default::default() }).map(drop)
    }

    /// Makes an ioctl with any request word whose size is at most that of `argument`.
    pub fn request<T>(&self, fd: RawFd, request: u32, argument: &mut T) -> Result<(), Errno> {
        assert!((request >> 16 & 0x3fff) as usize <= size_of::<T>());
        // SAFETY: the argument is large enough, and tests put only their own memory's addresses in it.
        errno(unsafe { self.driver.ioctl(fd, request, (&raw mut *argument).cast()) })
    }

    pub fn call_in_place<T: Ioctl>(&self, argument: &mut T) -> Result<(), Errno> {
        self.request(self.kfd, T::REQUEST, argument)
    }

    pub fn call<T: Ioctl>(&self, mut argument: T) -> Result<T, Errno> {
        self.call_in_place(&mut argument).map(|()| argument)
    }

    /// A value from the `properties` file of a folder of the topology.
    pub fn value(&self, folder: &str, key: &str) -> Option<u64> {
        let text = self.driver.read_topology(format!("{folder}/properties").as_ref()).unwrap();
        text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
    }

    pub fn property(&self, key: &str) -> u32 {
        self.value("nodes/1", key).unwrap() as u32
    }

    pub fn xccs(&self) -> u32 {
        self.value("nodes/1", "num_xcc").unwrap_or(1) as u32
    }

    /// The major version, such as 11.
    pub fn generation(&self) -> u32 {
        self.property("gfx_target_version") / 10_000
    }

    pub fn compute_units(&self) -> u32 {
        self.property("simd_count") / self.property("simd_per_cu")
    }

    pub fn shader_engines(&self) -> u32 {
        self.property("array_count") / self.property("simd_arrays_per_engine")
    }

    pub fn apertures(&self) -> kfd::Apertures {
        let mut first = kfd::Apertures::default();
        let apertures_ptr = &raw mut first as u64;
        self.call(kfd::GetProcessApertures { apertures_ptr, num_of_nodes: 1, pad: 0 }).unwrap();
        first
    }

    /// An objection that has not been returned before, or else a memory fault.
    pub fn trouble(&self) -> Option<Outcome> {
        if let Some(objection) = self.driver.objections().get(self.objections_seen.load(SeqCst)) {
            self.objections_seen.fetch_add(1, SeqCst);
            return Some(Objected(objection.rule.unwrap_or_default()));
        }
        let fault = *self.poll_event(self.memory_event?)?.memory_exception();
        Some(match (fault.not_present, fault.read_only, fault.no_execute) {
            (1, 0, 0) => NotPresent(fault.va),
            (0, 1, 0) => ReadOnly(fault.va),
            (0, 0, 1) => NoExecute(fault.va),
            _ => panic!("{fault:?} has no single cause"),
        })
    }

    /// What came of a call.
    pub fn judge<T>(&self, result: Result<T, Errno>) -> Outcome {
        self.trouble().unwrap_or(result.map_or_else(Refused, |_| Done))
    }

    /// Waits until work has had its effect or has gone wrong.
    #[track_caller]
    pub fn outcome(&self, mut is_done: impl FnMut() -> bool) -> Outcome {
        wait_for(|| self.trouble().or_else(|| is_done().then_some(Done)))
    }

    #[track_caller]
    pub fn wait_for_trouble(&self) -> Outcome {
        self.outcome(|| false)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.close(self.kfd);
        self.gpus.iter().for_each(|gpu| self.close(gpu.render));
        if !thread::panicking() {
            assert_eq!(self.driver.objections()[self.objections_seen.load(SeqCst)..], []);
        }
    }
}
