//! M: memory.

use kfd_sys::aql::{self, fence_scope, packet_type};
use kfd_sys::kfd::svm_attribute;

use crate::harness::*;

const PINNED: AllocFlags = USERPTR.union(WRITABLE).union(COHERENT);

fn pin(process: &Process, gpu_side: Buffer, cpu_address: u64) -> Result<Buffer, Errno> {
    process.allocate_at(0, PINNED, Buffer { mmap_offset: cpu_address, ..gpu_side })
}

#[test]
fn m1_an_allocation_has_a_size_and_a_kind() {
    let process = Process::acquired("gfx906,gfx1100", "");
    let buffer = process.allocate_on(1, SYSTEM, PAGE).unwrap();
    assert_eq!(buffer.handle >> 32, process.gpus[1].id.into());
    assert_eq!(process.allocate_at(0, SYSTEM, Buffer { bytes: 0, ..buffer }), Err(EINVAL));
    assert_eq!(process.allocate(WRITABLE, PAGE), Err(EINVAL));
}

#[test]
fn m1_even_the_owner_sees_nothing_before_it_is_mapped() {
    for (target, flags) in TARGETS.into_iter().zip([SYSTEM, COARSE, PINNED]) {
        let process = Process::start(target, "");
        process.assert_writable(process.buffer(flags, PAGE));
        let unmapped = process.allocate(flags, PAGE).unwrap().address;
        assert_eq!(process.gpu_store(unmapped, 1), NotPresent(unmapped));
    }
}

#[test]
fn m2_pages_are_read_only_unless_writable() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (to, constant) =
            (process.buffer(SYSTEM, PAGE), process.buffer(SYSTEM & !WRITABLE, PAGE));
        constant.write(0, 5u64);
        let copy = process.code().dispatch("copy", &[to.address, constant.address]);
        assert_eq!((process.queue().run(copy), to.read(0)), (Done, 5u64));
        assert_eq!(process.gpu_store(constant.address, 1), ReadOnly(constant.address));
    }
}

#[test]
fn m2_what_the_gpu_fetches_is_executable() {
    const NO_EXECUTE: AllocFlags = SYSTEM.difference(EXECUTABLE);
    let changes: [fn(&Process, &mut Plan); 4] = [
        |process, plan| plan.set_ring(process.buffer(NO_EXECUTE, PAGE)),
        |process, plan| plan.set_end_of_pipe(process.buffer(COARSE & !EXECUTABLE, PAGE)),
        |process, plan| {
            let sizes = SaveArea::of(process);
            plan.set_save_area(process.buffer(NO_EXECUTE, sizes.total()), sizes);
        },
        |process, plan| {
            *plan = Plan::sdma(process);
            plan.args.ring_base_address = process.buffer(NO_EXECUTE, PAGE).address;
        },
    ];
    for target in TARGETS {
        for change in changes {
            assert_eq!(Process::start(target, "").try_queue(change), Objected("M2"));
        }
        let process = Process::start(target, "");
        let (queue, nop) = (process.queue(), [0xc000_1000, 0]);
        assert_eq!(queue.run(queue.pm4(&nop, SYSTEM)), Done);
        assert_eq!(queue.run(queue.pm4(&nop, NO_EXECUTE)), Objected("M2"));
    }
}

fn with_fences(dispatch: aql::Dispatch, acquire: u16, release: u16) -> aql::Dispatch {
    aql::Dispatch { header: header(packet_type::KERNEL_DISPATCH, acquire, release), ..dispatch }
}

#[test]
fn m3_coarse_memory_hides_stores_until_a_release() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (queue, code) = (process.queue(), process.code());
        let seen_after = |flags, release| {
            let buffer = process.buffer(flags, PAGE);
            buffer.write(0, 0u64);
            let store = code.dispatch("store", &[buffer.address, 7]);
            assert_eq!(queue.run(with_fences(store, fence_scope::SYSTEM, release)), Done);
            buffer.read::<u64>(0)
        };
        assert_eq!(seen_after(COARSE, fence_scope::SYSTEM), 7);
        assert_eq!(seen_after(FINE, fence_scope::AGENT), 7);
        assert_eq!(seen_after(COARSE, fence_scope::AGENT), 0);
    }
}

