//! The public face of a machine.

use std::ffi::{OsString, c_void};
use std::os::fd::RawFd;
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io, mem};

use kfd_sys::{DeviceFile, Driver, Linux, Mapping, Notice};

use crate::device::Checks;
use crate::host::Errno;
use crate::kernel::{self, System};
use crate::machine::Machine;
use crate::machine::device_files::DeviceFiles;
use crate::report::{Counters, Finding, Objection, count};

/// An emulated machine: its GPUs, its kernel driver, and the driver's state for one process.
///
/// Clones share the machine, and separate machines share nothing. Dropping the last clone stops its
/// threads and frees its memory. In a forked child the machine refuses every call with `EBADF` (P3).
///
/// ```
/// use hsa_vgpu::SoftwareGpu;
/// use kfd_sys::{DeviceFile, Driver};
///
/// let gpu = SoftwareGpu::default();
/// gpu.fail_call(1, libc::EACCES);
/// let error = gpu.open(DeviceFile::Kfd).unwrap_err();
/// assert_eq!(error.raw_os_error(), Some(libc::EACCES));
/// assert_eq!(gpu.counters().driver_calls, 1);
/// assert_eq!(gpu.objections(), []);
/// ```
#[derive(Clone)]
pub struct SoftwareGpu(Arc<Owner>);

/// Ends the threads when the last clone goes. The `Arc` is what lets a forked child keep its copy.
struct Owner(Arc<System>);

impl Drop for Owner {
    fn drop(&mut self) {
        if self.0.is_inherited() {
            // Freeing would take the memory from under the parent.
            mem::forget(self.0.clone());
        } else {
            self.0.engines.stop();
        }
    }
}

impl SoftwareGpu {
    /// Switches a machine on. It prints each objection as a line on standard error.
    pub fn new(machine: Machine) -> Self {
        Self::with_objection_handler(machine, |objection| eprintln!("hsa-vgpu: {objection}"))
    }

    /// Switches on a machine that passes objections to `handler` and prints nothing.
    ///
    /// The handler runs on any thread, before the process learns of the reset. It may end the
    /// process, but must make no driver call.
    pub fn with_objection_handler(
        machine: Machine,
        handler: impl Fn(&Objection) + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(Owner(Arc::new(System::new(machine, Box::new(handler))))))
    }

    fn system(&self) -> &System {
        &self.0.0
    }

    /// The PCI functions and DRM nodes of its GPUs, as sysfs would show them.
    #[doc(hidden)]
    pub fn device_files(&self) -> DeviceFiles {
        DeviceFiles::new(self.system().gpus.iter().map(|gpu| &gpu.card))
    }

    /// The objections so far. Each one has stopped and reset a GPU.
    pub fn objections(&self) -> Vec<Objection> {
        self.system().hardware.objections.lock().clone()
    }

    /// The bugs that the option [`check`](Machine::check) has found in kernels so far, without repeats.
    pub fn findings(&self) -> Vec<Finding> {
        self.system().hardware.checks.as_ref().map(Checks::findings).unwrap_or_default()
    }

    /// Also passes each finding to `handler`, unless there is one already.
    #[doc(hidden)]
    pub fn on_finding(&self, handler: impl Fn(&Finding) + Send + Sync + 'static) {
        if let Some(checks) = &self.system().hardware.checks {
            _ = checks.on_finding.set(Box::new(handler));
        }
    }

    /// The counters now.
    pub fn counters(&self) -> Counters {
        self.system().counters.snapshot()
    }

    /// The log so far, if the machine [keeps](Machine::keep_log) it. Its wording may change.
    pub fn log(&self) -> Vec<String> {
        self.system().log.lines()
    }

    /// Fails the `nth` [driver call](Counters::driver_calls) from now, counting from 1.
    ///
    /// # Panics
    ///
    /// If `nth` is 0, which would fail no call.
    #[track_caller]
    pub fn fail_call(&self, nth: u64, errno: i32) {
        assert!(nth > 0, "driver calls count from 1");
        self.system().injector.fail_call(self.counters().driver_calls.saturating_add(nth), errno);
    }

    /// Resets a GPU as the kernel does after a hang (E9).
    ///
    /// # Panics
    ///
    /// If the machine has no GPU with this index.
    #[track_caller]
    pub fn reset(&self, gpu: usize) {
        let gpus = &self.system().hardware.gpus;
        assert!(gpu < gpus.len(), "cannot reset GPU {gpu}: the machine has {}", gpus.len());
        self.system().hardware.reset(&gpus[gpu]);
    }

    /// Does what the kernel does when a gfx8 GPU meets a command that it does not know (E10).
    #[doc(hidden)]
    pub fn report_bad_opcode(&self) {
        self.system().events.signal_bad_opcode();
    }

    /// The device behind a descriptor that this machine opened, or behind a duplicate of one.
    #[doc(hidden)]
    pub fn device_of(&self, fd: RawFd) -> Option<DeviceFile> {
        self.system().files.find(fd).ok().map(|file| file.device)
    }

    /// Reports a new mapping that was made without [`Driver::mmap`]. Whatever the GPUs had at those
    /// addresses must have been unmapped, though the machine may not have seen that.
    #[doc(hidden)]
    pub fn note_new_mapping(&self, address: usize, length: usize) {
        let system = self.system();
        if !system.is_inherited() {
            kernel::forget(system, address, length);
        }
    }

    fn call<T>(&self, call: impl FnOnce(&System) -> Result<T, Errno>) -> io::Result<T> {
        let result =
            if self.system().is_inherited() { Err(libc::EBADF) } else { call(self.system()) };
        result.map_err(io::Error::from_raw_os_error)
    }
}

