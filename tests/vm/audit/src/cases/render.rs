//! The render node: its queries, and buffers as a graphics driver has them.

use kfd_sys::Mapping;
use kfd_sys::drm::*;

use crate::buffers::{GTT, READ_WRITE_PAGES, SHARED_FILE, gem_creation, gem_mapping};
use crate::describe;
use crate::process::{MIB, PAGE, Process, UNKNOWN, UNMAPPED, note};

super::cases! { version queries device buffers metadata addresses addresses_beside_kfd }

fn version() {
    let p = Process::opened();
    let name = p.put(b"........");
    p.call("lengths", Version::default());
    p.call("part of the name", Version { name, name_len: 3, ..Default::default() });
    note("name", String::from_utf8_lossy(&p.read::<[u8; 8]>(name)));
    p.call("unmapped name", Version { name: UNMAPPED, name_len: 8, ..Default::default() });
}

fn ask(p: &Process, query: u32, return_size: u32) -> Info {
    Info { return_pointer: p.put(&[0u64; 64]), return_size, query, ..Default::default() }
}

fn queries() {
    let p = Process::opened();
    for (name, query) in [
        ("ACCEL_WORKING", query::ACCEL_WORKING),
        ("DEV_INFO", query::DEV_INFO),
        ("MEMORY", query::MEMORY),
        ("NUM_EVICTIONS", query::NUM_EVICTIONS),
        ("READ_MMR_REG", query::READ_MMR_REG),
        ("unknown query", UNKNOWN),
    ] {
        let short = ask(&p, query, 1);
        p.call(name, ask(&p, query, 512));
        p.call(&format!("{name}: one byte"), short);
        note(&format!("{name}: past that byte"), p.read::<u64>(short.return_pointer) >> 8);
        p.call(&format!("{name}: no room"), ask(&p, query, 0));
        p.call(&format!("{name}: null"), Info { return_pointer: 0, ..short });
        p.call(&format!("{name}: unmapped"), Info { return_pointer: UNMAPPED, ..short });
    }
    for (label, first, count) in [
        ("address configuration", 0x263e, 1),
        ("unknown register", 1, 1),
        ("129 registers", 0x263e, 129),
    ] {
        let read = Info { parameters: [first, count, !0, 0], ..ask(&p, query::READ_MMR_REG, 4) };
        p.call(label, read);
        note(&format!("{label}: value"), format!("{:x}", p.read::<u32>(read.return_pointer)));
    }
}

fn device() {
    let p = Process::opened();
    let answer = |query| p.must(ask(&p, query, 512)).return_pointer;
    note("working", p.read::<u32>(answer(query::ACCEL_WORKING)));
    let info: DeviceInfo = p.read(answer(query::DEV_INFO));
    describe::fields(&info).iter().for_each(|(field, value)| note(field, value));
    let heap: HeapInfo = p.read(answer(query::MEMORY));
    note("VRAM is the topology's", heap.total_heap_size == p.vram_property("size_in_bytes"));
    note("some is usable", (1..=heap.total_heap_size).contains(&heap.usable_heap_size));
    note("3/4 can be one buffer", heap.max_allocation == heap.usable_heap_size * 3 / 4);
}

fn buffers() {
    let p = Process::opened();
    for (kind, domains) in [("VRAM", Domains::VRAM), ("GTT", Domains::GTT)] {
        let label = |step| format!("{kind}: {step}");
        for size in [0, 1, 1 << 40] {
            p.call(&format!("{kind}: {size:#x} bytes"), gem_creation(domains, size));
        }
        let handle = p.gem_buffer(domains, 2 * PAGE);
        let offset = GemMmap { handle_or_offset: handle.into() };
        if let Some(GemMmap { handle_or_offset }) = p.call(&label("offset"), offset) {
            let whole = p.mapping(p.render, handle_or_offset, 2 * PAGE);
            p.mmap(&label("mmap"), whole);
            p.mmap(&label("mmap too long"), Mapping { length: 3 * PAGE as usize, ..whole });
            p.mmap(&label("mmap through another file"), Mapping { fd: p.open_render(), ..whole });
        }
        p.call(&label("export with a bad flag"), PrimeExport { handle, flags: 1, fd: 0 });
        p.call(&label("export"), PrimeExport { handle, flags: SHARED_FILE, fd: 0 });
        p.call_on(p.open_render(), &label("close in another file"), GemClose { handle, pad: 0 });
        p.call(&label("close"), GemClose { handle, pad: 0 });
        p.call(&label("close again"), GemClose { handle, pad: 0 });
        p.call(&label("offset when closed"), offset);
        p.call(&label("export when closed"), PrimeExport { handle, flags: 0, fd: 0 });
    }
    p.call("close handle 0", GemClose::default());
}

