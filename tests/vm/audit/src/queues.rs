//! Right arguments for new queues, and a copy engine through which cases look at the page tables.

use std::cell::Cell;
use std::sync::atomic::{Ordering::SeqCst, fence};

use kfd_sys::amd::{Queue, QueueProperties};
use kfd_sys::aql::packet_type;
use kfd_sys::kfd::{self, EventData, event_type, queue_type};

use crate::buffers::{Buffer, GTT, VRAM};
use crate::process::{PAGE, Process, note, record};

pub const DOORBELL_BYTES: u64 = 2 * PAGE;
pub const EVENT_PAGE_BYTES: u64 = 8 * PAGE;

pub fn event(event_type: u32) -> kfd::CreateEvent {
    kfd::CreateEvent { event_type, auto_reset: 1, ..Default::default() }
}

pub fn destruction(queue_id: u32) -> kfd::DestroyQueue {
    kfd::DestroyQueue { queue_id, pad: 0 }
}

/// An update that changes nothing.
pub fn update(queue: &kfd::CreateQueue) -> kfd::UpdateQueue {
    let &kfd::CreateQueue {
        ring_base_address,
        queue_id,
        ring_size,
        queue_percentage,
        queue_priority,
        ..
    } = queue;
    kfd::UpdateQueue { ring_base_address, queue_id, ring_size, queue_percentage, queue_priority }
}

impl Process {
    /// Gives the driver its event page, and returns that and the first signal event.
    pub fn event_page(&self) -> (Buffer, u32) {
        let page = self.buffer(GTT, EVENT_PAGE_BYTES);
        let first =
            kfd::CreateEvent { event_page_offset: page.handle, ..event(event_type::SIGNAL) };
        (page, self.must(first).event_id)
    }

    /// Waits for any of the events, each with the age that it was last seen at.
    pub fn waiting(&self, events: &[(u32, u64)], timeout: u32) -> kfd::WaitEvents {
        let data = |&(event_id, age): &(u32, u64)| EventData {
            event_id,
            payload: [age, 0, 0, 0],
            ..Default::default()
        };
        let events_ptr = self.put(&events.iter().map(data).collect::<Vec<_>>()[..]);
        let num_events = events.len() as u32;
        // No driver answers with this result, so the transcript always shows the one that it gave.
        kfd::WaitEvents { events_ptr, num_events, wait_for_all: 0, timeout, wait_result: 9 }
    }

    /// Records a wait, and what it has written into the list.
    pub fn wait(&self, label: &str, wait: kfd::WaitEvents) {
        self.call(label, wait);
        let places = (wait.events_ptr..).step_by(size_of::<EventData>());
        let payloads = places.take(wait.num_events as usize).map(|at| self.read::<[u64; 4]>(at));
        note(&format!("{label}: payloads"), format!("{:x?}", payloads.collect::<Vec<_>>()));
    }

    pub fn sdma_plan(&self) -> kfd::CreateQueue {
        let indices = self.buffer(GTT, PAGE).va_addr;
        kfd::CreateQueue {
            ring_base_address: self.buffer(GTT, PAGE).va_addr,
            ring_size: PAGE as u32,
            write_pointer_address: indices + 56,
            read_pointer_address: indices + 128,
            gpu_id: self.gpu_id,
            queue_type: queue_type::SDMA,
            queue_percentage: 100,
            queue_priority: 7,
            ..Default::default()
        }
    }

    pub fn compute_plan(&self) -> kfd::CreateQueue {
        let mut plan = self.sdma_plan();
        plan.queue_type = queue_type::COMPUTE_AQL;
        plan.ring_base_address = self.aql_ring(PAGE);
        (plan.eop_buffer_address, plan.eop_buffer_size) = (self.buffer(VRAM, PAGE).va_addr, PAGE);
        self.write_descriptor(plan.write_pointer_address - 56);
        let (control_stack, context, _) = self.save_area_sizes();
        plan.ctl_stack_size = control_stack;
        self.give_save_area(&mut plan, context, 0);
        plan
    }

