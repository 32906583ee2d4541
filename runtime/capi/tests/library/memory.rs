//! Memory that is reused, or that not every GPU reaches.

use kfd_sys::aql::fence_scope;

use crate::client::*;

#[test]
fn stores_to_freed_memory_do_not_land_on_later_code() {
    const BYTES: usize = 64 << 10;
    let printed = isolated(&[("HSA_VGPU", "gfx1100")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let (queue, kernel) = (queue(gpu, std::ptr::null(), 0), load(gpu).1);
        let (ones, freed) = (allocate(cpu, 256), allocate(gpu, BYTES));
        // Freed memory is used again only when its block has no other room.
        let mut end = freed + BYTES as u64;
        while !end.is_multiple_of(2 << 20) {
            end = allocate(gpu, 4096) + 4096;
            ok!(hsa_memory_free(end - 4096));
        }
        ok!(hsa_amd_memory_fill(ones, 1_f32.to_bits(), 64));
        ok!(hsa_amd_memory_fill(freed, 0x0101_0101, BYTES / 4));
        for y in (freed..).step_by(256).take(BYTES / 256) {
            wait_for_zero(saxpy_releasing(fence_scope::AGENT, cpu, queue, kernel, [ones, y], 1));
        }
        ok!(hsa_memory_free(freed));

        let kernel = load(gpu).1;
        let descriptor = get!(hsa_executable_symbol_get_info(kernel, 22));
        assert!((freed..freed + BYTES as u64).contains(&descriptor));
        wait_for_zero(saxpy(cpu, queue, kernel, [ones; 2], 1));
        // SAFETY: it is host memory, and the kernel is done.
        assert_eq!(unsafe { *(ones as *const [f32; 64]) }, [3.0; 64]);
    });
    assert_eq!(printed, "");
}

/// The kernel would log an error for the card, and let the APU through (M13).
#[test]
fn a_gpu_without_a_link_is_not_asked_to_map_anything() {
    let machine = ("HSA_VGPU", "gfx1100,gfx1036,gfx906");
    let variables = [machine, ("HSA_VGPU_OPTIONS", "small-bar"), ("HSA_VGPU_LOG", "/dev/stderr")];
    let log = isolated(&variables, || {
        let [_, gpu, apu, card] = start()[..] else { panic!() };
        let (memory, mut handle, mut registers) = (allocate(gpu, 4096), [0_u32; 8], [0_u64; 2]);
        queue(gpu, std::ptr::null(), 0);
        ok!(hsa_agent_get_info(gpu, 0xA00E, registers.as_mut_ptr()));
        ok!(hsa_amd_ipc_memory_create(memory, 4096, handle.as_mut_ptr()));
        get!(hsa_amd_ipc_memory_attach(handle.as_ptr(), 4096, 0, 0));
        for peer in [apu, card] {
            let status = status!(hsa_amd_agents_allow_access(1, &raw const peer, 0, memory));
            assert_eq!(status, OUT_OF_RESOURCES);
        }
    });
    let mut calls =
        log.lines().filter(|line| line.starts_with("ioctl MAP_MEMORY_TO_GPU")).peekable();
    assert!(calls.peek().is_some() && calls.all(|line| line.ends_with("= ok")), "{log}");
    assert!(!log.contains("M13") && log.contains("has no link to the memory"), "{log}");
}

#[test]
fn host_memory_may_be_longer_than_a_userptr() {
    const BYTES: usize = 513 << 30;
    let printed = isolated(&[("HSA_VGPU", "gfx1100"), ("HSA_VGPU_OPTIONS", "no-svm")], || {
        let [cpu, gpu] = start()[..] else { panic!() };
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: a new anonymous mapping affects nothing else.
        let host = unsafe { libc::mmap(std::ptr::null_mut(), BYTES, access, flags, -1, 0) };
        assert_ne!(host, libc::MAP_FAILED);
        let [x, y] = [0, BYTES as u64 - 256].map(|offset| host as u64 + offset);
        // SAFETY: it lies in the mapping.
        unsafe { *(x as *mut [f32; 64]) = [3.0; 64] };
        let locked = get!(hsa_amd_memory_lock(host, BYTES, 0, 0));
        let ends = [x, y].map(|end| end - host as u64 + locked);
        wait_for_zero(saxpy(cpu, queue(gpu, std::ptr::null(), 0), load(gpu).1, ends, 1));
        ok!(hsa_amd_memory_unlock(host));
        // SAFETY: it lies in the mapping, and the kernel is done.
        assert_eq!(unsafe { *(y as *const [f32; 64]) }, [6.0; 64]);
    });
    assert_eq!(printed, "");
}
