//! What the clients after ROCm 7.2 need, where `tests/conformance` cannot see it.

use std::ffi::CString;
use std::fs;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use kfd_sys::kfd;

use crate::client::*;
use crate::tools::{AMD_EXT, StandIn};

const RING_IN_VRAM: u64 = 1;
const STRUCT_IN_VRAM: u64 = 2;
const HIGH_PRIORITY: u64 = 2;

/// A compute queue of 64 packets, from an `hsa_amd_queue_create_desc_t`.
fn queue_from_descriptor(gpu: u64, flags: u64) -> u64 {
    let mut descriptor = [0_u64; 12];
    descriptor[..2].copy_from_slice(&[1 | flags << 16, 4096 | HIGH_PRIORITY << 32]);
    ok!(hsa_amd_queue_create(gpu, descriptor.as_mut_ptr(), 1));
    descriptor[4]
}

fn logged_call<'a>(log: &'a str, name: &str, address: &str) -> &'a str {
    let start = format!("ioctl {name} ");
    log.lines().rfind(|it| it.starts_with(&start) && it.contains(address)).unwrap()
}

fn assert_is_uncached_vram(log: &str, address: &str) {
    use kfd::AllocFlags as Flags;
    let flags = logged_call(log, "ALLOC_MEMORY_OF_GPU", address).split("flags: ").nth(1).unwrap();
    let flags = u32::from_str_radix(flags.split(' ').next().unwrap(), 16).unwrap();
    let wanted = Flags::VRAM | Flags::PUBLIC | Flags::EXECUTABLE | Flags::UNCACHED;
    assert_eq!(flags & wanted.bits(), wanted.bits());
}

#[test]
fn every_name_that_they_import_resolves() {
    let lines = include_str!("newest_imports.txt").lines().filter(|line| !line.starts_with('#'));
    let names: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let is_missing = |name: &&&str| {
        let name = CString::new(**name).unwrap();
        // SAFETY: the library is open.
        unsafe { libc::dlsym(open(), name.as_ptr()) }.is_null()
    };
    assert!(names.contains(&"hsa_amd_queue_create"));
    assert_eq!(names.iter().filter(is_missing).collect::<Vec<_>>(), [&""; 0]);
}

/// A profiler finds each slot by its offset, which no installed header gives for these.
#[test]
fn each_newer_function_goes_through_its_slot() {
    const FIRST: usize = 76;
    const NAMES: &str = "counted_queue_acquire counted_queue_release memory_async_batch_copy \
        agent_preload svm_discard_batch_async signal_get_event_id external_semaphore_handle_open \
        external_semaphore_handle_close vmem_export_fabric_handle vmem_import_fabric_handle \
        queue_create queue_signal_external_semaphore queue_wait_external_semaphore image_create_v2 \
        interop_map_buffer_with_size svm_discard_and_prefetch_batch_async agent_set_attribute \
        vmem_get_vmem_info enable_high_precision_timestamps signal_batch_create signal_batch_destroy";
    extern "C" fn wrapper() -> u32 {
        77
    }
    let tool = StandIn::new("tool", &[]);
    isolated(&[("HSA_TOOLS_LIB", &tool.listed())], || {
        start();
        for (place, name) in (FIRST..).zip(NAMES.split(' ')) {
            let slot = tool.slot(AMD_EXT, place);
            let own = slot.swap(wrapper as *const () as u64, Relaxed);
            assert_eq!(call(&format!("hsa_amd_{name}"), &[]) as u32, 77, "{name}");
            slot.store(own, Relaxed);
        }
        // SAFETY: the part's version comes just before its first slot.
        let version = unsafe { tool.slot(AMD_EXT, 0).as_ptr().sub(2).cast::<[u32; 3]>().read() };
        assert_eq!(version, [2, 16 + 8 * (FIRST + NAMES.split(' ').count()) as u32, 0x17]);
    });
}

#[test]
fn a_samplers_struct_is_read_as_the_loaded_client_lays_it_out() {
    let link = ["-Wl,--no-as-needed", library_path().to_str().unwrap()].map(str::to_owned);
    let client =
        |name: &str| StandIn::new(name, &[&format!("-DIMPORTS={name}"), &link[0], &link[1]]);
    let (older, newer) = (client("hsa_ext_image_create"), client("hsa_ext_image_create_v2"));
    isolated(&[("HSA_VGPU", "gfx1100")], || {
        let gpu = start()[1];
        // The addressing along each axis, and the filter between levels, in the GPU's codes.
        let modes = || {
            let sampler = get!(hsa_ext_sampler_create_v2(gpu, [1_u32, 0, 1, 2, 4, 3].as_ptr()));
            // SAFETY: the handle is the address of a descriptor.
            let words = unsafe { (sampler as *const [u32; 4]).read() };
            ([0, 3, 6].map(|low| words[0] >> low & 7), words[2] >> 26 & 3)
        };
        older.variable(c"imported");
        assert_eq!(modes(), ([2, 6, 1], 0));
        newer.variable(c"imported");
        assert_eq!(modes(), ([6, 1, 0], 2));
    });
}

