//! KFD's buffers: allocating, mapping to the GPU and for the CPU, and counting.

use std::thread::sleep;
use std::time::Duration;

use kfd_sys::Mapping;
use kfd_sys::kfd::*;

use crate::buffers::{Buffer, GTT, USERPTR, VRAM, freeing};
use crate::process::{MIB, PAGE, Process, UNKNOWN, UNMAPPED, note};
use crate::queues::DOORBELL_BYTES;

super::cases! {
    allocating sizes userptrs misaligned_userptr freeing_and_handles mapping gpu_lists addresses
    below_the_aperture above_the_aperture unreserved_addresses cpu_mappings doorbells_and_registers
    private_doorbells    availability
}

/// Records an allocation, and frees it again.
fn try_allocation(p: &Process, label: &str, buffer: Buffer) {
    if let Some(buffer) = p.call(label, buffer) {
        p.must(freeing(buffer.handle));
    }
}

fn allocating() {
    let p = Process::acquired();
    for (kind, base) in [("VRAM", VRAM), ("GTT", GTT), ("userptr", USERPTR)] {
        try_allocation(&p, kind, p.allocation(base, PAGE));
        for (name, flag) in AllocFlags::from_bits_retain(!0 << 23).iter_names() {
            let flags = base ^ flag;
            try_allocation(&p, &format!("{kind} ^ {name}"), p.allocation(flags, 2 * PAGE));
        }
        let unknown = base | AllocFlags::from_bits_retain(1 << 12);
        try_allocation(&p, &format!("{kind} with an unknown flag"), p.allocation(unknown, PAGE));
        let buffer = p.allocation(base, PAGE);
        try_allocation(
            &p,
            &format!("{kind} of an unknown GPU"),
            Buffer { gpu_id: UNKNOWN, ..buffer },
        );
        try_allocation(&p, &format!("{kind} with no address"), Buffer { va_addr: 0, ..buffer });
    }
    try_allocation(&p, "no kind", p.allocation(AllocFlags::WRITABLE, PAGE));
}

fn sizes() {
    let p = Process::acquired();
    let vram = p.vram_property("size_in_bytes");
    for (kind, flags) in [("VRAM", VRAM), ("GTT", GTT), ("userptr", USERPTR)] {
        let buffer = p.allocation(flags, 2 * PAGE);
        for size in [0, 1, PAGE + 1, 1 << 40, 1 << 47, 1 << 62, !0 - PAGE, !0] {
            try_allocation(&p, &format!("{kind} of {size:#x}"), Buffer { size, ..buffer });
        }
        let doubled = Buffer { flags: flags | AllocFlags::AQL_QUEUE_MEM, size: 1, ..buffer };
        try_allocation(&p, &format!("{kind} of one byte, doubled"), doubled);
    }
    try_allocation(&p, "more than all VRAM", p.allocation(VRAM, vram + PAGE));
    try_allocation(&p, "all VRAM", p.allocation(VRAM, vram));
}

fn userptrs() {
    let p = Process::acquired();
    let buffer = p.allocation(USERPTR, 3 * PAGE);
    let pages = buffer.mmap_offset;
    let read_only = Buffer { flags: USERPTR - AllocFlags::WRITABLE, ..buffer };
    try_allocation(&p, "null", Buffer { mmap_offset: 0, ..buffer });
    try_allocation(&p, "unmapped", Buffer { mmap_offset: UNMAPPED, ..buffer });
    try_allocation(&p, "inaccessible", Buffer { mmap_offset: p.reserve(3 * PAGE), ..buffer });
    try_allocation(&p, "longer than its pages", Buffer { size: 4 * PAGE, ..buffer });
    let first = p.must(buffer);
    try_allocation(&p, "twice", buffer);
    p.must(freeing(first.handle));
    let gtt = p.buffer(GTT, 3 * PAGE);
    try_allocation(&p, "of a buffer", Buffer { mmap_offset: gtt.va_addr, ..buffer });
    for (name, start, bytes, protection) in [
        ("read-only middle", PAGE, PAGE, libc::PROT_READ),
        ("inaccessible middle", PAGE, PAGE, libc::PROT_NONE),
        ("read-only start", 0, PAGE, libc::PROT_READ),
        ("read-only", 0, 3 * PAGE, libc::PROT_READ),
    ] {
        p.replace_pages(pages, 3 * PAGE, libc::PROT_READ | libc::PROT_WRITE);
        p.replace_pages(pages + start, bytes, protection);
        try_allocation(&p, name, buffer);
        try_allocation(&p, &format!("{name}, for reading"), read_only);
    }
    p.replace_pages(pages, 3 * PAGE, libc::PROT_READ | libc::PROT_WRITE);
    p.munmap(pages + PAGE, PAGE);
    try_allocation(&p, "with a hole", buffer);
}

fn misaligned_userptr() {
    let p = Process::acquired();
    let buffer = p.allocation(USERPTR, 2 * PAGE);
    p.call("allocate", Buffer { mmap_offset: buffer.mmap_offset + 8, size: PAGE, ..buffer });
}

