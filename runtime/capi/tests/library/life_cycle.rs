//! Starting again and again, forking, and the debugger's list.

use std::ffi::CStr;
use std::fs;

use crate::client::*;
use crate::handles::assert_all_uninitialized;

#[test]
fn repeated_starts_leave_no_descriptors_threads_or_buffers() {
    isolated(&[], || {
        let cycle = || {
            let [cpu, gpu] = start()[..] else { panic!() };
            let available = get!(hsa_agent_get_info(gpu, 0xA015));
            // None of this is destroyed, and a copy and a handler are still waiting.
            compute(cpu, gpu);
            queue(gpu, std::ptr::null(), 0);
            let (never, host, device) = ([signal(1)], allocate(cpu, 64), allocate(gpu, 64));
            ok!(hsa_amd_memory_async_copy(
                device,
                gpu,
                host,
                cpu,
                64,
                1,
                never.as_ptr(),
                signal(1)
            ));
            ok!(hsa_amd_signal_async_handler(never[0], 0, 0, collect as *const (), 0));
            ok!(hsa_shut_down());
            let threads = fs::read_dir("/proc/self/task").unwrap();
            let name = |task: fs::DirEntry| fs::read_to_string(task.path().join("comm")).ok();
            let ours = ["hsa-events\n", "hsa-handlers\n"];
            let running =
                threads.filter_map(|it| name(it.ok()?)).filter(|it| ours.contains(&&**it));
            (available, fs::read_dir("/proc/self/fd").unwrap().count(), running.count())
        };
        cycle();
        let (available, descriptors, _) = cycle();
        // A joined thread can stay listed for a moment, but they must not pile up.
        for (now_available, now_descriptors, threads) in (0..8).map(|_| cycle()) {
            assert_eq!((now_available, now_descriptors), (available, descriptors));
            assert!(threads <= 2);
        }
    });
}

#[test]
fn a_forked_child_reads_host_memory_and_needs_its_own_runtime() {
    isolated(&[], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        compute(cpu, gpu);
        let host = allocate(cpu, 4);
        ok!(hsa_amd_memory_fill(host, 0xf00d, 1));
        // SAFETY: the child ends in `_exit`, and glibc keeps its allocator usable there.
        let status = unsafe {
            let child = libc::fork();
            if child == 0 {
                let outcome = std::panic::catch_unwind(|| {
                    assert_eq!(*(host as *const u32), 0xf00d);
                    assert_all_uninitialized();
                    let agents = start();
                    compute(agents[0], agents[1]);
                    ok!(hsa_shut_down());
                });
                libc::_exit(outcome.is_err().into());
            }
            let mut status = -1;
            libc::waitpid(child, &mut status, 0);
            status
        };
        assert_eq!(status, 0);
        compute(cpu, gpu);
    });
}

#[test]
fn without_a_usable_gpu_init_says_why() {
    let printed = isolated(&[("HSA_VGPU_OPTIONS", "deny-render=0:EACCES")], || {
        assert_eq!(status!(hsa_init()), OUT_OF_RESOURCES);
        assert_eq!(status!(hsa_shut_down()), NOT_INITIALIZED);
    });
    assert!(printed.starts_with("hsa: hsa_init: ") && printed.contains("renderD128"), "{printed}");
}

#[test]
fn one_bad_gpu_leaves_the_others_working() {
    let machine = [("HSA_VGPU", "gfx906,gfx1030"), ("HSA_VGPU_OPTIONS", "deny-render=0:EACCES")];
    let printed = isolated(&machine, || {
        let [cpu, gpu] = start()[..] else { panic!() };
        assert_eq!(name(gpu), "gfx1030");
        compute(cpu, gpu);
    });
    assert!(printed.contains("node 1") && printed.contains("renderD128"), "{printed}");
}

#[test]
fn debuggers_see_frozen_executables_in_both_directions() {
    fn listed() -> Vec<u64> {
        let (mut deltas, mut previous) = (Vec::new(), 0);
        // SAFETY: these are `struct r_debug` and `struct link_map`, and nothing changes them now.
        unsafe {
            let mut link = (*symbol("_amdgpu_r_debug").cast::<[u64; 2]>())[1];
            while link != 0 {
                let [delta, name, _, next, back] = *(link as *const [u64; 5]);
                assert!(CStr::from_ptr(name as _).to_bytes().starts_with(b"memory://"));
                assert_eq!(back, previous);
                deltas.push(delta);
                (previous, link) = (link, next);
            }
        }
        deltas
    }
    isolated(&[], || {
        let gpu = start()[1];
        let loaded = [(); 4].map(|()| load(gpu));
        let all = listed();
        for ((_, kernel), delta) in loaded.iter().zip(&all) {
            assert!(get!(hsa_executable_symbol_get_info(*kernel, 22)) - delta < 4096);
        }
        for (gone, left) in [(1, vec![0, 2, 3]), (3, vec![0, 2]), (0, vec![2])] {
            ok!(hsa_executable_destroy(loaded[gone].0));
            assert_eq!(listed(), left.iter().map(|&place| all[place]).collect::<Vec<_>>());
        }
        load(gpu);
        assert_eq!(listed().len(), 2);
        ok!(hsa_shut_down());
        assert_eq!(listed(), []);
    });
}
