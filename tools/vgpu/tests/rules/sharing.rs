//! I: sharing. Two machines with the same GPUs stand for two processes on one.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::FileExt;

use kfd_sys::Ioctl;
use kfd_sys::drm::{self, Domains, VaFlags, metadata_op, va_op};

use crate::harness::*;

const READ_WRITE: VaFlags = VaFlags::PAGE_READABLE.union(VaFlags::PAGE_WRITEABLE);

fn export(process: &Process, Buffer { handle, .. }: Buffer) -> Result<File, Errno> {
    let answer = process.call(kfd::ExportDmabuf { handle, ..Default::default() })?;
    // SAFETY: the descriptor is new.
    Ok(unsafe { File::from_raw_fd(answer.dmabuf_fd as RawFd) })
}

fn describe(process: &Process, dmabuf: &File) -> Result<kfd::GetDmabufInfo, Errno> {
    process.call(kfd::GetDmabufInfo { dmabuf_fd: dmabuf.as_raw_fd() as u32, ..Default::default() })
}

fn import(process: &Process, gpu: usize, dmabuf: &File, bytes: u64) -> Result<Buffer, Errno> {
    let place = process.host_memory(bytes);
    let (gpu_id, dmabuf_fd) = (process.gpus[gpu].id, dmabuf.as_raw_fd() as u32);
    let request = kfd::ImportDmabuf { va_addr: place.address, handle: 0, gpu_id, dmabuf_fd };
    Ok(Buffer { handle: process.call(request)?.handle, ..place })
}

/// An open render node.
#[derive(Clone, Copy)]
struct Render<'a>(&'a Process, RawFd);

impl<'a> Render<'a> {
    fn acquired(process: &'a Process, gpu: usize) -> Self {
        Self(process, process.gpus[gpu].render)
    }

    fn call<T: Ioctl>(self, mut argument: T) -> Result<T, Errno> {
        self.0.request(self.1, T::REQUEST, &mut argument).map(|()| argument)
    }

    fn import(self, dmabuf: &File) -> u32 {
        self.call(drm::PrimeImport { fd: dmabuf.as_raw_fd(), ..Default::default() }).unwrap().handle
    }

    fn map(
        self,
        handle: u32,
        place: Buffer,
        offset_in_bo: u64,
        flags: VaFlags,
    ) -> Result<(), Errno> {
        let (operation, va_address, map_size) = (va_op::MAP, place.address, place.bytes);
        self.call(drm::GemVa {
            handle,
            pad: 0,
            operation,
            flags,
            va_address,
            offset_in_bo,
            map_size,
        })
        .map(drop)
    }

    fn unmap(self, handle: u32, va_address: u64) -> Result<(), Errno> {
        self.call(drm::GemVa { handle, operation: va_op::UNMAP, va_address, ..Default::default() })
            .map(drop)
    }

    fn mmap(self, handle: u32, place: Buffer) -> Result<(), Errno> {
        let answer = self.call(drm::GemMmap { handle_or_offset: handle.into() })?;
        self.0.mmap_device(place, self.1, answer.handle_or_offset)
    }

    /// A page of VRAM as a graphics driver exports it.
    fn graphics_buffer(self, metadata: u32) -> File {
        let request =
            drm::GemCreate { bo_size: PAGE, domains: Domains::VRAM, ..Default::default() };
        let handle = self.call(request).unwrap().bo_size as u32;
        let mut note =
            drm::GemMetadata { handle, op: metadata_op::SET_METADATA, ..Default::default() };
        (note.data_size_bytes, note.data_and_padding[0][0]) = (4, metadata);
        self.call(note).unwrap();
        let fd = self.call(drm::PrimeExport { handle, ..Default::default() }).unwrap().fd;
        self.call(drm::GemClose { handle, pad: 0 }).unwrap();
        // SAFETY: the descriptor is new.
        unsafe { File::from_raw_fd(fd) }
    }
}

/// VRAM at no address.
fn physical_memory(process: &Process, bytes: u64) -> File {
    let buffer = process.allocate_at(0, COARSE, Buffer { bytes, ..Buffer::default() }).unwrap();
    export(process, buffer).unwrap()
}

fn word_at(dmabuf: &File, offset: u64) -> u64 {
    let mut bytes = [0; 8];
    dmabuf.read_exact_at(&mut bytes, offset).unwrap();
    u64::from_ne_bytes(bytes)
}

