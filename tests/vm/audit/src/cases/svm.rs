//! Shared virtual memory. A kernel without it refuses every call.

use kfd_sys::kfd::svm_attribute::*;
use kfd_sys::kfd::svm_op::{GET_ATTR, SET_ATTR};
use kfd_sys::kfd::{Svm, SvmFlags, svm_location};

use crate::buffers::{Buffer, GTT, USERPTR};
use crate::process::{PAGE, Process, READ_WRITE, UNKNOWN, UNMAPPED};

super::cases! { ranges attributes parts beside_buffers before_acquiring }

/// Records all that can be asked about a range.
fn show(p: &Process, label: &str, start: u64, bytes: u64) {
    let kinds = [PREFERRED_LOC, PREFETCH_LOC, ACCESS, SET_FLAGS, CLR_FLAGS, GRANULARITY];
    let questions = kinds.map(|kind| (kind, if kind == ACCESS { p.gpu_id } else { 0 }));
    p.svm(label, GET_ATTR, start, bytes, &questions);
}

fn ranges() {
    let p = Process::acquired();
    let (pages, access) = (p.host_memory(3 * PAGE), [(ACCESS_IN_PLACE, p.gpu_id)]);
    let read_only = p.reserve(PAGE);
    p.replace_pages(read_only, PAGE, libc::PROT_READ);
    p.munmap(pages + PAGE, PAGE);
    for (name, start, bytes) in [
        ("a page", pages, PAGE),
        ("null", 0, PAGE),
        ("empty", pages, 0),
        ("misaligned start", pages + 8, PAGE),
        ("misaligned size", pages, 100),
        ("with a hole", pages, 3 * PAGE),
        ("unmapped", UNMAPPED, PAGE),
        ("wrapping", pages, !0 << 12),
        ("inaccessible", p.reserve(PAGE), PAGE),
        ("read-only", read_only, PAGE),
    ] {
        p.svm(&format!("set {name}"), SET_ATTR, start, bytes, &access);
        p.svm(&format!("get {name}"), GET_ATTR, start, bytes, &[(ACCESS, p.gpu_id)]);
    }
    p.svm("unknown operation", 2, pages, PAGE, &access);
    p.svm("set nothing", SET_ATTR, pages, PAGE, &[]);
    p.svm("get nothing", GET_ATTR, pages, PAGE, &[]);
    p.call(
        "attributes past the size",
        Svm { start_addr: pages, size: PAGE, op: SET_ATTR, nattr: 1 },
    );
}

fn attributes() {
    let p = Process::acquired();
    let (pages, gpu) = (p.host_memory(4 * PAGE), p.gpu_id);
    show(&p, "at first", pages, 4 * PAGE);
    for (name, kind, value) in [
        ("prefer the GPU", PREFERRED_LOC, gpu),
        ("prefer the system", PREFERRED_LOC, svm_location::SYSMEM),
        ("prefer nothing", PREFERRED_LOC, svm_location::UNDEFINED),
        ("prefer an unknown GPU", PREFERRED_LOC, UNKNOWN),
        ("access in place", ACCESS_IN_PLACE, gpu),
        ("no access", NO_ACCESS, gpu),
        ("access", ACCESS, gpu),
        ("access for the system", ACCESS, 0),
        ("access for an unknown GPU", ACCESS, UNKNOWN),
        ("prefetch to the GPU", PREFETCH_LOC, gpu),
        ("prefetch to the system", PREFETCH_LOC, svm_location::SYSMEM),
        ("prefetch to nowhere", PREFETCH_LOC, svm_location::UNDEFINED),
        ("set flags", SET_FLAGS, (SvmFlags::GPU_RO | SvmFlags::GPU_EXEC).bits()),
        ("set an unknown flag", SET_FLAGS, 1 << 20),
        ("clear flags", CLR_FLAGS, (SvmFlags::GPU_RO | SvmFlags::COHERENT).bits()),
        ("granularity", GRANULARITY, 4),
        ("huge granularity", GRANULARITY, 200),
        ("unknown attribute", 8, 0),
    ] {
        p.svm(name, SET_ATTR, pages, 4 * PAGE, &[(kind, value)]);
        show(&p, &format!("after {name}"), pages, 4 * PAGE);
    }
    for (kind, value) in [(ACCESS_IN_PLACE, gpu), (NO_ACCESS, gpu), (ACCESS, UNKNOWN), (8, 0)] {
        p.svm(&format!("ask for kind {kind}"), GET_ATTR, pages, PAGE, &[(kind, value)]);
    }
    p.svm("good and bad", SET_ATTR, pages, PAGE, &[(GRANULARITY, 1), (8, 0)]);
    show(&p, "after good and bad", pages, PAGE);
}

fn parts() {
    let p = Process::acquired();
    let (pages, gpu) = (p.host_memory(4 * PAGE), p.gpu_id);
    p.svm(
        "first",
        SET_ATTR,
        pages,
        2 * PAGE,
        &[(ACCESS, gpu), (PREFERRED_LOC, 0), (GRANULARITY, 3)],
    );
    show(&p, "with unregistered pages", pages, 4 * PAGE);
    let changes = [(ACCESS_IN_PLACE, gpu), (SET_FLAGS, SvmFlags::GPU_RO.bits())];
    p.svm("overlapping", SET_ATTR, pages + PAGE, 2 * PAGE, &changes);
    for (first, count) in [(0, 1), (1, 1), (2, 1), (3, 1), (0, 2), (1, 2)] {
        show(&p, &format!("{count} from page {first}"), pages + first * PAGE, count * PAGE);
    }
    p.replace_pages(pages, PAGE, READ_WRITE);
    show(&p, "after new pages", pages, PAGE);
}

fn beside_buffers() {
    let p = Process::acquired();
    let access = [(ACCESS_IN_PLACE, p.gpu_id)];
    let set = |label, start| p.svm(label, SET_ATTR, start, PAGE, &access);
    set("over GTT", p.buffer(GTT, PAGE).va_addr);
    set("over a userptr", p.buffer(USERPTR, PAGE).va_addr);
    set("over a userptr that is not mapped", p.must(p.allocation(USERPTR, PAGE)).va_addr);
    let elsewhere = Buffer { va_addr: p.reserve(PAGE), ..p.allocation(USERPTR, PAGE) };
    p.must(p.gpu_mapping(p.must(elsewhere).handle));
    set("over the pages of a userptr", elsewhere.mmap_offset);
    set("over its addresses", elsewhere.va_addr);

    let pages = p.host_memory(PAGE);
    set("range", pages);
    let over = Buffer { va_addr: pages, ..p.allocation(GTT, PAGE) };
    p.call("GTT over it", over);
    p.call("a userptr of it", Buffer { mmap_offset: pages, ..p.allocation(USERPTR, PAGE) });
    p.replace_pages(pages, PAGE, READ_WRITE);
    p.call("GTT after new pages", over);
}

fn before_acquiring() {
    let p = Process::opened();
    let pages = p.host_memory(PAGE);
    show(&p, "get", pages, PAGE);
}
