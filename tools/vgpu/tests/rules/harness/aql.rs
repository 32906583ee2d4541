//! Compute queues.

use std::ops::Deref;

use kfd_sys::amd::{self, QueueProperties};
use kfd_sys::aql::{self, fence_scope, header_shift, packet_type};
use zerocopy::{Immutable, IntoBytes, transmute};

use super::*;

pub trait Packet: IntoBytes + Immutable {
    fn words(&self) -> [u32; 16] {
        zerocopy::FromBytes::read_from_bytes(self.as_bytes()).unwrap()
    }
}

impl<T: IntoBytes + Immutable> Packet for T {}

/// A header with the barrier bit.
pub fn header(kind: u16, acquire: u16, release: u16) -> u16 {
    kind | 1 << header_shift::BARRIER
        | acquire << header_shift::SCACQUIRE_FENCE_SCOPE
        | release << header_shift::SCRELEASE_FENCE_SCOPE
}

/// A barrier packet that waits for nothing, with system-scope fences.
pub fn barrier() -> aql::Barrier {
    let header = header(packet_type::BARRIER_AND, fence_scope::SYSTEM, fence_scope::SYSTEM);
    aql::Barrier { header, ..Default::default() }
}

/// The sizes of Q7 to Q9.
#[derive(Clone, Copy)]
pub struct SaveArea {
    pub control_stack: u32,
    pub registers: u32,
    pub debugger: u32,
    /// The other sizes are those of one.
    pub xccs: u32,
}

impl SaveArea {
    pub fn of(process: &Process) -> Self {
        let (generation, xccs) = (process.generation(), process.xccs());
        let units = process.compute_units() / xccs;
        let (waves, wave_bytes) = match generation {
            ..10 => ((40 * units).min(512 * process.shader_engines() / xccs), 8),
            _ => (32 * units, 12),
        };
        let control_stack = (48 + waves * wave_bytes).next_multiple_of(4096);
        let (vgprs, lds) = match process.property("gfx_target_version") {
            90008 | 90010 | 90402 => (0x80000, 0x10000),
            90500 => (0x80000, 0x28000),
            110000 | 110001 | 110501 | 120000 | 120001 => (0x60000, 0x10000),
            _ => (0x40000, 0x10000),
        };
        Self {
            control_stack: if generation == 10 { control_stack.min(0x7000) } else { control_stack },
            registers: (units * (vgprs + 0x4000 + lds + 0x1000)).next_multiple_of(4096),
            debugger: (waves * 32).next_multiple_of(64),
            xccs,
        }
    }

    pub fn context(&self) -> u32 {
        self.control_stack + self.registers
    }

    pub fn total(&self) -> u64 {
        u64::from(self.xccs * (self.context() + self.debugger)).next_multiple_of(PAGE)
    }
}

/// Everything for a correct `CREATE_QUEUE`. Its methods swap one part and keep the rest in step.
#[derive(Clone, Copy)]
pub struct Plan {
    pub args: kfd::CreateQueue,
    pub ring: Buffer,
    /// The `amd_queue_t`, or an SDMA queue's two pointers at the same offsets.
    pub descriptor: Buffer,
    pub end_of_pipe: Buffer,
    pub save_area: Buffer,
    pub inactive: Signal,
    pub error_word: Buffer,
    pub error_event: u32,
    /// Whether it is an AQL queue of gfx8 (D3, Q16).
    pub is_legacy: bool,
}

impl Plan {
    pub fn new(process: &Process) -> Self {
        Self::with_protocol(process, process.gpus[0].is_legacy)
    }

    pub fn with_protocol(process: &Process, is_legacy: bool) -> Self {
        let mut plan = Self {
            args: kfd::CreateQueue {
                gpu_id: process.gpus[0].id,
                queue_type: kfd::queue_type::COMPUTE_AQL,
                queue_percentage: 100,
                queue_priority: 7,
                ..Default::default()
            },
            ring: Buffer::default(),
            descriptor: Buffer::default(),
            end_of_pipe: Buffer::default(),
            save_area: Buffer::default(),
            inactive: process.signal(),
            error_word: process.host_memory(PAGE),
            error_event: process.signal_event(),
            is_legacy,
        };
        plan.inactive.set(0);
        plan.set_ring(if is_legacy {
            process.doubled_page()
        } else {
            process.buffer(SYSTEM, PAGE)
        });
        plan.set_descriptor(process, process.buffer(SYSTEM, PAGE));
        plan.set_end_of_pipe(process.buffer(COARSE, PAGE));
        plan.size_save_area(process, SaveArea::of(process));
        plan
    }

