//! Seeded sequences of calls over live, dead and unknown objects.
//!
//! A sequence depends only on its seed and on what the driver has answered, so two transcripts agree
//! up to the first difference between the drivers. It avoids the calls to which the imitation
//! objects, since an objection would end it.

use std::os::fd::RawFd;

use fastrand::Rng;
use kfd_sys::drm::{self, Domains, va_op};
use kfd_sys::kfd::{self, AllocFlags, event_type, svm_attribute, svm_op};

use crate::buffers::{self, Buffer, GTT, SHARED_FILE, USERPTR, VRAM};
use crate::process::{PAGE, Process, UNKNOWN};
use crate::queues::{self, event};

/// Buffers compete for this many pages of addresses, so that they often overlap.
const CONTESTED_PAGES: u64 = 48;
const HOST_PAGES: u64 = 16;

struct Sequence {
    process: Process,
    rng: Rng,
    label: String,
    contested: u64,
    userptr_pages: u64,
    svm_pages: u64,
    /// Where `GEM_VA` maps. The imitation of Linux 6.1 objects to that in the acquired file.
    gem_file: RawFd,
    /// KFD's handles below this one belong to the queues and the event page.
    first_handle: u64,
    plans: [kfd::CreateQueue; 2],
    /// The `mmap` offset of each of KFD's live allocations, by handle.
    offsets: Vec<(u64, u64)>,
    dmabufs: Vec<RawFd>,
    /// After this, which buffer an export gives depends on other processes (I2).
    has_freed_an_import: bool,
    imports: Vec<u64>,
}

pub fn run(seed: u64, steps: u32) {
    let process = Process::acquired();
    process.event_page();
    let plans = [process.compute_plan(), process.sdma_plan()];
    let mut sequence = Sequence {
        rng: Rng::with_seed(seed),
        label: String::new(),
        contested: process.reserve((CONTESTED_PAGES + 8) * PAGE),
        userptr_pages: process.host_memory(HOST_PAGES * PAGE),
        svm_pages: process.host_memory(HOST_PAGES * PAGE),
        gem_file: if process.is_old() { process.open_render() } else { process.render },
        first_handle: process.buffer(GTT, PAGE).handle,
        plans,
        offsets: Vec::new(),
        dmabufs: Vec::new(),
        has_freed_an_import: false,
        imports: Vec::new(),
        process,
    };
    for step in 0..steps {
        sequence.label = format!("step {step}");
        match sequence.rng.u32(..10) {
            0..3 => sequence.memory(),
            3..6 => sequence.sharing(),
            6..8 => sequence.events(),
            8 => sequence.queues(),
            _ => sequence.svm(),
        }
    }
}

impl Sequence {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn gpu_id(&mut self) -> u32 {
        if self.rng.u32(..16) == 0 { UNKNOWN } else { self.process.gpu_id }
    }

    fn bytes(&mut self) -> u64 {
        self.pick(&[0, 100, PAGE, PAGE, PAGE, 2 * PAGE, 2 * PAGE, 4 * PAGE])
    }

    fn address(&mut self) -> u64 {
        let address = self.contested + self.rng.u64(..CONTESTED_PAGES) * PAGE;
        match self.rng.u32(..20) {
            0 => 0,
            1 => address + 64,
            _ => address,
        }
    }

    /// Drivers give out the lowest free number, so a low one is live, dead or not yet used.
    fn handle(&mut self) -> u64 {
        self.first_handle + self.rng.u64(..10)
    }

    fn memory(&mut self) {
        let (handle, size, va_addr, gpu_id) =
            (self.handle(), self.bytes(), self.address(), self.gpu_id());
        let kind = self.pick(&[VRAM, GTT, USERPTR]);
        let toggled = [AllocFlags::PUBLIC, AllocFlags::COHERENT, AllocFlags::EXECUTABLE];
        let flags = kind ^ self.pick(&toggled);
        let (p, label) = (&self.process, &self.label);
        match self.rng.u32(..10) {
            0..2 => {
                let pages = self.userptr_pages + self.rng.u64(..HOST_PAGES) * PAGE;
                let mmap_offset = if kind == USERPTR { pages } else { 0 };
                let buffer = Buffer { va_addr, size, handle: 0, mmap_offset, gpu_id, flags };
                self.offsets.extend(p.call(label, buffer).map(|it| (it.handle, it.mmap_offset)));
            }
            2..4 => _ = p.call(label, p.gpu_mapping(handle)),
            4..6 => _ = p.call(label, p.gpu_unmapping(handle)),
            6..9 => {
                if p.call(label, buffers::freeing(handle)).is_some() {
                    self.offsets.retain(|&(other, _)| other != handle);
                    self.has_freed_an_import |= self.imports.contains(&handle);
                }
            }
            _ => {
                if let Some(&(_, offset)) = self.rng.choice(&self.offsets) {
                    p.mmap(label, p.mapping(p.render, offset, size));
                }
            }
        }
    }