#[test]
fn i1_a_dmabuf_joins_two_processes_and_outlives_its_exporter() {
    for (target, kernel) in TARGETS.into_iter().zip(RECENT_KERNELS.into_iter().cycle()) {
        let [exporter, importer] = [(); 2].map(|()| Process::start(target, kernel));
        let buffer = exporter.buffer(COARSE, PAGE);
        let dmabuf = export(&exporter, buffer).unwrap();
        let imported = import(&importer, 0, &dmabuf, PAGE).unwrap();
        drop(dmabuf);
        importer.map(imported, 0).unwrap();
        importer.assert_reaches(imported.address, buffer);
        exporter.assert_writable(buffer);

        let last = buffer.read::<u64>(0);
        exporter.unmap(buffer, 0).and(exporter.free(buffer)).unwrap();
        exporter.munmap(buffer);
        drop(exporter);
        let to = importer.buffer(SYSTEM, PAGE);
        let copy = importer.code().dispatch("copy", &[to.address, imported.address]);
        assert_eq!((importer.queue().run(copy), to.read(0)), (Done, last));

        importer.unmap(imported, 0).unwrap();
        assert_eq!(importer.gpu_store(imported.address, 1), NotPresent(imported.address));
    }
}

#[test]
fn i2_a_dmabuf_is_the_whole_buffer_and_no_other() {
    let process = Process::acquired("gfx906,gfx1100", "");
    let [before, buffer, after] =
        [(); 3].map(|()| process.allocate_on(1, SYSTEM, 3 * PAGE).unwrap());
    for (value, each) in (1u64..).zip([before, buffer, after]) {
        each.write(2 * PAGE, value);
    }
    let mut dmabuf = export(&process, buffer).unwrap();
    assert_eq!([before, buffer, after].map(|each| each.read::<u64>(2 * PAGE)), [1, 2, 3]);
    buffer.write(0, 4u64);
    assert_eq!([0, 2 * PAGE].map(|offset| word_at(&dmabuf, offset)), [4, 2]);
    assert_eq!(dmabuf.seek(SeekFrom::End(0)).unwrap(), 3 * PAGE);
    let facts = describe(&process, &dmabuf).unwrap();
    assert_eq!((facts.size, facts.gpu_id, facts.flags), (3 * PAGE, process.gpus[1].id, GTT));
}

#[test]
fn i2_a_dmabuf_does_not_say_that_it_is_public() {
    let process = Process::acquired("gfx1030", "");
    let dmabuf = export(&process, process.allocate(COARSE | PUBLIC, PAGE).unwrap()).unwrap();
    assert_eq!(describe(&process, &dmabuf).unwrap().flags, VRAM);
}

#[test]
fn i2_only_vram_and_gtt_are_shared() {
    let process = Process::acquired("gfx1030", "");
    for flags in [COARSE, SYSTEM] {
        let dmabuf = export(&process, process.buffer(flags, PAGE)).unwrap();
        assert!(import(&process, 0, &dmabuf, PAGE).is_ok());
    }
    assert_eq!(export(&process, process.buffer(USERPTR | WRITABLE, PAGE)).err(), Some(EPERM));
    assert_eq!(export(&process, Buffer::default()).err(), Some(EINVAL));
    let other = File::open("/dev/null").unwrap();
    assert_eq!(describe(&process, &other), Err(EINVAL));
    assert_eq!(import(&process, 0, &other, PAGE), Err(EINVAL));
}

#[test]
fn i2_freeing_an_import_and_its_original_takes_another_buffers_handle() {
    for (kernel, is_exported_early) in
        RECENT_KERNELS.into_iter().flat_map(|it| [(it, false), (it, true)])
    {
        let process = Process::acquired("gfx1100", kernel);
        let original = process.allocate(COARSE, PAGE).unwrap();
        let imported = import(&process, 0, &export(&process, original).unwrap(), PAGE).unwrap();
        process.free(imported).unwrap();
        let bystander = process.allocate(COARSE, 2 * PAGE).unwrap();
        let pages = || Ok(describe(&process, &export(&process, bystander)?)?.size / PAGE);
        if is_exported_early {
            assert_eq!(pages(), Ok(2));
        }
        process.free(original).unwrap();
        assert_eq!(pages(), if is_exported_early { Ok(2) } else { Err(ENOENT) });
        process.allocate(COARSE, 3 * PAGE).unwrap();
        assert_eq!(pages(), Ok(if is_exported_early { 2 } else { 3 }));
    }
}