    pub fn fields(&self) -> &'static amd::Queue {
        self.descriptor.shared(0)
    }

    pub fn set_ring(&mut self, ring: Buffer) {
        (0..ring.bytes / 64).for_each(|slot| ring.write(64 * slot, packet_type::INVALID));
        self.args.ring_base_address = ring.address;
        self.args.ring_size = (ring.bytes as u32) << u32::from(self.is_legacy);
        self.ring = ring;
    }

    pub fn set_descriptor(&mut self, process: &Process, place: Buffer) {
        let (fields, apertures) = (amd::Queue::default(), process.apertures());
        let waves = process.property("max_waves_per_simd") * process.property("simd_per_cu");
        fields.read_dispatch_id_field_base_byte_offset.store(128, SeqCst);
        fields.group_segment_aperture_base_hi.store((apertures.lds_base >> 32) as u32, SeqCst);
        fields
            .private_segment_aperture_base_hi
            .store((apertures.scratch_base >> 32) as u32, SeqCst);
        fields.max_cu_id.store(process.compute_units() - 1, SeqCst);
        fields.max_wave_id.store(waves - 1, SeqCst);
        fields.queue_properties.store(QueueProperties::IS_PTR64.bits(), SeqCst);
        fields.queue_inactive_signal.store(self.inactive.address(), SeqCst);
        // SAFETY: the struct is 256 bytes of integers, with no padding.
        place.write(0, unsafe { std::mem::transmute::<amd::Queue, [u64; 32]>(fields) });
        self.args.write_pointer_address = place.address + if self.is_legacy { 80 } else { 56 };
        self.args.read_pointer_address = place.address + 128;
        self.descriptor = place;
    }

    pub fn set_end_of_pipe(&mut self, buffer: Buffer) {
        (self.args.eop_buffer_address, self.args.eop_buffer_size) = (buffer.address, buffer.bytes);
        self.end_of_pipe = buffer;
    }

    pub fn size_save_area(&mut self, process: &Process, sizes: SaveArea) {
        self.set_save_area(process.buffer(SYSTEM, sizes.total()), sizes);
    }

    pub fn set_save_area(&mut self, area: Buffer, sizes: SaveArea) {
        for xcc in 0..sizes.xccs {
            let header = kfd::SaveAreaHeader {
                debug_offset: (sizes.xccs - xcc) * sizes.context(),
                debug_size: sizes.xccs * sizes.debugger,
                err_payload_addr: self.error_word.address,
                err_event_id: self.error_event,
                ..Default::default()
            };
            area.write((xcc * sizes.context()).into(), header);
        }
        self.args.ctx_save_restore_address = area.address;
        self.args.ctx_save_restore_size = sizes.context();
        self.args.ctl_stack_size = sizes.control_stack;
        self.save_area = area;
    }

    pub fn create(mut self, process: &Process) -> Result<Queue<'_>, Errno> {
        self.args = process.call(self.args)?;
        let offset = self.args.doorbell_offset;
        let gpu = process.gpus.iter().find(|gpu| gpu.id == self.args.gpu_id).unwrap();
        let (bytes, place) = match gpu.is_legacy {
            true => (PAGE, 4 * u64::from(self.args.queue_id)),
            false => (2 * PAGE, offset & 0x1fff),
        };
        let doorbells = process.host_memory(bytes);
        process.mmap_device(doorbells, process.kfd, offset & !0x1fff)?;
        Ok(Queue { process, plan: self, doorbell: doorbells.from(place) })
    }
}

pub struct Queue<'a> {
    pub process: &'a Process,
    plan: Plan,
    pub doorbell: Buffer,
}

impl Deref for Queue<'_> {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.plan
    }
}