    pub fn aql_ring(&self, bytes: u64) -> u64 {
        let ring = self.buffer(GTT, bytes).va_addr;
        (ring..ring + bytes).step_by(64).for_each(|slot| self.write(slot, packet_type::INVALID));
        ring
    }

    pub fn write_descriptor(&self, place: u64) {
        let apertures_ptr = self.put(&kfd::Apertures::default());
        self.must(kfd::GetProcessApertures { apertures_ptr, num_of_nodes: 1, pad: 0 });
        let apertures: kfd::Apertures = self.read(apertures_ptr);
        let simds = self.property("simd_per_cu");
        let inactive_signal = self.buffer(GTT, PAGE).va_addr;
        self.write(inactive_signal, 1u64);
        macro_rules! set {
            ($field:ident = $value:expr) => {
                self.write(place + std::mem::offset_of!(Queue, $field) as u64, $value)
            };
        }
        set!(read_dispatch_id_field_base_byte_offset = 128u32);
        set!(group_segment_aperture_base_hi = (apertures.lds_base >> 32) as u32);
        set!(private_segment_aperture_base_hi = (apertures.scratch_base >> 32) as u32);
        set!(max_cu_id = (self.property("simd_count") / simds - 1) as u32);
        set!(max_wave_id = (self.property("max_waves_per_simd") * simds - 1) as u32);
        set!(queue_properties = QueueProperties::IS_PTR64.bits());
        set!(queue_inactive_signal = inactive_signal);
    }

    /// The control stack, the context with it, and the debugger's part, of one XCC (Q7 to Q9). The
    /// formulas are the contract's, so the real driver checks those too.
    pub fn save_area_sizes(&self) -> (u32, u32, u32) {
        let (generation, xccs) = (self.generation(), self.xccs());
        let units = self.property("simd_count") / self.property("simd_per_cu") / xccs;
        let engines = self.property("array_count") / self.property("simd_arrays_per_engine");
        let (waves, wave_bytes) = match generation {
            ..10 => ((40 * units).min(512 * engines / xccs), 8),
            _ => (32 * units, 12),
        };
        let stack = (48 + waves * wave_bytes).next_multiple_of(PAGE);
        let stack = if generation == 10 { stack.min(0x7000) } else { stack };
        let vgprs = match self.property("gfx_target_version") {
            90008 | 90010 | 90402 => 0x80000,
            110000 | 120001 => 0x60000,
            _ => 0x40000,
        };
        let registers = (units * (vgprs + 0x15000)).next_multiple_of(PAGE);
        (stack as u32, (stack + registers) as u32, (waves * 32).next_multiple_of(64) as u32)
    }

    fn xccs(&self) -> u64 {
        if self.is_old() { 1 } else { self.property("num_xcc") }
    }

    /// A new save area for a context of this size, in a buffer with `spare` bytes too many.
    pub fn give_save_area(&self, plan: &mut kfd::CreateQueue, context: u32, spare: i64) {
        let (xccs, (_, _, debugger)) = (self.xccs() as u32, self.save_area_sizes());
        let bytes = u64::from(xccs * (context + debugger)).next_multiple_of(PAGE);
        // A guest takes much longer to clear this much GTT.
        let flags = if self.has_large_bar() { VRAM | kfd::AllocFlags::PUBLIC } else { GTT };
        let area = self.buffer(flags, bytes.strict_add_signed(spare));
        self.must_mmap(self.cpu_mapping(&area));
        for xcc in 0..xccs {
            let (debug_offset, debug_size) = ((xccs - xcc) * context, xccs * debugger);
            let header = kfd::SaveAreaHeader { debug_offset, debug_size, ..Default::default() };
            self.write(area.va_addr + u64::from(xcc * context), header);
        }
        (plan.ctx_save_restore_address, plan.ctx_save_restore_size) = (area.va_addr, context);
    }