fn metadata() {
    let p = Process::opened();
    let handle = p.gem_buffer(Domains::VRAM, PAGE);
    let get = GemMetadata {
        handle,
        op: metadata_op::GET_METADATA,
        data_size_bytes: 77,
        ..Default::default()
    };
    let mut set = GemMetadata { op: metadata_op::SET_METADATA, data_size_bytes: 8, ..get };
    set.data_and_padding[0][..3].copy_from_slice(&[1, 2, 3]);
    p.call("get none", get);
    p.call("set", set);
    p.call("get", get);
    p.call("set too much", GemMetadata { data_size_bytes: 257, ..set });
    p.call("set none", GemMetadata { data_size_bytes: 0, ..set });
    p.call("get again", get);
    p.call("unknown buffer", GemMetadata { handle: UNKNOWN, ..get });
    p.call("unknown operation", GemMetadata { op: 3, ..get });
}

fn addresses() {
    let p = Process::opened();
    let [handle, other] = [Domains::VRAM, Domains::GTT].map(|it| p.gem_buffer(it, 4 * PAGE));
    let start = p.reserve(MIB);
    let map = gem_mapping(handle, start, 2 * PAGE);
    let unmap = GemVa { operation: va_op::UNMAP, flags: VaFlags::empty(), ..map };
    for (label, change) in [
        ("unknown buffer", GemVa { handle: UNKNOWN, ..map }),
        ("unknown operation", GemVa { operation: 0, ..map }),
        ("unknown flag", GemVa { flags: VaFlags::from_bits_retain(1 << 20), ..map }),
        ("sparse with rights", GemVa { flags: READ_WRITE_PAGES | VaFlags::PAGE_PRT, ..map }),
        ("address 0", GemVa { va_address: 0, ..map }),
        ("in the hole", GemVa { va_address: 1 << 47, ..map }),
        ("misaligned address", GemVa { va_address: start + 8, ..map }),
        ("misaligned size", GemVa { map_size: 100, ..map }),
        ("misaligned offset", GemVa { offset_in_bo: 8, ..map }),
        ("empty", GemVa { map_size: 0, ..map }),
        ("past the buffer", GemVa { offset_in_bo: 3 * PAGE, ..map }),
        ("wrapping offset", GemVa { offset_in_bo: !0 << 12, ..map }),
        ("wrapping size", GemVa { map_size: !0 << 12, ..map }),
        ("unmap first", unmap),
        ("map", map),
        ("map again", map),
        ("overlap", GemVa { handle: other, va_address: start + PAGE, ..map }),
        ("the same pages elsewhere", GemVa { va_address: start + 2 * PAGE, ..map }),
        ("unmap its middle", GemVa { va_address: start + PAGE, ..unmap }),
        ("unmap with another buffer", GemVa { handle: other, ..unmap }),
        ("unmap with another size", GemVa { map_size: PAGE, va_address: start + 8, ..unmap }),
        ("unmap again", unmap),
        ("second page of addresses", GemVa { va_address: PAGE, ..map }),
        ("lowest address", GemVa { va_address: 64 << 10, ..map }),
    ] {
        p.call(label, change);
    }
    p.must(GemClose { handle, pad: 0 });
    p.call("where a closed buffer was", gem_mapping(other, start + 2 * PAGE, PAGE));
}

fn addresses_beside_kfd() {
    let p = Process::acquired();
    let (handle, buffer) = (p.gem_buffer(Domains::VRAM, PAGE), p.buffer(GTT, PAGE));
    let map = gem_mapping(handle, buffer.va_addr, PAGE);
    p.call("over KFD's buffer", map);
    p.call("unmap KFD's buffer", GemVa { operation: va_op::UNMAP, ..map });
    p.must(p.gpu_unmapping(buffer.handle));
    p.call("where it was", map);
    p.call("KFD's buffer over that", p.gpu_mapping(buffer.handle));
}