impl Queue<'_> {
    pub fn read_index(&self) -> u64 {
        self.fields().read_dispatch_id.load(SeqCst)
    }

    pub fn slot(&self, index: u64) -> Buffer {
        self.ring.from(64 * index % self.ring.bytes)
    }

    /// Writes a packet with its header last, and returns its new completion signal if it had none.
    pub fn fill_slot(&self, index: u64, packet: impl Packet) -> Signal {
        let (signal, mut packet): (_, aql::Barrier) =
            (self.process.signal(), transmute!(packet.words()));
        if packet.completion_signal == 0 {
            packet.completion_signal = signal.address();
        }
        let [first, rest @ ..] = packet.words();
        self.slot(index).write(4, rest);
        self.slot(index).write(0, first);
        signal
    }

    /// Everything but the doorbell. It returns the packet's index too.
    pub fn enqueue(&self, packet: impl Packet) -> (u64, Signal) {
        let index = self.fields().write_dispatch_id.fetch_add(1, SeqCst);
        (index, self.fill_slot(index, packet))
    }

    pub fn ring_doorbell(&self, value: u64) {
        self.doorbell.write(0, value);
    }

    /// Sets a legacy queue's write pointer, and then its doorbell (D3).
    pub fn ring_legacy_doorbell(&self, pointer: u64, value: u32) {
        self.fields().max_legacy_doorbell_dispatch_id_plus_1.store(pointer, SeqCst);
        self.doorbell.write(0, value);
    }

    pub fn submit(&self, packet: impl Packet) -> Signal {
        let (index, signal) = self.enqueue(packet);
        if self.is_legacy {
            self.ring_legacy_doorbell(index + 1, index as u32 + 1);
        } else {
            self.ring_doorbell(index);
        }
        signal
    }

    #[track_caller]
    pub fn run(&self, packet: impl Packet) -> Outcome {
        self.process.completion(self.submit(packet))
    }

    /// Runs a barrier packet that completes a signal of the test's own.
    #[track_caller]
    pub fn complete(&self, signal: Signal) -> Outcome {
        self.submit(aql::Barrier { completion_signal: signal.address(), ..barrier() });
        self.process.completion(signal)
    }

    /// A vendor packet that runs `commands` from a new buffer with these flags (A5).
    pub fn pm4(&self, commands: &[u32], flags: AllocFlags) -> [u32; 16] {
        let buffer = self.process.buffer(flags, PAGE);
        (0..).zip(commands).for_each(|(place, &word)| buffer.write(4 * place, word));
        let (low, high) = (buffer.address as u32, (buffer.address >> 32) as u32);
        let mut words = [0; 16];
        let control = 1 << 23 | commands.len() as u32;
        words[..6].copy_from_slice(&[1 << 16, 0xc002_3f00, low, high, control, 10]);
        words
    }

    pub fn update(&self, change: impl FnOnce(&mut kfd::UpdateQueue)) -> Result<(), Errno> {
        let mut update = kfd::UpdateQueue {
            ring_base_address: self.args.ring_base_address,
            queue_id: self.args.queue_id,
            ring_size: self.args.ring_size,
            queue_percentage: self.args.queue_percentage,
            queue_priority: self.args.queue_priority,
        };
        change(&mut update);
        self.process.call(update).map(drop)
    }

    pub fn destroy(&self) {
        self.process.call(kfd::DestroyQueue { queue_id: self.args.queue_id, pad: 0 }).unwrap();
    }
}

impl Process {
    /// A queue that has been seen to work. Its first packet has index 1.
    #[track_caller]
    pub fn queue(&self) -> Queue<'_> {
        let queue = Plan::new(self).create(self).unwrap();
        assert_eq!(queue.run(barrier()), Done);
        queue
    }

    /// What comes of creating and using a queue from a changed plan, after a correct one has worked.
    #[track_caller]
    pub fn try_queue(&self, change: impl FnOnce(&Process, &mut Plan)) -> Outcome {
        self.queue().destroy();
        let mut plan = Plan::new(self);
        change(self, &mut plan);
        match plan.create(self) {
            Ok(queue) => queue.run(barrier()),
            Err(errno) => Refused(errno),
        }
    }

    /// Returns once every queue has had the chance to act on what was written before. Queues are served
    /// in rounds, and two packets of another queue, one after the other, span a whole round.
    #[track_caller]
    pub fn let_queues_run(&self) {
        let bystander = self.queue();
        assert_eq!(bystander.run(barrier()), Done);
        bystander.destroy();
    }
}