fn freeing_and_handles() {
    let p = Process::acquired();
    let [first, second, _] = [(); 3].map(|()| p.must(p.allocation(GTT, PAGE)).handle);
    p.call("free", freeing(second));
    p.call("free again", freeing(second));
    p.call("handle 0", freeing(0));
    p.call("unknown GPU", freeing(u64::from(UNKNOWN) << 32));
    p.call("unknown index", freeing(first | u64::from(UNKNOWN)));
    p.call("negative index", freeing(first | 0xffff_ffff));
    p.call("next handle", p.allocation(VRAM, PAGE));
    p.call("handle after that", p.allocation(VRAM, PAGE));
}

fn mapping() {
    let p = Process::acquired();
    for (kind, flags) in [("VRAM", VRAM), ("GTT", GTT), ("userptr", USERPTR)] {
        let handle = p.must(p.allocation(flags, 3 * PAGE)).handle;
        let label = |step| format!("{kind}: {step}");
        p.call(&label("unmap first"), p.gpu_unmapping(handle));
        p.call(&label("map"), p.gpu_mapping(handle));
        p.call(&label("map again"), p.gpu_mapping(handle));
        p.call(&label("free while mapped"), freeing(handle));
        p.call(&label("unmap"), p.gpu_unmapping(handle));
        p.call(&label("unmap again"), p.gpu_unmapping(handle));
        p.call(&label("free"), freeing(handle));
        p.call(&label("map when freed"), p.gpu_mapping(handle));
        p.call(&label("unmap when freed"), p.gpu_unmapping(handle));
    }
    p.call("map handle 0", p.gpu_mapping(0));
    p.call("unmap handle 0", p.gpu_unmapping(0));
}

fn gpu_lists() {
    let p = Process::acquired();
    let gpu = p.gpu_id;
    for (name, device_ids_array_ptr, n_devices, n_success) in [
        ("empty", p.put(&gpu), 0, 0),
        ("all done", p.put(&gpu), 1, 1),
        ("more than done", p.put(&gpu), 1, 2),
        ("unmapped", UNMAPPED, 1, 0),
        ("unknown GPU", p.put(&UNKNOWN), 1, 0),
        ("unknown second GPU", p.put(&[gpu, UNKNOWN]), 2, 0),
        ("one GPU twice", p.put(&[gpu, gpu]), 2, 0),
        ("resumed", p.put(&[gpu, gpu]), 2, 1),
    ] {
        let handle = p.must(p.allocation(GTT, PAGE)).handle;
        p.call(
            &format!("{name}: map"),
            MapMemory { handle, device_ids_array_ptr, n_devices, n_success },
        );
        p.call(
            &format!("{name}: unmap"),
            UnmapMemory { handle, device_ids_array_ptr, n_devices, n_success },
        );
        p.call(&format!("{name}: free"), freeing(handle));
    }
}

fn map_at(p: &Process, label: &str, flags: AllocFlags, va_addr: u64) {
    let buffer = p.must(Buffer { va_addr, ..p.allocation(flags, 2 * PAGE) });
    p.call(&format!("{label}: map"), p.gpu_mapping(buffer.handle));
    p.call(&format!("{label}: unmap"), p.gpu_unmapping(buffer.handle));
    p.call(&format!("{label}: free"), freeing(buffer.handle));
}

fn addresses() {
    let p = Process::acquired();
    let taken = p.buffer(VRAM, 2 * PAGE).va_addr;
    for (label, address) in [
        ("0", 0),
        ("misaligned", p.reserve(3 * PAGE) + 8),
        ("taken", taken),
        ("partly taken", taken + PAGE),
        ("next to a buffer", taken + 2 * PAGE),
        ("past the page table", 1 << 48),
        ("across its end", (1 << 48) - PAGE),
        ("wrapping", !0 << 12),
    ] {
        map_at(&p, label, GTT, address);
    }
    let doubled = GTT | AllocFlags::AQL_QUEUE_MEM;
    map_at(&p, "doubled", doubled, p.reserve(2 * PAGE));
    map_at(&p, "doubled, with its first half taken", doubled, taken + PAGE);
    map_at(&p, "doubled, with its second half taken", doubled, taken - PAGE);
}

fn below_the_aperture() {
    map_at(&Process::acquired(), "first page", GTT, PAGE);
}

fn above_the_aperture() {
    map_at(&Process::acquired(), "upper half", GTT, 1 << 47);
}

fn unreserved_addresses() {
    map_at(&Process::acquired(), "unreserved", GTT, UNMAPPED);
}