#[test]
fn m3_coarse_memory_is_stale_until_an_acquire() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let (queue, code, to) = (process.queue(), process.code(), process.buffer(SYSTEM, PAGE));
        let second_read = |flags, acquire| {
            let from = process.buffer(flags, PAGE);
            let copy = code.dispatch("copy", &[to.address, from.address]);
            for value in [1u64, 2] {
                from.write(0, value);
                assert_eq!(queue.run(with_fences(copy, acquire, fence_scope::SYSTEM)), Done);
            }
            to.read::<u64>(0)
        };
        assert_eq!(second_read(COARSE, fence_scope::SYSTEM), 2);
        assert_eq!(second_read(FINE, fence_scope::AGENT), 2);
        assert_eq!(second_read(COARSE, fence_scope::AGENT), 1);
    }
}

#[test]
fn m4_rings_indices_and_signals_are_coherent() {
    const CACHED: AllocFlags = SYSTEM.difference(COHERENT.union(UNCACHED));
    for target in TARGETS {
        let start = || Process::start(target, "");
        let ring = start().try_queue(|process, plan| plan.set_ring(process.buffer(CACHED, PAGE)));
        let indices = start()
            .try_queue(|process, plan| plan.set_descriptor(process, process.buffer(CACHED, PAGE)));
        let process = start();
        let signal = process.queue().complete(Signal::at(process.buffer(CACHED, PAGE)));
        let process = start();
        let value = Signal::at(process.buffer(CACHED, PAGE)).0.from(8);
        let by_sdma = process.sdma().run(&packet::decrement(value));
        assert_eq!([ring, indices, signal, by_sdma], [Objected("M4"); 4]);
    }
}

#[test]
fn m5_a_small_bar_has_no_public_vram() {
    assert!(Process::acquired("gfx1030", "").allocate(COARSE | PUBLIC, PAGE).is_ok());
    let process = Process::acquired("gfx1030", "small-bar");
    assert!(process.allocate_at(0, COARSE, process.host_memory(PAGE)).is_ok());
    assert_eq!(process.allocate(COARSE | PUBLIC, PAGE), Err(EINVAL));
}

#[test]
fn m6_a_buffer_is_mmapped_through_the_acquired_render_node() {
    let process = Process::acquired("gfx1030,gfx1100", "");
    let (buffer, view) = (process.allocate(SYSTEM, PAGE).unwrap(), process.host_memory(PAGE));
    let mmap = |fd| process.mmap_device(view, fd, buffer.mmap_offset);
    buffer.write(0, 9u64);
    assert_eq!((mmap(process.gpus[0].render), view.read(0)), (Ok(()), 9u64));

    let reopened = process.open_render(0);
    let others = [reopened, process.gpus[1].render, process.kfd];
    assert_eq!(others.map(mmap), [EACCES, EINVAL, ENODEV].map(Err));
    process.close(reopened);

    let private = |protection| {
        let (address, length) = (view.address as usize, PAGE as usize);
        let (flags, fd) = (libc::MAP_PRIVATE | libc::MAP_FIXED, process.gpus[0].render);
        let offset = buffer.mmap_offset;
        let mapping = kfd_sys::Mapping { address, length, protection, flags, fd, offset };
        // SAFETY: the view is this test's, which does not touch it again.
        errno(unsafe { kfd_sys::Driver::mmap(&process.driver, mapping) }).map(drop)
    };
    assert_eq!([libc::PROT_READ, libc::PROT_NONE].map(private), [Err(EINVAL), Ok(())]);
}