#[test]
fn i2_metadata_needs_room_and_an_old_kernel_imports_on_the_owner_alone() {
    for kernel in KERNELS {
        let process = Process::acquired("gfx906,gfx1100", kernel);
        let dmabuf = Render::acquired(&process, 1).graphics_buffer(0x1234_5678);
        let mut metadata = 0u32;
        let mut facts = kfd::GetDmabufInfo {
            dmabuf_fd: dmabuf.as_raw_fd() as u32,
            metadata_ptr: &raw mut metadata as u64,
            ..Default::default()
        };
        assert_eq!((process.call_in_place(&mut facts), facts.metadata_size), (Err(EINVAL), 4));
        assert_eq!((process.call_in_place(&mut facts), metadata), (Ok(()), 0x1234_5678));
        assert!(import(&process, 1, &dmabuf, PAGE).is_ok());
        assert_eq!(
            import(&process, 0, &dmabuf, PAGE).err(),
            (kernel == OLD_KERNEL).then_some(EINVAL)
        );
    }
}

#[test]
fn i2_metadata_that_is_set_after_an_export_reaches_every_holder() {
    let processes = [(); 2].map(|()| Process::start("gfx1100", ""));
    let renders = processes.each_ref().map(|process| Render::acquired(process, 0));
    let dmabuf = renders[0].graphics_buffer(1);
    let request = drm::PrimeImport { fd: dmabuf.as_raw_fd(), ..Default::default() };
    let handles = renders.map(|render| render.call(request).unwrap().handle);
    let request =
        |holder: usize, op| drm::GemMetadata { handle: handles[holder], op, ..Default::default() };
    for (writer, bytes, word) in [(0, 4, 2), (1, 256, 3), (0, 0, 0)] {
        let mut note = request(writer, metadata_op::SET_METADATA);
        (note.data_size_bytes, note.data_and_padding[0][0]) = (bytes, word);
        renders[writer].call(note).unwrap();
        for (reader, render) in renders.iter().enumerate() {
            let seen = render.call(request(reader, metadata_op::GET_METADATA)).unwrap();
            assert_eq!((seen.data_size_bytes, seen.data_and_padding[0][0]), (bytes, word));
        }
    }
}

#[test]
fn an_importer_learns_a_buffers_size_and_domain() {
    let process = Process::start("gfx1100", "");
    let render = Render::acquired(&process, 0);
    let dmabuf = render.graphics_buffer(1);
    let request = drm::PrimeImport { fd: dmabuf.as_raw_fd(), ..Default::default() };
    let (handle, op) = (render.call(request).unwrap().handle, drm::gem_op::GET_GEM_CREATE_INFO);
    let mut info = drm::GemCreate::default();
    render.call(drm::GemOp { handle, op, value: &raw mut info as u64 }).unwrap();
    assert_eq!((info.bo_size, info.domains), (PAGE, Domains::VRAM));
}

#[test]
fn i3_only_the_acquired_render_node_maps_for_queues() {
    for target in TARGETS {
        let process = Process::start(target, "");
        let dmabuf = physical_memory(&process, 2 * PAGE);
        let (acquired, other) =
            (Render::acquired(&process, 0), Render(&process, process.open_render(0)));
        let [here, there] = [acquired, other].map(|render| {
            let place = process.host_memory(PAGE);
            render.map(render.import(&dmabuf), place, PAGE, READ_WRITE).unwrap();
            place.address
        });
        assert_eq!((process.gpu_store(here, 7), word_at(&dmabuf, PAGE)), (Done, 7));
        assert_eq!(process.gpu_store(there, 8), NotPresent(there));
        process.close(other.1);
    }
}

#[test]
fn i3_a_mapping_is_whole_free_pages_with_the_rights_it_was_given() {
    let process = Process::start("gfx1100", "");
    let (render, place) = (Render::acquired(&process, 0), process.host_memory(PAGE));
    let handle = render.import(&physical_memory(&process, PAGE));
    assert_eq!(render.map(handle, place, PAGE, READ_WRITE), Err(EINVAL));
    assert_eq!(render.map(handle, place.from(8), 0, READ_WRITE), Err(EINVAL));
    assert_eq!(render.map(handle, process.buffer(SYSTEM, PAGE), 0, READ_WRITE), Err(EINVAL));
    assert_eq!(render.map(handle + 1, place, 0, READ_WRITE), Err(ENOENT));

    render.map(handle, place, 0, READ_WRITE).and(render.mmap(handle, place)).unwrap();
    process.assert_writable(place);
    assert_eq!(render.map(handle, place, 0, VaFlags::PAGE_READABLE), Err(EINVAL));
    assert_eq!([(); 2].map(|()| render.unmap(handle, place.address)), [Ok(()), Err(ENOENT)]);
    render.map(handle, place, 0, VaFlags::PAGE_READABLE).unwrap();
    assert_eq!(process.gpu_store(place.address, 1), ReadOnly(place.address));
}

