//! The process's one software GPU: its start, its successor after a fork, and its last words.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::RawFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{env, iter, process, ptr};

use hsa_vgpu::{DeviceFiles, Machine, SoftwareGpu};
use kfd_sys::DeviceFile;

/// The exit status when the software GPU objects to something that the program did.
const EXIT_OBJECTION: i32 = 86;
/// The exit status when the emulation itself cannot go on. `hsa run` uses it likewise.
pub const EXIT_BROKEN: i32 = 125;
/// Names a file to which each process appends its counters when it exits.
const COUNTERS_VARIABLE: &str = "HSA_VGPU_COUNTERS";

/// A software GPU and the process that it belongs to. Never freed: calls come until the very end.
struct Instance {
    /// Compared on use, since `vfork` and raw `clone` run no fork handlers.
    process: u32,
    gpu: OnceLock<SoftwareGpu>,
    device_files: OnceLock<DeviceFiles>,
    /// The instance of the process that this one was forked from. Its threads did not come along.
    inherited: Option<&'static Instance>,
}

static NEWEST: AtomicPtr<Instance> = AtomicPtr::new(ptr::null_mut());

fn newest() -> Option<&'static Instance> {
    // SAFETY: only leaked instances are stored, and the acquire pairs with that store.
    unsafe { NEWEST.load(Ordering::Acquire).as_ref() }
}

fn own() -> Option<&'static Instance> {
    newest().filter(|instance| instance.process == process::id())
}

/// Whether this process, or one that it was forked from, has used a path of the driver.
pub fn exists() -> bool {
    newest().is_some()
}

/// This process's software GPU, if it has started.
pub fn running() -> Option<&'static SoftwareGpu> {
    own()?.gpu.get()
}

/// This process's software GPU, started if need be.
pub fn start() -> &'static SoftwareGpu {
    claim().gpu.get_or_init(build)
}

/// Its PCI functions and DRM nodes, described once: libdrm asks again for every pair of GPUs.
pub fn device_files() -> &'static DeviceFiles {
    claim().device_files.get_or_init(|| start().device_files())
}

fn claim() -> &'static Instance {
    loop {
        let inherited = newest();
        if let Some(instance) = inherited.filter(|instance| instance.process == process::id()) {
            return instance;
        }
        let fresh = Box::new(Instance {
            process: process::id(),
            gpu: OnceLock::new(),
            device_files: OnceLock::new(),
            inherited,
        });
        let expected = inherited.map_or(ptr::null(), ptr::from_ref).cast_mut();
        // A thread that loses this race leaks an empty instance and takes the winner's.
        let _ = NEWEST.compare_exchange(
            expected,
            Box::into_raw(fresh),
            Ordering::Release,
            Ordering::Relaxed,
        );
    }
}

/// The device that `fd` is, and its software GPU, which is a parent's for an inherited descriptor.
pub fn device_of(fd: RawFd) -> Option<(&'static SoftwareGpu, DeviceFile)> {
    iter::successors(newest(), |instance| instance.inherited)
        .filter_map(|instance| instance.gpu.get())
        .find_map(|gpu| Some((gpu, gpu.device_of(fd)?)))
}

fn build() -> SoftwareGpu {
    let machine = Machine::from_env().unwrap_or_else(|error| end_process(EXIT_BROKEN, error));
    let gpu = SoftwareGpu::with_objection_handler(machine, |objection| {
        append_counters();
        end_process(EXIT_OBJECTION, format_args!("the software GPU objects: {objection}"))
    });
    crate::findings::record(&gpu);
    gpu
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn ftrylockfile(stream: *mut libc::FILE) -> libc::c_int;
}

/// Ends the process at once. Exit handlers would wait for a GPU that has stopped.
pub fn end_process(status: i32, reason: impl Display) -> ! {
    // SAFETY: libc's own stream. What the program printed last is the best hint to where it was,
    // but not worth waiting for.
    unsafe {
        if ftrylockfile(stdout) == 0 {
            libc::fflush(stdout);
        }
    }
    let _ = io::stderr().write_all(format!("hsa: {reason}\n").as_bytes());
    // SAFETY: `_exit` has no requirements.
    unsafe { libc::_exit(status) }
}

/// The present value of this process's counter of that name, or 0 if it has none.
///
/// # Safety
///
/// `name` is a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn hsa_vgpu_counter(name: *const libc::c_char) -> u64 {
    // SAFETY: the caller promises a C string.
    let name = unsafe { std::ffi::CStr::from_ptr(name) }.to_string_lossy();
    let lines = running().map(|gpu| gpu.counters().to_string()).unwrap_or_default();
    let value = |line: &str| line.strip_prefix(&*name)?.strip_prefix(' ')?.parse().ok();
    lines.lines().find_map(value).unwrap_or(0)
}

#[used]
#[unsafe(link_section = ".fini_array")]
static AT_EXIT: extern "C" fn() = append_counters;

extern "C" fn append_counters() {
    running().inspect(|gpu| crate::findings::record_dispatches(gpu));
    let (Some(gpu), Some(path)) = (running(), env::var_os(COUNTERS_VARIABLE)) else { return };
    // One write, so that the lines of several processes do not mix.
    let lines = gpu.counters().to_string();
    let file = File::options().append(true).create(true).open(&path);
    if let Err(error) = file.and_then(|mut file| file.write_all(lines.as_bytes())) {
        let _ = writeln!(io::stderr(), "hsa: cannot write {path:?} ({COUNTERS_VARIABLE}): {error}");
    }
}
