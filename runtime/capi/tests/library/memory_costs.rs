//! What memory costs the process on a card: mappings, page faults, grants and look-ups.

use std::fs;

use memmap2::MmapMut;
use nix::sys::resource::{UsageWho, getrusage};

use crate::client::*;

fn mappings() -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().count()
}

#[test]
fn an_allocation_takes_no_mapping_for_its_padding() {
    isolated(&[("HSA_VGPU", "gfx1100"), ("HSA_VGPU_OPTIONS", "fast")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let add = |agent, bytes| {
            let before = mappings();
            (0..100).for_each(|_| _ = allocate(agent, bytes));
            (mappings() - before + 50) / 100
        };
        add(gpu, 2 << 20);
        // The second is the software GPU's own view of VRAM, or the host memory that a fork gets.
        assert_eq!([add(gpu, 2 << 20), add(gpu, 5 << 20), add(cpu, (1 << 20) + 1)], [2; 3]);
    });
}

#[test]
fn a_host_pool_has_huge_pages_where_ordinary_memory_gets_them() {
    const BYTES: usize = 64 << 20;
    fn faults_of_touching(address: u64) -> i64 {
        let faults = || getrusage(UsageWho::RUSAGE_THREAD).unwrap().minor_page_faults();
        let before = faults();
        // SAFETY: the caller has this much host memory there.
        (0..BYTES).step_by(4096).for_each(|at| unsafe { (address as *mut u8).add(at).write(1) });
        faults() - before
    }
    isolated(&[("HSA_VGPU", "gfx1100")], || {
        let mut ordinary = MmapMut::map_anon(BYTES).unwrap();
        _ = ordinary.advise(memmap2::Advice::HugePage);
        let usual = faults_of_touching(ordinary.as_mut_ptr() as u64);
        let pooled = faults_of_touching(allocate(start()[0], BYTES));
        // A few of the 32 may be small pages, if the host is short of huge ones.
        assert!(pooled <= usual + 4 * 512, "{pooled} against {usual}");
    });
}

pub fn counter(name: &std::ffi::CStr) -> u64 {
    // SAFETY: the name ends in a NUL.
    let function = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"hsa_vgpu_counter".as_ptr()) };
    call_at(function, &[name.as_ptr() as u64])
}

/// The agents that reach an address.
fn users(address: u64) -> Vec<u64> {
    let (mut info, mut count) = ([56_u64, 0, 0, 0, 0, 0, 0], 0_u32);
    let malloc = libc::malloc as *const ();
    let list = get!(hsa_amd_pointer_info(address, info.as_mut_ptr(), malloc, &raw mut count));
    // SAFETY: the library has listed that many there.
    unsafe { std::slice::from_raw_parts(list as *const u64, count as usize) }.to_vec()
}

#[test]
fn a_lock_is_opened_to_the_gpus_that_are_named() {
    isolated(&[("HSA_VGPU", &["gfx1100"; 4].join(","))], || {
        let (agents, mut pages) = (start(), MmapMut::map_anon(8192).unwrap());
        let (gpus, first) = (&agents[1..], pages.as_mut_ptr() as u64);
        let second = first + 4096;
        let before = counter(c"grants");
        assert_eq!(get!(hsa_amd_memory_lock(first, 4096, &raw const gpus[2], 1)), first);
        assert_eq!((counter(c"grants") - before, users(first)), (1, vec![gpus[2]]));
        ok!(hsa_amd_agents_allow_access(1, &raw const gpus[0], 0, first));
        assert_eq!(users(first), [gpus[0], gpus[2]]);
        get!(hsa_amd_memory_lock(second, 4096, 0, 0));
        assert_eq!((counter(c"grants") - before, &users(second)[..]), (6, gpus));

        // A GPU that was left out can still be asked to copy the range.
        let (vram, done) = (allocate(gpus[3], 4), signal(1));
        pages[0] = 7;
        ok!(hsa_amd_memory_async_copy(vram, gpus[3], first, agents[0], 4, 0, 0, done));
        wait_for_zero(done);
        ok!(hsa_memory_copy(first + 4, vram, 4));
        assert_eq!((pages[4], users(first).len()), (7, 2));
    });
}

#[test]
fn a_wide_link_takes_one_engine_if_the_caller_names_it_or_a_variable_says_so() {
    let machine = [("HSA_VGPU", "gfx90a,gfx90a"), ("HSA_VGPU_OPTIONS", "xgmi,xgmi-lanes=2")];
    for (switch, expected) in [("1", "[1, 2]\n"), ("0", "[1, 1]\n")] {
        let printed = isolated(&[machine[0], machine[1], ("HSA_ENABLE_SDMA_GANG", switch)], || {
            let ([_, owner, peer], bytes) = (start().try_into().unwrap(), 1 << 20);
            let (from, to, done) = (allocate(owner, bytes), allocate(peer, bytes), signal(1));
            ok!(hsa_amd_agents_allow_access(1, &raw const owner, 0, to));
            let engine = get!(hsa_amd_memory_get_preferred_copy_engine(peer, owner));
            ok!(hsa_amd_memory_async_copy_on_engine(
                to, peer, from, owner, bytes, 0, 0, done, engine, 0
            ));
            wait_for_zero(done);
            let (named, done) = (counter(c"sdma_queues_used"), signal(1));
            ok!(hsa_amd_memory_async_copy(to, peer, from, owner, bytes, 0, 0, done));
            wait_for_zero(done);
            eprintln!("{:?}", [named, counter(c"sdma_queues_used")]);
        });
        assert_eq!(printed, expected);
    }
}

#[cfg(target_arch = "x86_64")]
#[test]
fn looking_up_an_address_does_not_walk_the_locks() {
    use crate::instructions::instructions;
    const LARGE: u64 = 64 << 20;
    isolated(&[("HSA_VGPU", "gfx1100")], || {
        start();
        let pages = MmapMut::map_anon(2 * LARGE as usize).unwrap();
        let (first, describe) = (pages.as_ptr() as u64, symbol("hsa_amd_pointer_info"));
        get!(hsa_amd_memory_lock(first, LARGE, 0, 0));
        let [few, many] = [0..200, 200..2000].map(|numbers| {
            // Small ones within the large one, and then beyond it.
            for start in numbers.flat_map(|it| [0, LARGE].map(|half| first + half + it * 8192)) {
                get!(hsa_amd_memory_lock(start + 4096, 4096, 0, 0));
            }
            [(first + LARGE - 1, first), (first + 2 * LARGE - 1, 0)].map(|(address, base)| {
                let mut info = [56_u64, 0, 0, 0, 0, 0, 0];
                let arguments = [address, info.as_mut_ptr() as u64];
                let steps = instructions(|| _ = call_at(describe, &arguments));
                assert_eq!(info[1], base);
                steps
            })
        });
        assert!(many[0] < 2 * few[0] && many[1] < 2 * few[1], "{few:?}, then {many:?}");
    });
}
