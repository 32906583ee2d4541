//! A client that finds the library's functions by name, in a process of its own.
//!
//! Every argument of the HSA interface is an integer or a pointer, so one signature calls them all.

use std::ffi::{CStr, CString, c_void};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, thread};

use kfd_sys::aql::{Dispatch, fence_scope, header_shift, packet_type};

pub const INVALID_ARGUMENT: u32 = 0x1001;
pub const INVALID_ALLOCATION: u32 = 0x1003;
pub const INVALID_SIGNAL: u32 = 0x1006;
pub const OUT_OF_RESOURCES: u32 = 0x1008;
pub const NOT_INITIALIZED: u32 = 0x100B;

pub const SAXPY: &[u8] = include_bytes!("../../../examples/kernels/saxpy.bundle");
pub const API_KERNELS: &[u8] = include_bytes!("../../../tests/kernels/api.bundle");

/// Calls a function, and gives the whole register that it returns in.
macro_rules! value {
    ($name:ident($($argument:expr),*)) => {
        $crate::client::call(stringify!($name), &[$($argument as u64),*])
    };
}

macro_rules! status {
    ($($call:tt)*) => { value!($($call)*) as u32 };
}

macro_rules! ok {
    ($($call:tt)*) => { assert_eq!(status!($($call)*), 0, "{}", stringify!($($call)*)) };
}

/// Calls a function whose last argument receives its result.
macro_rules! get {
    ($name:ident($($argument:expr),*)) => {{
        let mut result = 0_u64;
        ok!($name($($argument,)* &raw mut result));
        result
    }};
}

pub fn library_path() -> PathBuf {
    env::current_exe().unwrap().with_file_name("libhsa_runtime64.so")
}

pub fn open() -> *mut c_void {
    let path = CString::new(library_path().into_os_string().into_encoded_bytes()).unwrap();
    // SAFETY: the library has no constructors.
    let library = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_NOW) };
    assert!(!library.is_null());
    library
}

pub fn symbol(name: &str) -> *mut c_void {
    let (library, c_name) = (open(), CString::new(name).unwrap());
    // SAFETY: the handle is open. Closing it again is part of what is tested.
    let address = unsafe {
        let address = libc::dlvsym(library, c_name.as_ptr(), c"ROCR_1".as_ptr());
        libc::dlclose(library);
        address
    };
    assert!(!address.is_null(), "{name}");
    address
}

pub fn call(name: &str, arguments: &[u64]) -> u64 {
    call_at(symbol(name), arguments)
}

pub fn call_at(function: *mut c_void, arguments: &[u64]) -> u64 {
    type Any = extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;
    // SAFETY: the caller cleans up the arguments, so a function may take fewer.
    let function = unsafe { std::mem::transmute::<*mut c_void, Any>(function) };
    let [a, b, c, d, e, f, g, h, i, j] =
        std::array::from_fn(|place| arguments.get(place).copied().unwrap_or(0));
    function(a, b, c, d, e, f, g, h, i, j)
}

pub fn listed_symbols() -> impl Iterator<Item = &'static str> {
    let lines = include_str!("../../symbols.txt").lines().filter(|line| !line.starts_with('#'));
    lines.filter_map(|line| line.split(' ').next())
}

const MARK: &str = "HSA_TEST_CHILD";

/// Whether this is the process that [`attempt`] has started.
pub fn is_isolated() -> bool {
    env::var_os(MARK).is_some()
}

/// Runs the calling test again in a new process, and `body` there. The first process gets the output.
pub fn attempt(variables: &[(&str, &str)], body: impl FnOnce()) -> Output {
    if is_isolated() {
        let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: neither call touches memory of ours. The alarm turns a hang into a failure.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &no_core);
            libc::alarm(120);
        }
        body();
        std::process::exit(0);
    }
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap(), "--nocapture"]).env_clear();
    // By name, since the checkout's path may hold a space.
    command.env("LD_LIBRARY_PATH", library_path().parent().unwrap());
    command.env("LD_PRELOAD", "libhsa_vgpu_shim.so").env(MARK, "1");
    let output = command.envs(variables.iter().copied()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("running 1 test"), "{output:?}");
    output
}

/// As [`attempt`], where `body` must succeed. Gives what the library printed.
pub fn isolated(variables: &[(&str, &str)], body: impl FnOnce()) -> String {
    let output = attempt(variables, body);
    let printed = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{variables:?}: {}\n{printed}", output.status);
    printed
}

pub fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        assert!(Instant::now() < deadline);
        thread::sleep(Duration::from_millis(1));
    }
}

pub extern "C" fn collect(handle: u64, list: &mut Vec<u64>) -> u32 {
    list.push(handle);
    0
}

/// The CPU, then the GPUs.
pub fn start() -> Vec<u64> {
    ok!(hsa_init());
    let mut agents = Vec::<u64>::new();
    ok!(hsa_iterate_agents(collect as *const (), &raw mut agents));
    agents
}