#[test]
fn m7_a_userptr_is_whole_pages_that_exist() {
    let process = Process::start("gfx1100", "");
    let (pages, gpu_side) = (process.host_memory(2 * PAGE), process.host_memory(PAGE));
    process.map(pin(&process, gpu_side, pages.address).unwrap(), 0).unwrap();
    process.assert_reaches(gpu_side.address, pages);

    let pin = |cpu_address| process.judge(pin(&process, process.host_memory(PAGE), cpu_address));
    assert_eq!(pin(0), Refused(EINVAL));
    assert_eq!(pin(unused_address(PAGE)), Refused(EFAULT));
    assert_eq!(pin(pages.address + 8), Objected("M7"));
}

#[test]
fn m7_every_page_of_a_userptr_is_ordinary_and_writable() {
    let process = Process::acquired("gfx1100", "");
    let pin = |pages: Buffer| {
        let place = Buffer { mmap_offset: pages.address, ..process.host_memory(pages.bytes) };
        process.allocate_at(0, PINNED - WRITABLE, place)
    };
    let pages = process.host_memory(3 * PAGE);
    let userptr = pin(pages).unwrap();
    let view = process.host_memory(PAGE);
    assert_eq!(process.mmap_device(view, process.gpus[0].render, userptr.mmap_offset), Err(EPERM));
    process.free(userptr).unwrap();

    for (protection, errno) in [(libc::PROT_READ, EPERM), (libc::PROT_NONE, EFAULT)] {
        // SAFETY: the page is this test's, which does not touch it.
        assert_eq!(unsafe { libc::mprotect((pages.address + PAGE) as _, 1, protection) }, 0);
        assert_eq!(pin(pages), Err(errno));
    }
    assert_eq!(pin(process.buffer(SYSTEM, PAGE)), Err(EFAULT));
}

#[test]
fn m8_older_kernels_leave_freed_pages_in_the_page_table() {
    for kernel in [OLD_KERNEL, "kfd=1.17", "kfd=1.17,no-svm"] {
        let process = Process::start("gfx906", kernel);
        let kept = process.buffer(PINNED, PAGE);
        process.assert_writable(kept);
        process.munmap(kept);
        assert_eq!(process.gpu_store(kept.address, 1), Objected("M8"));
    }
}

#[test]
fn m8_a_userptr_is_freed_before_its_pages() {
    let process = Process::start("gfx1100", "");
    let (freed, kept) = (process.buffer(PINNED, PAGE), process.buffer(PINNED, PAGE));
    process.assert_writable(kept);
    process.unmap(freed, 0).and(process.free(freed)).unwrap();
    process.munmap(freed);
    assert_eq!(process.driver.counters().evictions, 0);

    process.munmap(kept);
    assert_eq!(process.driver.counters().evictions, 1);
    assert_eq!(process.gpu_store(kept.address, 1), NotPresent(kept.address));
}

#[test]
fn m10_gtt_has_a_cap_that_userptrs_escape() {
    let process = Process::acquired("gfx1100", "gtt=1M");
    let all = process.allocate(SYSTEM, 1 << 20).unwrap();
    assert_eq!(process.allocate(SYSTEM, PAGE), Err(ENOMEM));
    assert!(process.allocate(PINNED, 2 << 20).is_ok());
    process.free(all).unwrap();
    assert!(process.allocate(SYSTEM, PAGE).is_ok());
}

#[test]
fn m10_available_vram_counts_each_buffer_in_units_of_2_mib() {
    let process = Process::acquired("gfx1100", "vram=8M");
    let ask = kfd::AvailableMemory { gpu_id: process.gpus[0].id, ..Default::default() };
    let available_after = |bytes| {
        process.allocate(COARSE, bytes).unwrap();
        process.call(ask).unwrap().available >> 20
    };
    assert_eq!([PAGE, PAGE, 3 << 20, PAGE].map(available_after), [6, 4, 0, 0]);
}