    pub fn has_large_bar(&self) -> bool {
        self.vram_property("heap_type") == u64::from(kfd_sys::sysfs::heap_type::FB_PUBLIC)
    }
}

/// An SDMA queue. After a fault it runs nothing more (E8), so a case has one fault at most, as its end.
pub struct Copier<'a> {
    process: &'a Process,
    queue: kfd::CreateQueue,
    doorbell: u64,
    position: Cell<u64>,
    /// A word that both the CPU and the GPU can reach.
    word: u64,
    mailbox: u64,
    done: u32,
    fault: u32,
}

impl<'a> Copier<'a> {
    pub fn new(process: &'a Process) -> Self {
        let (page, done) = process.event_page();
        let fault = process.must(event(event_type::MEMORY)).event_id;
        let queue = process.must(process.sdma_plan());
        let place = queue.doorbell_offset % DOORBELL_BYTES;
        let doorbells = process.mapping(process.kfd, queue.doorbell_offset - place, DOORBELL_BYTES);
        Self {
            process,
            queue,
            doorbell: process.must_mmap(doorbells) + place,
            position: Cell::new(0),
            word: process.buffer(GTT, PAGE).va_addr,
            mailbox: page.va_addr + 8 * u64::from(done),
            done,
            fault,
        }
    }

    /// Records what the GPU finds at an address.
    pub fn load(&self, label: &str, address: u64) {
        self.process.write(self.word, !0u32);
        let found = || format!("{:x}", self.process.read::<u32>(self.word));
        record(label, format!("load {address:x}"), || {
            self.copy(self.word, address).unwrap_or_else(found)
        });
    }

    pub fn store(&self, label: &str, address: u64, value: u32) {
        self.process.write(self.word, value);
        record(label, format!("store {address:x}"), || {
            self.copy(address, self.word).unwrap_or("stored".into())
        });
    }

    /// Copies a word, and sleeps until the engine interrupts. Says what went wrong, if anything did.
    fn copy(&self, to: u64, from: u64) -> Option<String> {
        let process = self.process;
        let halves = |address: u64| [address as u32, (address >> 32) as u32];
        let (before, after, uncached): (&[u32], &[u32], _) = match process.generation() {
            9 => (&[], &[], 0),
            _ => (&[0x111, 0, 0xc3c0_0000, 0, 0], &[0x111, 0, 0x8040_0000, 0, 0], 3 << 16),
        };
        let hdp_flush = [8, 0, 0x8000_0000, 0, 0, 0];
        let copy = [&[1, 3, 0][..], &halves(from), &halves(to)].concat();
        let interrupt = [&[5 | uncached][..], &halves(self.mailbox), &[self.done, 6, self.done]];
        let mut words = [&hdp_flush, before, &copy, after, &interrupt.concat()].concat();
        // No packet then wraps around the ring's end.
        words.resize(64, 0);
        for word in words {
            process.write(self.queue.ring_base_address + self.position.get() % PAGE, word);
            self.position.set(self.position.get() + 4);
        }
        for place in [self.queue.write_pointer_address, self.doorbell] {
            fence(SeqCst);
            process.write(place, self.position.get());
        }

        let wait = process.must(process.waiting(&[(self.fault, 0), (self.done, 0)], 10_000));
        let data: EventData = process.read(wait.events_ptr);
        let kfd::MemoryException { not_present, read_only, no_execute, va, gpu_id, .. } =
            *data.memory_exception();
        match wait.wait_result {
            kfd::wait_result::COMPLETE if gpu_id == 0 => None,
            kfd::wait_result::COMPLETE if gpu_id == process.gpu_id => Some(format!(
                "fault va={va:x} not_present={not_present} read_only={read_only} no_execute={no_execute}"
            )),
            result => Some(format!("wait_result={result} gpu_id={gpu_id}")),
        }
    }
}
