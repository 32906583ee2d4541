//! What the calls do to the page tables, as a copy engine finds it.

use std::thread::sleep;
use std::time::Duration;

use kfd_sys::drm::{Domains, GemClose, GemVa, VaFlags, va_op};
use kfd_sys::kfd::svm_op::SET_ATTR;
use kfd_sys::kfd::{AllocFlags, svm_attribute};

use crate::buffers::{Buffer, GTT, USERPTR, VRAM, gem_mapping};
use crate::process::{PAGE, Process, READ_WRITE, note};
use crate::queues::Copier;

super::cases! {
    each_kind before_mapping after_unmapping read_only doubled imports render_node_mapping
    render_node_read_only render_node_closed userptr_with_new_pages userptr_with_no_pages
    userptr_with_later_pages svm svm_with_new_pages
}

/// The real driver looks for a userptr's pages a moment after they have changed.
fn let_the_driver_restore() {
    sleep(Duration::from_millis(300));
}

/// Has KFD wait for the page tables and flush the TLB (I3).
fn flush(p: &Process) {
    p.buffer(GTT, PAGE);
}

fn each_kind() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    for (kind, flags) in [("VRAM", VRAM), ("GTT", GTT), ("userptr", USERPTR)] {
        let end = p.buffer(flags, PAGE + 1).va_addr + 2 * PAGE - 4;
        gpu.store(&format!("{kind}: store"), end, 7);
        gpu.load(&format!("{kind}: load"), end);
        if flags != VRAM {
            note(&format!("{kind}: on the CPU"), p.read::<u32>(end));
        }
    }
    gpu.load("past a buffer", p.buffer(GTT, PAGE).va_addr + PAGE + 8);
}

fn before_mapping() {
    let p = Process::acquired();
    Copier::new(&p).load("load", p.must(p.allocation(VRAM, PAGE)).va_addr);
}

fn after_unmapping() {
    let p = Process::acquired();
    let (gpu, buffer) = (Copier::new(&p), p.buffer(GTT, PAGE));
    gpu.store("before", buffer.va_addr, 7);
    p.must(p.gpu_unmapping(buffer.handle));
    gpu.load("after", buffer.va_addr);
}

fn read_only() {
    let p = Process::acquired();
    let (gpu, buffer) = (Copier::new(&p), p.buffer(GTT - AllocFlags::WRITABLE, PAGE));
    p.write(buffer.va_addr, 7u32);
    gpu.load("load", buffer.va_addr);
    gpu.store("store", buffer.va_addr, 8);
}

fn doubled() {
    let p = Process::acquired();
    let (gpu, buffer) = (Copier::new(&p), p.buffer(VRAM | AllocFlags::AQL_QUEUE_MEM, 2 * PAGE));
    gpu.store("first half", buffer.va_addr, 7);
    gpu.load("second half", buffer.va_addr + PAGE);
}

fn imports() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    let fd = p.graphics_dmabuf(p.gem_buffer(Domains::GTT, PAGE));
    let [first, second] = [(); 2].map(|()| p.must(p.import(fd, PAGE)));
    [first, second].iter().for_each(|import| _ = p.must(p.gpu_mapping(import.handle)));
    gpu.store("store", first.va_addr, 7);
    gpu.load("through the second", second.va_addr);
    note("through the file", p.read::<u32>(p.must_mmap(p.mapping(fd, 0, PAGE))));
}

/// Maps the second page of a buffer, which holds 7.
fn map_through_render_node(p: &Process, flags: VaFlags) -> GemVa {
    let handle = p.gem_buffer(Domains::GTT, 2 * PAGE);
    p.write(p.must_mmap(p.mapping(p.graphics_dmabuf(handle), PAGE, PAGE)), 7u32);
    let mapping = GemVa { offset_in_bo: PAGE, flags, ..gem_mapping(handle, p.reserve(PAGE), PAGE) };
    p.call("map", mapping);
    flush(p);
    mapping
}

fn render_node_mapping() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    let mapping = map_through_render_node(&p, VaFlags::PAGE_READABLE | VaFlags::PAGE_WRITEABLE);
    gpu.load("load", mapping.va_address);
    gpu.store("store", mapping.va_address, 8);
    p.must(GemVa { operation: va_op::UNMAP, ..mapping });
    flush(&p);
    gpu.load("after unmapping", mapping.va_address);
}

fn render_node_read_only() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    gpu.store("store", map_through_render_node(&p, VaFlags::PAGE_READABLE).va_address, 8);
}

fn render_node_closed() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    let GemVa { handle, va_address, .. } = map_through_render_node(&p, VaFlags::PAGE_READABLE);
    p.must(GemClose { handle, pad: 0 });
    flush(&p);
    gpu.load("load", va_address);
}

/// A userptr that holds 7, and whose addresses on the GPU stay reserved whatever becomes of its pages.
fn used_userptr(p: &Process, gpu: &Copier) -> (u64, u64) {
    let buffer = Buffer { va_addr: p.reserve(PAGE), ..p.allocation(USERPTR, PAGE) };
    p.must(p.gpu_mapping(p.must(buffer).handle));
    p.write(buffer.mmap_offset, 7u32);
    gpu.load("before", buffer.va_addr);
    (buffer.mmap_offset, buffer.va_addr)
}

fn userptr_with_new_pages() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    let (pages, address) = used_userptr(&p, &gpu);
    p.replace_pages(pages, PAGE, READ_WRITE);
    p.write(pages, 8u32);
    let_the_driver_restore();
    gpu.load("after", address);
}

fn userptr_with_no_pages() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    let (pages, address) = used_userptr(&p, &gpu);
    p.munmap(pages, PAGE);
    let_the_driver_restore();
    gpu.load("after", address);
}

fn userptr_with_later_pages() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    let (pages, address) = used_userptr(&p, &gpu);
    p.munmap(pages, PAGE);
    let_the_driver_restore();
    p.replace_pages(pages, PAGE, READ_WRITE);
    p.write(pages, 8u32);
    let_the_driver_restore();
    gpu.load("after", address);
}

fn used_svm_range(p: &Process, gpu: &Copier) -> u64 {
    let pages = p.host_memory(PAGE);
    p.write(pages, 7u32);
    p.svm("open", SET_ATTR, pages, PAGE, &[(svm_attribute::ACCESS_IN_PLACE, p.gpu_id)]);
    gpu.load("before", pages);
    pages
}

fn has_svm(p: &Process) -> bool {
    p.property("capability") as u32 & kfd_sys::sysfs::Capabilities::SVMAPI_SUPPORTED.bits() != 0
}

fn svm() {
    let p = Process::acquired();
    let gpu = Copier::new(&p);
    let pages = used_svm_range(&p, &gpu);
    if has_svm(&p) {
        p.svm("close", SET_ATTR, pages, PAGE, &[(svm_attribute::NO_ACCESS, p.gpu_id)]);
        gpu.load("after", pages);
    }
}

fn svm_with_new_pages() {
    let p = Process::acquired();
    if has_svm(&p) {
        let gpu = Copier::new(&p);
        let pages = used_svm_range(&p, &gpu);
        p.replace_pages(pages, PAGE, READ_WRITE);
        let_the_driver_restore();
        gpu.load("after", pages);
    }
}