#[test]
fn the_driver_gets_the_priority_and_a_ring_in_uncached_vram() {
    let log = isolated(&[("HSA_VGPU", "gfx942"), ("HSA_VGPU_LOG", "/dev/stderr")], || {
        let queue = queue_from_descriptor(start()[1], RING_IN_VRAM);
        // SAFETY: an `hsa_queue_t` has its ring's address in its second word.
        eprintln!("ring {:x}", unsafe { (queue as *const u64).add(1).read() });
    });
    let ring = log.lines().find_map(|line| line.strip_prefix("ring ")).unwrap();
    assert_is_uncached_vram(&log, ring);
    let creation = logged_call(&log, "CREATE_QUEUE", ring);
    assert!(creation.contains("queue_priority: b"), "{creation}");
}

#[test]
fn a_timed_batch_stamps_its_start_once_and_its_end_after_each_entry() {
    let log = isolated(&[("HSA_VGPU", "gfx1100"), ("HSA_VGPU_LOG", "/dev/stderr")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (from, to, done) = ([allocate(cpu, 64); 3], [allocate(gpu, 64); 3], signal(1));
        let (agents, sizes, mut job) = ([gpu; 3], [64_u64; 3], [0_u64; 16]);
        let [from, agents, to, sizes] = [&from, &agents, &to, &sizes].map(|it| it.as_ptr() as u64);
        job[..7].copy_from_slice(&[1 | 3 << 32, done, from, cpu, agents, to, sizes]);
        ok!(hsa_amd_profiling_async_copy_enable(true));
        ok!(hsa_amd_memory_async_batch_copy(job.as_ptr(), 1, 0, 0));
        wait_for_zero(done);
    });
    let packets = log.lines().filter_map(|line| line.strip_prefix("sdma ")?.split(' ').nth(2));
    let packets: Vec<_> = packets.filter(|it| ["Timestamp", "Copy"].contains(it)).collect();
    assert_eq!(packets.join(" "), "Timestamp Copy Timestamp Copy Timestamp Copy Timestamp");
}

/// An MI250X, whose CPU is linked to it by xGMI.
#[test]
fn a_coherent_link_lets_the_whole_queue_lie_in_vram() {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/coherent-link");
    let properties = "simd_count 440\nsimd_per_cu 4\nmax_waves_per_simd 8\narray_count 8\n\
        simd_arrays_per_engine 1\nmax_slots_scratch_cu 32\nlds_size_in_kb 64\n\
        gfx_target_version 90010\n";
    fs::create_dir_all(format!("{folder}/nodes/1/io_links/0")).unwrap();
    for (file, text) in [
        ("properties", properties),
        ("io_links/0/properties", "type 11\nnode_from 1\nnode_to 0\nflags 1\n"),
    ] {
        fs::write(format!("{folder}/nodes/1/{file}"), text).unwrap();
    }
    let log = isolated(&[("HSA_VGPU", folder), ("HSA_VGPU_LOG", "/dev/stderr")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let queue = queue_from_descriptor(gpu, RING_IN_VRAM | STRUCT_IN_VRAM);
        let ([x, y], kernel, mut sum) = ([(); 2].map(|()| allocate(gpu, 256)), load(gpu).1, 0_f32);
        ok!(hsa_amd_memory_fill(x, 3_f32.to_bits(), 64));
        ok!(hsa_amd_memory_fill(y, 0, 64));
        (0..70).for_each(|_| wait_for_zero(saxpy(cpu, queue, kernel, [x, y], 1)));
        ok!(hsa_memory_copy(&raw mut sum, y, 4));
        assert_eq!(sum, 420.0);
        eprintln!("queue {queue:x}");
    });
    let queue = log.lines().find_map(|line| line.strip_prefix("queue ")).unwrap();
    assert_is_uncached_vram(&log, queue);
}

/// The software GPU blames no wave for a page fault, so this sets the error word as a driver would.
#[test]
fn the_queue_that_the_driver_blames_describes_the_fault() {
    const LOG: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/blamed.log");
    static HAS_FAULTED: AtomicBool = AtomicBool::new(false);
    extern "C" fn take() -> u32 {
        HAS_FAULTED.store(true, Relaxed);
        0
    }
    if !is_isolated() {
        fs::write(LOG, "").unwrap();
    }
    isolated(&[("HSA_VGPU_LOG", LOG)], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        ok!(hsa_amd_register_system_event_handler(take as *const (), 0));
        let kernel = load(gpu).1;
        let [other, guilty] = [(); 2].map(|()| queue(gpu, take as *const (), 0));
        let log = fs::read_to_string(LOG).unwrap();
        let last_area = log.rsplit_once("ctx_save_restore_address: ").unwrap().1;
        let last_area = u64::from_str_radix(last_area.split(',').next().unwrap(), 16).unwrap();
        // SAFETY: the area starts with its header, and the queue keeps both it and the word.
        let error_word = unsafe {
            let header = (last_area as *const kfd::SaveAreaHeader).read();
            AtomicU64::from_ptr(header.err_payload_addr as *mut u64)
        };
        error_word.store(1 << (kfd::exception::WAVE_MEMORY_VIOLATION - 1), Relaxed);
        saxpy(cpu, guilty, kernel, [0x5000; 2], 1);
        eventually(|| HAS_FAULTED.load(Relaxed));
        // Whether it has faulted, where, and that the page was not present.
        let fault = |queue| [10, 11, 12].map(|it| get!(hsa_amd_queue_get_info(queue, it)));
        assert_eq!([fault(guilty), fault(other)], [[1, 0x5000, 1], [0; 3]]);
    });
}