#[test]
fn m19_vram_of_an_odd_size_is_counted_as_small_fragments() {
    let process = Process::acquired("gfx1100", "");
    let counted = |bytes: u64, offset| {
        let (address, before) = (unused_address(16 << 20), process.driver.counters());
        let address = address.next_multiple_of(2 << 20) + offset;
        process.allocate_at(0, COARSE, Buffer { address, bytes, ..Buffer::default() }).unwrap();
        (process.driver.counters().small_fragment_bytes - before.small_fragment_bytes) >> 20
    };
    assert_eq!([counted(4 << 20, 0), counted(3 << 20, 0), counted(4 << 20, PAGE)], [0, 3, 4]);
}

#[test]
fn m10_a_userptr_is_shorter_than_512_gib() {
    let process = Process::acquired("gfx1100", "");
    let pages = process.host_memory(512 << 30);
    let pin = |bytes| {
        let place = Buffer { bytes, mmap_offset: pages.address, ..pages };
        process.allocate_at(0, PINNED, place).map(drop)
    };
    assert_eq!([pages.bytes, pages.bytes - (2 << 20)].map(pin), [Err(ENOMEM), Ok(())]);
}

#[test]
fn m11_mapping_resumes_at_n_success() {
    let process = Process::acquired("gfx906,gfx1100", "");
    let (buffer, [first, second]) =
        (process.allocate(SYSTEM, PAGE).unwrap(), [0, 1].map(|gpu| process.gpus[gpu].id));
    let map = |handle, ids: &[u32], n_success| {
        let (device_ids_array_ptr, n_devices) = (ids.as_ptr() as u64, ids.len() as u32);
        let mut args = kfd::MapMemory { handle, device_ids_array_ptr, n_devices, n_success };
        (process.call_in_place(&mut args), args.n_success)
    };
    let unmap_both = || [0, 1].map(|gpu| process.unmap(buffer, gpu));
    assert_eq!(map(buffer.handle, &[first, second], 0), (Ok(()), 2));
    assert_eq!(unmap_both(), [Ok(()); 2]);

    // A count left over from an earlier call skips a GPU.
    assert_eq!(map(buffer.handle, &[first, second], 1), (Ok(()), 2));
    assert_eq!(unmap_both(), [Err(EINVAL), Ok(())]);
    assert_eq!(map(buffer.handle, &[first, 1, second], 0), (Err(EINVAL), 1));
    assert_eq!(unmap_both(), [Ok(()), Err(EINVAL)]);

    assert_eq!(map(buffer.handle, &[], 0), (Err(EINVAL), 0));
    assert_eq!(map(buffer.handle, &[first], 2), (Err(EINVAL), 2));
    assert_eq!(map(buffer.handle + 1, &[first], 0), (Err(ENOMEM), 0));
}

#[test]
fn m11_a_call_that_fails_flushes_no_gpu() {
    let fill_after_failure = |repeats: bool| {
        let process = Process::start("gfx906", "");
        let (sdma, buffer) = (process.sdma(), process.allocate(SYSTEM, PAGE).unwrap());
        let (ids, handle) = ([process.gpus[0].id, 1], buffer.handle);
        let device_ids_array_ptr = ids.as_ptr() as u64;
        let mut args = kfd::MapMemory { handle, device_ids_array_ptr, n_devices: 2, n_success: 0 };
        assert_eq!((process.call_in_place(&mut args), args.n_success), (Err(EINVAL), 1));
        if repeats {
            process.map(buffer, 0).unwrap();
        }
        (sdma.transfer(&packet::fill(buffer, 77, 4)), buffer.address)
    };
    assert_eq!(fill_after_failure(true).0, Done);
    let (outcome, address) = fill_after_failure(false);
    assert_eq!(outcome, NotPresent(address));
}

#[test]
fn m12_mappings_are_not_counted_and_block_freeing() {
    let process = Process::acquired("gfx906,gfx1100", "");
    let buffer = process.buffer(SYSTEM, PAGE);
    assert_eq!([0, 1].map(|gpu| process.map(buffer, gpu)), [Ok(()); 2]);
    assert_eq!([0, 0].map(|gpu| process.unmap(buffer, gpu)), [Ok(()), Err(EINVAL)]);
    assert_eq!(process.free(buffer), Err(EBUSY));
    process.unmap(buffer, 1).unwrap();
    assert_eq!([process.free(buffer), process.free(buffer)], [Ok(()), Err(EINVAL)]);
}

