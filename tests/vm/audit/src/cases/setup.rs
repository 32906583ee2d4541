//! The calls that set a process up, and how any ioctl is dispatched.

use std::fs::File;
use std::os::fd::IntoRawFd;

use kfd_sys::kfd::*;
use kfd_sys::{DeviceFile, Driver, Ioctl, Linux, drm};

use crate::buffers::{GTT, gem_mapping};
use crate::describe;
use crate::process::{PAGE, Process, UNKNOWN, UNMAPPED, note};
use crate::queues::{DOORBELL_BYTES, destruction, event};

super::cases! {
    dispatching before_acquiring acquiring acquiring_a_used_file reopening apertures policy clocks
    handlers tiling runtime_enable xnack
}

fn dispatching() {
    let p = Process::acquired();
    let with_size = |request: u32, size: u32| request & !(0x3fff << 16) | size << 16;
    let version =
        |label, fd, request| p.call_at::<GetVersion>(fd, label, request, p.put(&[7u32; 8]));
    version("version", p.kfd, GetVersion::REQUEST);
    version("short struct", p.kfd, with_size(GetVersion::REQUEST, 4));
    version("empty struct", p.kfd, with_size(GetVersion::REQUEST, 0));
    version("another type byte", p.kfd, GetVersion::REQUEST ^ 0x100);
    version("no direction", p.kfd, GetVersion::REQUEST & !(3 << 30));
    version("on the render node", p.render, GetVersion::REQUEST);
    for (label, number) in [("number 0", 0), ("number 0x7f", 0x7f), ("AMD's IPC call", 0x80)] {
        version(label, p.kfd, GetVersion::REQUEST & !0xff | number);
    }
    let long = p.put(&[7u32; 8]);
    p.call_at::<GetVersion>(p.kfd, "long struct", with_size(GetVersion::REQUEST, 16), long);
    note("its tail", format!("{:?}", p.read::<[u32; 4]>(long + 8)));
    p.call_at::<GetVersion>(p.kfd, "unmapped answer", GetVersion::REQUEST, UNMAPPED);
    p.call_at::<SetEvent>(p.kfd, "unmapped argument", SetEvent::REQUEST, UNMAPPED);
    p.call_at::<drm::GemClose>(p.render, "unmapped DRM argument", drm::GemClose::REQUEST, UNMAPPED);
    let unknown = drm::GemClose::REQUEST | 0x9f;
    p.call_at::<drm::GemClose>(p.render, "unknown DRM call", unknown, p.put(&0u64));
    note("missing render node", describe::outcome(&Linux.open(DeviceFile::Render(191))));
}

fn before_acquiring() {
    let p = Process::opened();
    let (gpu_id, handle) = (p.gpu_id, u64::from(p.gpu_id) << 32);
    p.call("allocate", p.allocation(GTT, PAGE));
    p.call("map", p.gpu_mapping(handle));
    p.call("unmap", p.gpu_unmapping(handle));
    p.call("free", FreeMemory { handle });
    p.call("import", p.import(p.kfd, PAGE));
    p.call("available", AvailableMemory { gpu_id, ..Default::default() });
    p.call("policy", p.policy());
    p.call("trap handler", SetTrapHandler { gpu_id, ..Default::default() });
    p.call("scratch", SetScratchBackingVa { gpu_id, ..Default::default() });
    p.call("clocks", GetClockCounters { gpu_id, ..Default::default() });
    p.call("queue", CreateQueue { gpu_id, queue_type: queue_type::SDMA, ..Default::default() });
    p.call("event page", CreateEvent { event_page_offset: handle, ..event(event_type::SIGNAL) });
    p.call("memory event", event(event_type::MEMORY));
    p.mmap("registers", p.mapping(p.kfd, u64::from(gpu_id) << 46, PAGE));
    p.mmap("doorbells", p.mapping(p.kfd, 3 << 62 | u64::from(gpu_id) << 46, DOORBELL_BYTES));
}

fn acquiring() {
    let p = Process::opened();
    let with_file = |fd| AcquireVm { drm_fd: fd as u32, ..p.acquisition() };
    let null = File::open("/dev/null").expect("/dev/null opens").into_raw_fd();
    p.call("closed descriptor", with_file(UNKNOWN as i32));
    p.call("KFD's descriptor", with_file(p.kfd));
    p.call("another file", with_file(null));
    p.call("unknown GPU", AcquireVm { gpu_id: UNKNOWN, ..p.acquisition() });
    p.call("first", p.acquisition());
    p.call("again", p.acquisition());
    p.call("second open", with_file(p.open_render()));
    p.call("another file afterwards", with_file(null));
    p.call("closed descriptor afterwards", with_file(UNKNOWN as i32));
}

fn acquiring_a_used_file() {
    let p = Process::opened();
    p.must(gem_mapping(p.gem_buffer(drm::Domains::GTT, PAGE), p.reserve(PAGE), PAGE));
    p.call("acquire", p.acquisition());
}

