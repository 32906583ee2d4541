//! Dmabufs, through KFD, through the render node, and as files.

use std::os::fd::{BorrowedFd, RawFd};

use kfd_sys::Mapping;
use kfd_sys::drm::{
    Domains, GemClose, GemCreate, GemMetadata, GemMmap, GemOp, PrimeImport, gem_op, metadata_op,
};
use kfd_sys::kfd::*;
use nix::fcntl::{FcntlArg, fcntl};
use nix::unistd::{Whence, lseek};

use crate::buffers::{GTT, USERPTR, VRAM, export, freeing};
use crate::process::{PAGE, Process, UNKNOWN, UNMAPPED, note};

super::cases! { exporting describing importing importing_to_a_render_node handles_of_freed_imports }

fn information(fd: RawFd) -> GetDmabufInfo {
    GetDmabufInfo { dmabuf_fd: fd as u32, ..Default::default() }
}

fn examine_file(p: &Process, label: &str, fd: RawFd, bytes: u64) {
    // SAFETY: the case keeps the descriptor open.
    let file = unsafe { BorrowedFd::borrow_raw(fd) };
    note(&format!("{label}: length"), format!("{:?}", lseek(file, 0, Whence::SeekEnd)));
    note(&format!("{label}: closes at exec"), format!("{:?}", fcntl(file, FcntlArg::F_GETFD)));
    let whole = p.mapping(fd, 0, bytes);
    p.mmap(&format!("{label}: mmap"), whole);
    p.mmap(&format!("{label}: mmap to read"), Mapping { protection: libc::PROT_READ, ..whole });
    p.mmap(&format!("{label}: mmap its end"), p.mapping(fd, bytes - PAGE, PAGE));
    p.mmap(&format!("{label}: mmap past its end"), p.mapping(fd, PAGE, bytes));
}

fn exporting() {
    let p = Process::acquired();
    for (kind, flags) in [
        ("VRAM", VRAM),
        ("GTT", GTT),
        ("read-only GTT", GTT - AllocFlags::WRITABLE),
        ("userptr", USERPTR),
    ] {
        let handle = p.must(p.allocation(flags, PAGE + 1)).handle;
        let Some(ExportDmabuf { dmabuf_fd, .. }) = p.call(kind, export(handle)) else { continue };
        p.call(&format!("{kind}: describe"), information(dmabuf_fd as RawFd));
        examine_file(&p, kind, dmabuf_fd as RawFd, 2 * PAGE);
        p.call(
            &format!("{kind}: again, with no flags"),
            ExportDmabuf { flags: 0, ..export(handle) },
        );
        p.call(&format!("{kind}: free"), freeing(handle));
        p.call(&format!("{kind}: when freed"), export(handle));
        p.call(&format!("{kind}: import when freed"), p.import(dmabuf_fd as RawFd, 2 * PAGE));
    }
    p.call("handle 0", export(0));
}

fn describing() {
    let p = Process::acquired();
    p.call("closed descriptor", information(UNKNOWN as RawFd));
    p.call("another file", information(p.render));
    for (kind, domains) in [("VRAM", Domains::VRAM), ("GTT", Domains::GTT)] {
        let fd = p.graphics_dmabuf(p.gem_buffer(domains, 2 * PAGE));
        p.call(kind, GetDmabufInfo { metadata_size: 64, ..information(fd) });
        examine_file(&p, kind, fd, 2 * PAGE);
    }
    let handle = p.gem_buffer(Domains::VRAM, PAGE);
    let op = metadata_op::SET_METADATA;
    let data_and_padding = [[5; 13]; 5];
    p.must(GemMetadata { handle, op, data_size_bytes: 8, data_and_padding, ..Default::default() });
    let (fd, room) = (p.graphics_dmabuf(handle), p.put(&[0u32; 4]));
    for (label, metadata_ptr, metadata_size) in [
        ("metadata with no room", 0, 0),
        ("metadata with no place", 0, 16),
        ("metadata with little room", room, 4),
        ("metadata to unmapped memory", UNMAPPED, 16),
        ("metadata", room, 16),
    ] {
        p.call(label, GetDmabufInfo { metadata_ptr, metadata_size, ..information(fd) });
    }
    note("its bytes", format!("{:?}", p.read::<[u32; 4]>(room)));

    let value = p.put(&GemCreate::default());
    let query = GemOp { handle, op: gem_op::GET_GEM_CREATE_INFO, value };
    p.call("how an unknown buffer was made", GemOp { handle: UNKNOWN, ..query });
    p.call("how it was made, to unmapped memory", GemOp { value: UNMAPPED, ..query });
    p.call("how it was made", query);
    let made: GemCreate = p.read(value);
    note("its size and place", format!("{} {:?}", made.bo_size, made.domains));
}