#[test]
fn m13_a_peer_maps_vram_only_with_peer_access() {
    let process = Process::start("gfx1030,gfx1100", "");
    let of_peer = process.allocate_on(1, FINE, PAGE).unwrap();
    process.map(of_peer, 0).unwrap();
    process.assert_writable(of_peer);

    let process = Process::acquired("gfx1030,gfx1100", "small-bar");
    let map = |(flags, bytes)| {
        process.map(process.allocate_at(1, flags, process.host_memory(bytes)).unwrap(), 0)
    };
    assert_eq!(map((SYSTEM, PAGE)), Ok(()));
    assert_eq!([(FINE, PAGE), (DOORBELL, 2 * PAGE), (MMIO_REMAP, PAGE)].map(map), [Err(EINVAL); 3]);

    let nowhere = process.allocate_at(0, FINE, Buffer { bytes: PAGE, ..Buffer::default() });
    assert_eq!(process.map(nowhere.unwrap(), 0), Err(EINVAL));
}

#[test]
fn m13_the_kernel_does_not_refuse_an_apu() {
    let map_on_apu = |options| {
        let process = Process::acquired("gfx1100,gfx1036", options);
        process.judge(process.map(process.allocate(COARSE, PAGE).unwrap(), 1))
    };
    assert_eq!(["", "small-bar"].map(map_on_apu), [Done, Objected("M13")]);
}

#[test]
fn m15_an_svm_range_is_whole_ordinary_pages() {
    let process = Process::acquired("gfx1100", "");
    let range = process.host_memory(2 * PAGE);
    assert_eq!(process.svm_share(range), Ok(()));
    for wrong in [range.from(8), Buffer { bytes: 0, ..range }, Buffer { address: 0, ..range }] {
        assert_eq!(process.svm_share(wrong), Err(EINVAL));
    }
    let unmapped = Buffer { address: unused_address(range.bytes), ..range };
    for wrong in [unmapped, process.allocate(SYSTEM, PAGE).unwrap()] {
        assert_eq!(process.svm_share(wrong), Err(EFAULT));
    }
    assert_eq!(process.svm_counting(range, (svm_attribute::GRANULARITY, 9), 0), Err(EINVAL));
    assert_eq!(Process::acquired("gfx1100", "no-svm").svm_share(range), Err(EPERM));
}

#[test]
fn m16_buffers_stay_out_of_an_svm_range_until_munmap() {
    for kernel in KERNELS {
        let process = Process::acquired("gfx1100", kernel);
        let (range, elsewhere) = (process.host_memory(PAGE), process.host_memory(PAGE));
        process.svm_share(range).unwrap();
        assert!(process.allocate_at(0, SYSTEM, elsewhere).is_ok());
        assert_eq!(process.allocate_at(0, SYSTEM, range), Err(EADDRINUSE));
        // Linux 6.1 looks only at the GPU address.
        let refusal = (kernel != OLD_KERNEL).then_some(EADDRINUSE);
        assert_eq!(pin(&process, elsewhere, range.address).err(), refusal);
        process.munmap(range);
        assert!(process.allocate_at(0, SYSTEM, range).is_ok());
    }
}

#[test]
fn m17_each_gpu_needs_its_own_access_to_host_memory() {
    for target in TARGETS {
        let process = Process::start(&format!("{target},gfx1100"), "");
        let (shared, for_other) = (process.host_memory(PAGE), process.host_memory(PAGE));
        process.svm_share(shared).unwrap();
        process.assert_writable(shared);
        process.svm(for_other, svm_attribute::ACCESS_IN_PLACE, process.gpus[1].id).unwrap();
        assert_eq!(process.gpu_store(for_other.address, 1), NotPresent(for_other.address));
    }
}