    fn sharing(&mut self) {
        let (kfd_handle, bytes, address, gpu_id) =
            (self.handle(), self.bytes(), self.address(), self.gpu_id());
        let (handle, domains) = (self.rng.u32(..6), self.pick(&[Domains::VRAM, Domains::GTT]));
        let fd = self.rng.choice(&self.dmabufs).copied().unwrap_or(UNKNOWN as RawFd);
        let (p, label, file) = (&self.process, &self.label, self.gem_file);
        let mapping = drm::GemVa {
            offset_in_bo: self.rng.u64(..2) * PAGE,
            ..buffers::gem_mapping(handle, address, bytes)
        };
        match self.rng.u32(..14) {
            0 if !self.has_freed_an_import => {
                let exported = p.call(label, buffers::export(kfd_handle));
                self.dmabufs.extend(exported.map(|it| it.dmabuf_fd as RawFd));
            }
            0 | 1 => {
                let export = drm::PrimeExport { handle, flags: SHARED_FILE, fd: 0 };
                self.dmabufs.extend(p.call_on(file, label, export).map(|it| it.fd));
            }
            2 => {
                let import = kfd::ImportDmabuf { va_addr: address, gpu_id, ..p.import(fd, 0) };
                self.imports.extend(p.call(label, import).map(|it| it.handle));
            }
            3 => {
                _ = p.call(label, kfd::GetDmabufInfo { dmabuf_fd: fd as u32, ..Default::default() })
            }
            4 => _ = p.call_on(file, label, drm::PrimeImport { fd, ..Default::default() }),
            5 | 6 => _ = p.call_on(file, label, buffers::gem_creation(domains, bytes)),
            7 | 8 => _ = p.call_on(file, label, drm::GemClose { handle, pad: 0 }),
            9 => _ = p.call_on(file, label, drm::GemMmap { handle_or_offset: handle.into() }),
            10..13 => _ = p.call_on(file, label, mapping),
            _ => _ = p.call_on(file, label, drm::GemVa { operation: va_op::UNMAP, ..mapping }),
        }
    }

    fn event_id(&mut self) -> u32 {
        if self.rng.u32(..6) == 0 { (1 << 30) + self.rng.u32(..2) } else { self.rng.u32(1..5) }
    }

    fn events(&mut self) {
        use event_type::{HW_EXCEPTION, MEMORY, SIGNAL};
        let (event_id, kind) =
            (self.event_id(), self.pick(&[SIGNAL, SIGNAL, MEMORY, HW_EXCEPTION]));
        let count = self.rng.u32(1..4);
        let list: Vec<_> = (0..count).map(|_| (self.event_id(), self.rng.u64(..4))).collect();
        let (p, label, flag) = (&self.process, &self.label, self.rng.u32(..2));
        match self.rng.u32(..10) {
            0..2 => _ = p.call(label, kfd::CreateEvent { auto_reset: flag, ..event(kind) }),
            2 => _ = p.call(label, kfd::DestroyEvent { event_id, pad: 0 }),
            3..5 => _ = p.call(label, kfd::SetEvent { event_id, pad: 0 }),
            5 => _ = p.call(label, kfd::ResetEvent { event_id, pad: 0 }),
            _ => p.wait(label, kfd::WaitEvents { wait_for_all: flag, ..p.waiting(&list, 0) }),
        }
    }

    fn queues(&mut self) {
        let (queue_id, plans) = (self.rng.u32(..4), self.plans);
        let plan = kfd::CreateQueue {
            gpu_id: self.gpu_id(),
            queue_percentage: self.pick(&[0, 50, 100, 100, 101]),
            queue_priority: self.rng.u32(..17),
            ..self.pick(&plans)
        };
        let mask = self.pick(&[!0u32, 0xf0, 0x1]);
        let (p, label, flag) = (&self.process, &self.label, self.rng.u32(..2));
        match self.rng.u32(..10) {
            0..3 => _ = p.call(label, plan),
            3..6 => _ = p.call(label, queues::destruction(queue_id)),
            6 => {
                // With no ring the queue is inactive, so this suits either kind.
                let update = queues::update(&kfd::CreateQueue { queue_id, ..plan });
                p.call(label, kfd::UpdateQueue { ring_base_address: 0, ..update });
            }
            7 => {
                let cu_mask_ptr = p.put(&mask);
                p.call(label, kfd::SetCuMask { queue_id, num_cu_mask: 32, cu_mask_ptr });
            }
            8 => _ = p.call(label, kfd::SetXnackMode { xnack_enabled: -(flag as i32) }),
            _ => {
                let mode_mask = kfd::RuntimeMode::from_bits_retain(flag);
                p.call(label, kfd::RuntimeEnable { mode_mask, ..Default::default() });
            }
        }
    }

    fn svm(&mut self) {
        use svm_attribute::*;
        let start = self.svm_pages + self.rng.u64(..HOST_PAGES - 4) * PAGE;
        let (bytes, gpu) = (self.bytes(), self.gpu_id());
        let (flags, granularity) = (self.rng.u32(..0x20) & !1, self.rng.u32(..12));
        let attributes = [
            (ACCESS, gpu),
            (PREFERRED_LOC, self.pick(&[0, !0, gpu])),
            (SET_FLAGS, flags),
            (CLR_FLAGS, flags),
            (GRANULARITY, granularity),
            (ACCESS_IN_PLACE, gpu),
            (NO_ACCESS, gpu),
        ];
        let changes = [self.pick(&attributes), self.pick(&attributes)];
        match self.rng.bool() {
            true => self.process.svm(&self.label, svm_op::SET_ATTR, start, bytes, &changes),
            false => {
                self.process.svm(&self.label, svm_op::GET_ATTR, start, bytes, &attributes[..5])
            }
        }
    }
}