/// One gfx1100, under the newest kernel driver.
impl Default for SoftwareGpu {
    fn default() -> Self {
        Self::new(Machine::default())
    }
}

impl fmt::Debug for SoftwareGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SoftwareGpu({})", self.system().machine)
    }
}

// SAFETY: mappings are real ones, which keep their pages alive. Unmapping a buffer, destroying a queue
// and reporting a fault or reset all wait until no wave or engine is using memory.
unsafe impl Driver for SoftwareGpu {
    fn read_topology(&self, path: &Path) -> io::Result<String> {
        count(&self.system().counters.topology_reads, 1);
        self.system().topology.read(path).map_err(io::Error::from_raw_os_error)
    }

    fn list_topology(&self, path: &Path) -> io::Result<Vec<OsString>> {
        self.system().topology.list(path).map_err(io::Error::from_raw_os_error)
    }

    fn read_parameter(&self, name: &str) -> io::Result<String> {
        match name {
            "cwsr_enable" => Ok(format!("{}\n", u8::from(!self.system().options().no_cwsr))),
            "pcie_p2p" => Ok("Y\n".to_owned()),
            _ => Err(io::Error::from_raw_os_error(libc::ENOENT)),
        }
    }

    fn reset_cause(&self, gpu_id: u32) -> Option<String> {
        let gpu = self.system().gpus.iter().position(|gpu| gpu.id == gpu_id)?;
        let objection = self.objections().into_iter().find(|objection| objection.gpu == gpu)?;
        Some(format!("the software GPU objected: {objection}"))
    }

    fn wants_notices(&self) -> bool {
        self.system().options().check
    }

    fn notify(&self, notice: Notice<'_>) {
        let hardware = &self.system().hardware;
        if let Some(checks) = hardware.checks.as_ref().filter(|_| !self.system().is_inherited()) {
            checks.take_notice(notice, &hardware.gpus);
        }
    }

    fn open(&self, device: DeviceFile) -> io::Result<RawFd> {
        self.call(|system| kernel::open(system, device))
    }

    unsafe fn close(&self, fd: RawFd) {
        // The driver's state belongs to the address space and outlives every descriptor (P2).
        // SAFETY: the caller owns the descriptor.
        unsafe { Linux.close(fd) }
    }

    unsafe fn ioctl(&self, fd: RawFd, request: u32, argument: *mut c_void) -> io::Result<()> {
        self.call(|system| kernel::ioctl(system, fd, request, argument as u64))
    }

    unsafe fn mmap(&self, mapping: Mapping) -> io::Result<*mut c_void> {
        if self.system().is_inherited() && self.device_of(mapping.fd).is_none() {
            // SAFETY: the caller owns what this replaces.
            return unsafe { Linux.mmap(mapping) };
        }
        // SAFETY: the caller owns what this replaces.
        self.call(|system| unsafe { kernel::mmap(system, mapping) })
    }

    unsafe fn munmap(&self, address: *mut c_void, length: usize) -> io::Result<()> {
        if self.system().is_inherited() {
            // SAFETY: the caller owns the range.
            return unsafe { Linux.munmap(address, length) };
        }
        // SAFETY: the caller owns the range.
        self.call(|system| unsafe { kernel::munmap(system, address, length) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropping_the_last_clone_ends_the_threads_and_frees_the_machine() {
        let gpu = SoftwareGpu::new(Machine::default());
        gpu.system().engines.start().unwrap();
        let (engines, clone) = (Arc::downgrade(&gpu.system().engines), gpu.clone());
        let first_gpu = Arc::downgrade(&gpu.system().gpus[0]);
        drop(gpu);
        assert_eq!(engines.strong_count(), 2);
        drop(clone);
        assert_eq!((engines.strong_count(), first_gpu.strong_count()), (0, 0));
    }

    #[test]
    fn a_descriptor_is_known_by_its_file_and_only_to_its_machine() {
        use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

        let [gpu, other] = [(); 2].map(|()| SoftwareGpu::new(Machine::default()));
        // SAFETY: the descriptor is new.
        let original = unsafe { OwnedFd::from_raw_fd(gpu.open(DeviceFile::Render(128)).unwrap()) };
        let duplicate = original.try_clone().unwrap();
        drop(original);
        assert_eq!(gpu.device_of(duplicate.as_raw_fd()), Some(DeviceFile::Render(128)));
        assert_eq!(other.device_of(duplicate.as_raw_fd()), None);
    }
}