fn importing() {
    let p = Process::acquired();
    p.call("closed descriptor", p.import(UNKNOWN as RawFd, PAGE));
    p.call("another file", p.import(p.render, PAGE));
    for (kind, domains) in [("VRAM", Domains::VRAM), ("GTT", Domains::GTT)] {
        let label = |step| format!("{kind}: {step}");
        let fd = p.graphics_dmabuf(p.gem_buffer(domains, PAGE));
        p.call(&label("unknown GPU"), ImportDmabuf { gpu_id: UNKNOWN, ..p.import(fd, PAGE) });
        let first = p.must(p.import(fd, PAGE)).handle;
        let second = p.call(&label("twice"), p.import(fd, PAGE)).unwrap_or_default().handle;
        let nowhere = p.must(ImportDmabuf { va_addr: 0, ..p.import(fd, PAGE) }).handle;
        p.close(fd);
        p.call(&label("map with no address"), p.gpu_mapping(nowhere));
        p.call(&label("map"), p.gpu_mapping(first));
        p.call(&label("unmap the second"), p.gpu_unmapping(second));
        p.call(&label("map the second"), p.gpu_mapping(second));
        p.call(&label("export"), export(first));
        p.call(&label("free while mapped"), freeing(first));
        p.call(&label("unmap"), p.gpu_unmapping(first));
        p.call(&label("free"), freeing(first));
    }
}

fn importing_to_a_render_node() {
    let p = Process::acquired();
    let import = |fd| PrimeImport { fd, ..Default::default() };
    p.call("closed descriptor", import(UNKNOWN as RawFd));
    p.call("another file", import(p.kfd));
    let (fd, other_file) = (p.graphics_dmabuf(p.gem_buffer(Domains::VRAM, PAGE)), p.open_render());
    p.call("its own buffer", import(fd));
    p.call_on(other_file, "in another file", import(fd));
    p.call_on(other_file, "there again", import(fd));
    p.call_on(other_file, "close there", GemClose { handle: 1, pad: 0 });
    p.call_on(other_file, "close there again", GemClose { handle: 1, pad: 0 });
    let buffer = p.must(p.allocation(GTT, PAGE));
    let Some(exported) = p.call("export KFD's", export(buffer.handle)) else { return };
    let handle = p.must(import(exported.dmabuf_fd as RawFd)).handle;
    let offset = p.must(GemMmap { handle_or_offset: handle.into() }).handle_or_offset;
    note("its offset is KFD's", offset == buffer.mmap_offset);
    p.call("free KFD's", freeing(buffer.handle));
    p.mmap("mmap through the handle", p.mapping(p.render, offset, PAGE));
    p.call("close", GemClose { handle, pad: 0 });
}

/// KFD has one GEM handle for a buffer and its imports, and each `FREE` deletes it (I2). The second
/// deletes the handle of whichever buffer has got the number since.
fn handles_of_freed_imports() {
    let p = Process::acquired();
    let original = p.must(p.allocation(GTT, PAGE)).handle;
    let Some(exported) = p.call("export", export(original)) else { return };
    p.must(freeing(p.must(p.import(exported.dmabuf_fd as RawFd, PAGE)).handle));
    p.call("export after an import is freed", export(original));
    // Earlier processes may have left lower numbers free, so it takes a few buffers to reach that one.
    let bystanders = [(); 16].map(|()| p.must(p.allocation(GTT, 2 * PAGE)).handle);
    p.must(freeing(original));
    p.must(p.allocation(GTT, 3 * PAGE));
    let bytes = |handle| p.must(information(p.must(export(handle)).dmabuf_fd as RawFd)).size;
    let wrong = bystanders.into_iter().filter(|&handle| bytes(handle) != 2 * PAGE).count();
    note("exports that give another buffer", wrong);
}