fn reopening() {
    let mut p = Process::acquired();
    let (page, event_id) = p.event_page();
    p.close(p.kfd);
    p.close(p.render);
    (p.kfd, p.render) = (Linux.open(DeviceFile::Kfd).expect("/dev/kfd opens"), p.open_render());
    p.call("acquire", p.acquisition());
    p.call("old event", SetEvent { event_id, pad: 0 });
    p.call("old buffer", p.gpu_unmapping(page.handle));
    if let Some(buffer) = p.call("allocate", p.allocation(GTT, PAGE)) {
        p.mmap("map for the CPU", p.cpu_mapping(&buffer));
    }
}

fn apertures() {
    let p = Process::opened();
    let room = p.put(&[Apertures::default(); 8]);
    let ask =
        |apertures_ptr, num_of_nodes| GetProcessApertures { apertures_ptr, num_of_nodes, pad: 0 };
    for count in [0, 1, 2, 8] {
        p.call(&format!("room for {count}"), ask(room, count));
    }
    p.call("unmapped list", ask(UNMAPPED, 2));
    for (field, text) in describe::fields(&p.read::<Apertures>(room)) {
        note(&field, describe::value(p.gpu_id, &field, text));
    }
}

fn policy() {
    let p = Process::acquired();
    let aperture = |alternate_aperture_base, alternate_aperture_size| SetMemoryPolicy {
        alternate_aperture_base,
        alternate_aperture_size,
        ..p.policy()
    };
    p.call("plain", p.policy());
    p.call("unknown GPU", SetMemoryPolicy { gpu_id: UNKNOWN, ..p.policy() });
    p.call("bad default", SetMemoryPolicy { default_policy: 2, ..p.policy() });
    p.call("bad alternate", SetMemoryPolicy { alternate_policy: 2, ..p.policy() });
    p.call("precise matrices", SetMemoryPolicy { misc_process_flag: 1, ..p.policy() });
    p.call("aperture", aperture(1 << 32, 1 << 32));
    p.call("misaligned base", aperture(PAGE, 1 << 32));
    p.call("misaligned size", aperture(1 << 32, PAGE));
    p.call("misaligned and empty", aperture(PAGE, 0));
    p.call("high aperture", aperture(1 << 47, 1 << 32));
}

fn clocks() {
    let p = Process::acquired();
    let ask = |gpu_id| GetClockCounters { gpu_id, ..Default::default() };
    p.call("unknown GPU", ask(UNKNOWN));
    if let (Some(first), Some(second)) =
        (p.call("first", ask(p.gpu_id)), p.call("second", ask(p.gpu_id)))
    {
        note("the GPU's advances", second.gpu_clock_counter > first.gpu_clock_counter);
        note("the system's advances", second.system_clock_counter > first.system_clock_counter);
    }
}

fn handlers() {
    let p = Process::acquired();
    for (name, gpu_id, address) in [
        ("none", p.gpu_id, 0),
        ("unmapped", p.gpu_id, UNMAPPED),
        ("misaligned", p.gpu_id, 1),
        ("of an unknown GPU", UNKNOWN, 0),
    ] {
        let handler = SetTrapHandler { tba_addr: address, tma_addr: address, gpu_id, pad: 0 };
        p.call(&format!("trap handler {name}"), handler);
        p.call(
            &format!("scratch {name}"),
            SetScratchBackingVa { va_addr: address, gpu_id, pad: 0 },
        );
    }
}

fn tiling() {
    let p = Process::acquired();
    let ask = |gpu_id, tile_config_ptr, count| GetTileConfig {
        tile_config_ptr,
        macro_tile_config_ptr: tile_config_ptr,
        num_tile_configs: count,
        num_macro_tile_configs: count,
        gpu_id,
        ..Default::default()
    };
    p.call("ample room", ask(p.gpu_id, p.put(&[0u32; 64]), 64));
    p.call("no room", ask(p.gpu_id, 0, 0));
    p.call("unmapped tables", ask(p.gpu_id, UNMAPPED, 8));
    p.call("unknown GPU", ask(UNKNOWN, 0, 0));
}

fn runtime_enable() {
    let p = Process::acquired();
    let mode = |bits| RuntimeEnable {
        mode_mask: RuntimeMode::from_bits_retain(bits),
        ..Default::default()
    };
    p.call("disable at the start", mode(0));
    p.call("enable", mode(1));
    p.call("enable again", mode(1));
    p.call("disable", mode(0));
    p.call(
        "enable with registers",
        RuntimeEnable { r_debug: UNMAPPED, capabilities_mask: 5, ..mode(3) },
    );
    p.call("disable with unknown bits", mode(0xf0));
    let queue = p.must(p.sdma_plan());
    p.call("enable after a queue", mode(1));
    p.must(destruction(queue.queue_id));
    p.call("enable after its end", mode(1));
}

fn xnack() {
    let p = Process::acquired();
    let mode = |xnack_enabled| SetXnackMode { xnack_enabled };
    for (name, value) in [("off", 0), ("on", 1), ("two", 2), ("off again", 0)] {
        p.call(&format!("before {name}"), mode(-1));
        p.call(name, mode(value));
    }
    p.must(p.sdma_plan());
    p.call("off after a queue", mode(0));
    p.call("ask after a queue", mode(-5));
}