pub fn name(agent: u64) -> String {
    let mut name = [0_u8; 64];
    ok!(hsa_agent_get_info(agent, 0, name.as_mut_ptr()));
    CStr::from_bytes_until_nul(&name).unwrap().to_str().unwrap().to_owned()
}

/// Fine-grained on the CPU, and coarse-grained on a GPU.
pub fn first_pool(agent: u64) -> u64 {
    let mut pools = Vec::<u64>::new();
    ok!(hsa_amd_agent_iterate_memory_pools(agent, collect as *const (), &raw mut pools));
    pools[0]
}

pub fn allocate(agent: u64, bytes: usize) -> u64 {
    get!(hsa_amd_memory_pool_allocate(first_pool(agent), bytes, 0))
}

pub fn signal(value: i64) -> u64 {
    get!(hsa_signal_create(value, 0, 0))
}

pub fn wait_for_zero(signal: u64) {
    assert_eq!(value!(hsa_signal_wait_scacquire(signal, 0, 0, u64::MAX, 0)), 0);
}

pub fn queue(gpu: u64, callback: *const (), data: u64) -> u64 {
    get!(hsa_queue_create(gpu, 64, 0, callback, data, u32::MAX, u32::MAX))
}

/// A frozen executable with the saxpy kernel, and the kernel's symbol.
pub fn load(gpu: u64) -> (u64, u64) {
    load_kernel(gpu, SAXPY, c"saxpy.kd")
}

pub fn load_kernel(gpu: u64, code: &'static [u8], name: &CStr) -> (u64, u64) {
    let reader = get!(hsa_code_object_reader_create_from_memory(code.as_ptr(), code.len()));
    let executable = get!(hsa_executable_create_alt(1, 0, 0));
    ok!(hsa_executable_load_agent_code_object(executable, gpu, reader, 0, 0));
    ok!(hsa_code_object_reader_destroy(reader));
    ok!(hsa_executable_freeze(executable, 0));
    let name = name.as_ptr();
    (executable, get!(hsa_executable_get_symbol_by_name(executable, name, &raw const gpu)))
}

/// Starts `y += 2 * x` on 64 floats. Gives the completion signal.
pub fn saxpy(cpu: u64, queue: u64, kernel: u64, [x, y]: [u64; 2], dimensions: u16) -> u64 {
    saxpy_releasing(fence_scope::SYSTEM, cpu, queue, kernel, [x, y], dimensions)
}

pub fn saxpy_releasing(
    scope: u16,
    cpu: u64,
    queue: u64,
    kernel: u64,
    [x, y]: [u64; 2],
    dimensions: u16,
) -> u64 {
    let (arguments, done) = (allocate(cpu, 4096), signal(1));
    let values = [2_f32.to_bits().into(), x, y];
    ok!(hsa_memory_copy(arguments, values.as_ptr(), size_of_val(&values)));
    let words: [u32; 16] = zerocopy::transmute!(Dispatch {
        header: packet_type::KERNEL_DISPATCH
            | fence_scope::SYSTEM << header_shift::SCACQUIRE_FENCE_SCOPE
            | scope << header_shift::SCRELEASE_FENCE_SCOPE,
        setup: dimensions,
        workgroup_size: [64, 1, 1],
        grid_size: [64, 1, 1],
        kernel_object: get!(hsa_executable_symbol_get_info(kernel, 22)),
        kernarg_address: arguments,
        completion_signal: done,
        ..Dispatch::default()
    });
    submit(queue, words);
    done
}

pub fn submit(queue: u64, words: [u32; 16]) {
    let (index, doorbell) = write_packet(queue, words);
    value!(hsa_signal_store_screlease(doorbell, index));
}

/// Gives the packet's index, and the doorbell that has yet to be rung.
pub fn write_packet(queue: u64, words: [u32; 16]) -> (u64, u64) {
    let index = value!(hsa_queue_add_write_index_relaxed(queue, 1));
    // SAFETY: an `hsa_queue_t` starts with these, and the tests never fill a ring.
    let (slot, doorbell) = unsafe {
        let [_, ring, doorbell] = *(queue as *const [u64; 3]);
        (&*(ring as *const [AtomicU32; 16]).add(index as usize % 64), doorbell)
    };
    slot.iter().zip(words).rev().for_each(|(word, value)| word.store(value, Ordering::Release));
    (index, doorbell)
}

/// Runs the kernel on a new queue, and checks its result.
pub fn compute(cpu: u64, gpu: u64) {
    let (x, y) = (allocate(gpu, 256), allocate(gpu, 256));
    ok!(hsa_amd_memory_fill(x, 3_f32.to_bits(), 64));
    ok!(hsa_amd_memory_fill(y, 1_f32.to_bits(), 64));
    let queue = queue(gpu, std::ptr::null(), 0);
    wait_for_zero(saxpy(cpu, queue, load(gpu).1, [x, y], 1));
    let mut result = [0_f32; 64];
    ok!(hsa_memory_copy(result.as_mut_ptr(), y, 256));
    assert_eq!(result, [7.0; 64]);
    ok!(hsa_queue_destroy(queue));
}