fn cpu_mappings() {
    let p = Process::acquired();
    let other_file = p.open_render();
    let public = if p.has_large_bar() { VRAM | AllocFlags::PUBLIC } else { VRAM };
    for (kind, flags) in
        [("VRAM", VRAM), ("public VRAM", public), ("GTT", GTT), ("userptr", USERPTR)]
    {
        let buffer = p.must(p.allocation(flags, 2 * PAGE));
        let whole = p.mapping(p.render, buffer.mmap_offset, 2 * PAGE);
        let private = Mapping { flags: libc::MAP_PRIVATE, ..whole };
        if let Some(address) = p.mmap(kind, whole) {
            note(&format!("{kind}: new contents"), format!("{:x}", p.read::<u32>(address)));
        }
        for (name, mapping) in [
            ("its start", Mapping { length: PAGE as usize, ..whole }),
            ("its end", Mapping { length: PAGE as usize, offset: whole.offset + PAGE, ..whole }),
            ("too long", Mapping { length: 3 * PAGE as usize, ..whole }),
            ("empty", Mapping { length: 0, ..whole }),
            ("misaligned", Mapping { offset: whole.offset + 8, ..whole }),
            ("read-only", Mapping { protection: libc::PROT_READ, ..whole }),
            ("inaccessible", Mapping { protection: libc::PROT_NONE, ..whole }),
            ("private", private),
            ("private and read-only", Mapping { protection: libc::PROT_READ, ..private }),
            ("private and inaccessible", Mapping { protection: libc::PROT_NONE, ..private }),
            ("through another file", Mapping { fd: other_file, ..whole }),
            ("through KFD", Mapping { fd: p.kfd, ..whole }),
        ] {
            p.mmap(&format!("{kind}: {name}"), mapping);
        }
        p.munmap(whole.address as u64, 3 * PAGE);
        p.must(freeing(buffer.handle));
    }
    p.mmap("offset 0", p.mapping(p.render, 0, PAGE));
    p.mmap("unknown offset", p.mapping(p.render, 1 << 44, PAGE));
}

fn doorbells_and_registers() {
    let p = Process::acquired();
    for (kind, flag, window, bytes) in [
        ("doorbells", AllocFlags::DOORBELL, 3 << 62, DOORBELL_BYTES),
        ("registers", AllocFlags::MMIO_REMAP, 0, PAGE),
    ] {
        let label = |step| format!("{kind}: {step}");
        let flags = flag | AllocFlags::WRITABLE | AllocFlags::COHERENT;
        p.call(&label("too long"), p.allocation(flags, bytes + PAGE));
        p.call(&label("too short"), p.allocation(flags, bytes / 2));
        if let Some(buffer) = p.call(&label("allocate"), p.allocation(flags, bytes)) {
            try_allocation(&p, &label("a second"), p.allocation(flags, bytes));
            p.call(&label("map"), p.gpu_mapping(buffer.handle));
            // Linux 6.1 unpins the buffer before it refuses, and later warns of a second unpinning.
            if !p.is_old() {
                p.call(&label("free while mapped"), freeing(buffer.handle));
            }
            p.call(&label("unmap"), p.gpu_unmapping(buffer.handle));
            p.call(&label("free"), freeing(buffer.handle));
        }
        let whole = p.mapping(p.kfd, window | u64::from(p.gpu_id) << 46, bytes);
        for (name, mapping) in [
            ("mmap", whole),
            ("mmap too long", Mapping { length: (bytes + PAGE) as usize, ..whole }),
            ("mmap one page", Mapping { length: PAGE as usize, ..whole }),
            ("mmap further on", Mapping { offset: whole.offset + PAGE, ..whole }),
            ("mmap of no GPU", Mapping { offset: window, ..whole }),
            ("mmap of an unknown GPU", Mapping { offset: whole.offset ^ 1 << 46, ..whole }),
        ] {
            p.mmap(&label(name), mapping);
        }
    }
}

fn private_doorbells() {
    let p = Process::acquired();
    let shared = p.mapping(p.kfd, 3 << 62 | u64::from(p.gpu_id) << 46, DOORBELL_BYTES);
    p.mmap("mmap", Mapping { flags: libc::MAP_PRIVATE, ..shared });
}

fn availability() {
    let p = Process::acquired();
    let ask = AvailableMemory { gpu_id: p.gpu_id, ..Default::default() };
    p.call("ask", ask);
    p.call("unknown GPU", AvailableMemory { gpu_id: UNKNOWN, ..ask });
    // The real driver frees an earlier case's memory some time after that process has ended.
    let start = loop {
        let before = p.must(ask).available;
        sleep(Duration::from_millis(500));
        if p.must(ask).available == before {
            break before;
        }
    };
    let taken =
        |label: &str| note(label, (start as i64 - p.must(ask).available as i64) / MIB as i64);
    for (label, flags, bytes) in [
        ("MiB taken by a page", VRAM, PAGE),
        ("and a second", VRAM, PAGE),
        ("and 3 MiB", VRAM, 3 * MIB),
        ("and GTT", GTT, 4 * MIB),
    ] {
        p.must(p.allocation(flags, bytes));
        taken(label);
    }
    p.gem_buffer(kfd_sys::drm::Domains::VRAM, 8 * MIB);
    taken("and a graphics driver's buffer");
}