#[test]
fn i3_a_mapping_made_during_an_eviction_is_never_written() {
    let process = Process::start("gfx1100", "vram=64M");
    let (render, dmabuf) = (Render::acquired(&process, 0), physical_memory(&process, 8 << 20));
    let (handle, [during, after]) =
        (render.import(&dmabuf), [(); 2].map(|()| process.host_memory(PAGE)));
    let hog = drm::GemCreate { bo_size: 60 << 20, domains: Domains::VRAM, ..Default::default() };
    render.call(hog).unwrap();
    render.map(handle, during, 0, READ_WRITE).unwrap();
    // KFD's mapping of any buffer brings the page tables back.
    process.buffer(COARSE, PAGE);
    render.map(handle, after, 0, READ_WRITE).unwrap();
    assert_eq!(process.gpu_store(after.address, 7), Done);
    assert_eq!(process.gpu_store(during.address, 8), NotPresent(during.address));
}

#[test]
fn i3_one_close_ends_every_import_of_a_buffer() {
    let process = Process::start("gfx906", "");
    let (render, place) = (Render::acquired(&process, 0), process.host_memory(PAGE));
    let dmabuf = physical_memory(&process, PAGE);
    let [first, second] = [(); 2].map(|()| render.import(&dmabuf));
    render.map(first, place, 0, READ_WRITE).unwrap();
    assert_eq!(process.gpu_store(place.address, 1), Done);
    render.call(drm::GemClose { handle: second, pad: 0 }).unwrap();
    assert_eq!(process.gpu_store(place.address, 1), NotPresent(place.address));
}

#[test]
fn i3_the_cpu_maps_through_the_owner() {
    let process = Process::acquired("gfx906,gfx1100", "");
    let dmabuf = physical_memory(&process, PAGE);
    let outcomes = [0, 1].map(|gpu| {
        let render = Render::acquired(&process, gpu);
        process.judge(render.mmap(render.import(&dmabuf), process.host_memory(PAGE)))
    });
    assert_eq!(outcomes, [Done, Objected("I3")]);
}

#[test]
fn i3_an_old_kernel_does_not_look_after_such_mappings() {
    for (kernel, outcome) in KERNELS.into_iter().zip([Objected("I3"), Done, Done]) {
        let process = Process::acquired("gfx1030", kernel);
        let render = Render::acquired(&process, 0);
        let handle = render.import(&render.graphics_buffer(0));
        let mapped = render.map(handle, process.host_memory(PAGE), 0, READ_WRITE);
        assert_eq!(process.judge(mapped), outcome);
    }
}

#[test]
fn svm_stays_out_of_what_a_render_node_mapped() {
    let process = Process::start("gfx1100", "");
    let (render, place) = (Render::acquired(&process, 0), process.host_memory(PAGE));
    let handle = render.import(&physical_memory(&process, PAGE));
    render.map(handle, place, 0, READ_WRITE).unwrap();
    assert_eq!(process.svm_share(place), Err(EADDRINUSE));
    render.unmap(handle, place.address).unwrap();
    assert_eq!(process.svm_share(place), Ok(()));
}

#[test]
fn a_graphics_buffer_is_dirty_unless_it_is_cleared_and_fits_its_domain() {
    let process = Process::start("gfx1100", "gtt=64M");
    let render = Render::acquired(&process, 0);
    assert_eq!(word_at(&render.graphics_buffer(0), 0), u64::from_ne_bytes([0xdb; 8]));
    let create = |domains, bo_size, domain_flags| {
        render.call(drm::GemCreate { bo_size, domains, domain_flags, ..Default::default() })
    };
    let handle =
        create(Domains::VRAM, PAGE, drm::CreateFlags::VRAM_CLEARED).unwrap().bo_size as u32;
    let fd = render.call(drm::PrimeExport { handle, ..Default::default() }).unwrap().fd;
    // SAFETY: the descriptor is new.
    assert_eq!(word_at(&unsafe { File::from_raw_fd(fd) }, 0), 0);
    assert_eq!(create(Domains::GTT, 64 << 20, drm::CreateFlags::empty()).err(), Some(ENOMEM));
    assert!(create(Domains::VRAM, 64 << 20, drm::CreateFlags::empty()).is_ok());
}
