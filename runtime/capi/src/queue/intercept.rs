//! Queues whose packets pass through tools on their way to the GPU.
//!
//! The client writes into a ring in host memory. Ringing its doorbell runs the handlers, newest
//! first, on the client's thread, and what the oldest writes goes into the GPU's ring. The queue's
//! own thread does the same when a kernel or a handler rings, and when the GPU's ring was full.
//! One thread at a time runs a queue's handlers, so they see its packets in order. No other thread
//! waits for its turn: it leaves its packets to that one, or to the queue's own.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Arc, Weak};

use crossbeam_utils::atomic::AtomicCell;
use hsa_core::Session;
use hsa_core::machine::{Coherence, Packet};
use hsa_core::queue::{Ring, SoftQueue};
use hsa_core::signal::{Next, Notify, Signal, Watcher};
use hsa_core::sync::Mutex;
use kfd_sys::amd;
use kfd_sys::aql::packet_type;

use super::hardware::HardwareQueue;
use crate::boundary::client;
use crate::callback_wait::{self, Pauses};
use crate::ffi::{Address, In};
use crate::status::{Outcome, Status};
use crate::trace::Trace;

type Words = [u32; 16];
type PacketWriter = extern "C-unwind" fn(In<Words>, u64);
pub type PacketHandler = extern "C-unwind" fn(*const Words, u64, u64, Address, PacketWriter);
type MarkerCallback = extern "C-unwind" fn(&Aligned, Address, u64);

/// A vendor packet of this format is for us: it asks where the packet after it is put.
const MARKER_FORMAT: u32 = 0xfe;
/// The doorbell's value while nobody has rung it. No packet has this index.
const NOT_RUNG: i64 = -1;

#[repr(C, align(64))]
struct Aligned(Words);

pub struct InterceptedQueue {
    thread: Watcher,
    client_queue: SoftQueue,
    doorbell: Signal,
    /// It is in the list of queues too.
    pub hardware: Arc<HardwareQueue>,
    /// Weak, since a handler that never returns keeps this queue past a shutdown.
    trace: Weak<Trace>,
    /// Apart from the progress, so that a handler can add another.
    handlers: Mutex<Arc<[(PacketHandler, Address)]>>,
    /// Whoever has taken it out runs the handlers. It is no lock, since nobody waits for it.
    progress: AtomicCell<Option<Box<Progress>>>,
    /// Held while the GPU's doorbell is rung.
    ringing: Mutex<()>,
    /// Relaxed: whoever sets it then takes `ringing`, which orders it before later doorbells.
    is_closed: AtomicBool,
}

#[derive(Default)]
struct Progress {
    next: u64,
    /// What the handlers made of the last packet, and the GPU's ring has had no room for.
    waiting: VecDeque<Words>,
}

/// The right to run a queue's handlers. It is given back even after a panic.
struct Turn<'a> {
    progress: Option<Box<Progress>>,
    home: &'a AtomicCell<Option<Box<Progress>>>,
}

impl Turn<'_> {
    fn progress(&mut self) -> &mut Progress {
        self.progress.as_mut().expect("only a drop takes it")
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.home.store(self.progress.take());
    }
}

/// What a handler's writer does. C gives that function no argument to say so.
#[derive(Clone, Copy)]
struct HandlerFrame {
    queue: *const InterceptedQueue,
    handlers: *const [(PacketHandler, Address)],
    index: u64,
    output: *mut VecDeque<Words>,
}

thread_local! {
    static FRAME: Cell<Option<HandlerFrame>> = const { Cell::new(None) };
}

pub fn is_in_a_handler() -> bool {
    FRAME.get().is_some()
}

impl HandlerFrame {
    fn run<T>(self, action: impl FnOnce() -> T) -> T {
        let outer = FRAME.replace(Some(self));
        let result = action();
        FRAME.set(outer);
        result
    }

    fn pass(self, packets: &[Words]) {
        // SAFETY: a frame is used only while `InterceptedQueue::advance` keeps what it points to.
        match unsafe { &*self.handlers }.split_last() {
            Some((&(handler, data), older)) => Self { handlers: older, ..self }.run(|| {
                let (first, count) = (packets.as_ptr(), packets.len() as u64);
                client::call(|| handler(first, count, self.index, data, write));
            }),
            // SAFETY: `advance` keeps the queue too, and only the thread with the turn has the output.
            None => unsafe { (*self.queue).emit(packets, &mut *self.output) },
        }
    }
}

extern "C-unwind" fn write(packets: In<Words>, count: u64) {
    crate::boundary::call::<Outcome>("a tool's packet writer", || {
        let refusal = |reason| Status::ERROR.because(reason);
        let frame = FRAME.get().filter(|frame| !frame.output.is_null());
        let frame = frame.ok_or_else(|| refusal("it works only while its handler runs"))?;
        frame.pass(packets.list(count as usize).map_err(|_| refusal("the pointer is bad"))?);
        Ok(())
    });
}

impl InterceptedQueue {
    pub fn new(
        session: &Session,
        hardware: Arc<HardwareQueue>,
        trace: Option<&Arc<Trace>>,
    ) -> Outcome<Arc<Self>> {
        if trace.is_some() {
            hardware.queue.set_profiling(true)?;
        }
        let model = hardware.queue.ring().abi();
        let client_queue =
            SoftQueue::new(session.memory(), model.size.load(Relaxed), Coherence::Fine)?;
        let doorbell = session.signals().create(NOT_RUNG, Notify::Interrupt)?;
        let abi = client_queue.abi();
        // Relaxed: nobody else knows of the queue yet.
        abi.id.store(model.id.load(Relaxed), Relaxed);
        for (own, models) in description(abi).into_iter().zip(description(model)) {
            own.store(models.load(Relaxed), Relaxed);
        }
        abi.doorbell_signal.store(doorbell.handle().0, Relaxed);
        // Kernels take it for a plain signal. A store through the library sees this, and calls `ring`.
        doorbell.get().queue_address().store(std::ptr::from_ref(abi) as Address, Relaxed);
        let thread = Watcher::start("hsa-intercept", session.signals(), ())?;
        let (handlers, ringing, is_closed) = Default::default();
        let this = Arc::new(Self {
            thread,
            client_queue,
            doorbell,
            hardware,
            trace: trace.map(Arc::downgrade).unwrap_or_default(),
            handlers,
            progress: AtomicCell::new(Some(Box::default())),
            ringing,
            is_closed,
        });
        this.watch();
        Ok(this)
    }

    /// Has the thread serve the doorbells that are not rung through the library.
    fn watch(self: &Arc<Self>) {
        let (queue, mut pauses) = (Arc::downgrade(self), Pauses::default());
        self.thread.watch(self.doorbell.clone(), move |_| {
            let Some(queue) = queue.upgrade().filter(|it| !it.has_ended()) else {
                return Next::Done;
            };
            let doorbell = queue.doorbell.get().value();
            let is_served = doorbell.swap(NOT_RUNG, Acquire) == NOT_RUNG || queue.try_to_advance();
            client::finish_on_own_thread();
            if is_served {
                pauses = Pauses::default();
                return Next::Wait;
            }
            // No signal tells of the read index, and a packet for that purpose would take a slot.
            doorbell.store(0, Relaxed);
            pauses.sleep();
            Next::Repeat
        });
    }

    pub fn abi(&self) -> &amd::Queue {
        self.client_queue.abi()
    }

    pub fn add_handler(&self, handler: PacketHandler, data: Address) {
        let mut handlers = self.handlers.lock();
        *handlers = handlers.iter().copied().chain([(handler, data)]).collect();
    }

    /// Has later packets go straight to the GPU. Returns false while another thread may be in a handler.
    pub fn forget_handlers(&self) -> bool {
        *self.handlers.lock() = Arc::default();
        let Some(mut turn) = self.try_to_take_turn() else { return self.is_in_own_handler() };
        turn.progress().waiting.retain(|words| marker_callback(words).is_none());
        true
    }

    fn is_in_own_handler(&self) -> bool {
        FRAME.get().is_some_and(|frame| frame.queue == self)
    }

    /// After this no handler begins and no packet reaches the GPU. The first call waits for a handler.
    pub fn close(&self) {
        let is_first = !self.is_closed.swap(true, Relaxed);
        self.doorbell.get().queue_address().store(0, Relaxed);
        drop(self.ringing.lock());
        self.thread.stop();
        // A handler may destroy its own queue.
        if is_first && !self.is_in_own_handler() {
            let is_idle = || !self.thread.runs_elsewhere() && self.try_to_take_turn().is_some();
            callback_wait::wait_for("a tool's packet handler", is_idle);
        }
    }

    pub fn ring(&self) {
        // A handler that rings may hold a lock of its tool's, which this queue's handlers want.
        if is_in_a_handler() || !self.try_to_advance() {
            self.doorbell.get().store(0);
        }
    }

    /// A cooperative queue may have been stopped before this one was made for it.
    fn has_ended(&self) -> bool {
        self.is_closed.load(Relaxed) || self.hardware.queue.is_stopped()
    }

    /// Gives false at once while a handler runs, since that may be waiting for this thread.
    fn try_to_advance(&self) -> bool {
        self.try_to_take_turn().is_some_and(|mut turn| self.advance(turn.progress()))
    }

    fn try_to_take_turn(&self) -> Option<Turn<'_>> {
        Some(Turn { progress: Some(self.progress.take()?), home: &self.progress })
    }

    /// Passes on every packet that is ready. Returns false if the GPU's ring is full.
    fn advance(&self, progress: &mut Progress) -> bool {
        let (hardware, ring) = (&self.hardware, self.client_queue.ring());
        let handlers = self.handlers.lock().clone();
        let frame = HandlerFrame {
            queue: self,
            handlers: &*handlers,
            index: 0,
            output: std::ptr::null_mut(),
        };
        loop {
            if !frame.run(|| self.submit(hardware.queue.ring(), &mut progress.waiting)) {
                // A queue that has failed never makes room.
                return hardware.queue.check().is_err();
            }
            let index = progress.next;
            if self.has_ended() || index >= ring.abi().write_dispatch_id.load(Acquire) {
                return true;
            }
            let packet = Aligned(ring.read(index).0);
            if packet.0[0] as u16 & 0xff == packet_type::INVALID {
                return true;
            }
            let output = &raw mut progress.waiting;
            HandlerFrame { index, output, ..frame }.pass(std::slice::from_ref(&packet.0));
            progress.next += 1;
            ring.invalidate(index);
            ring.abi().read_dispatch_id.store(progress.next, Release);
        }
    }

    fn emit(&self, packets: &[Words], output: &mut VecDeque<Words>) {
        match self.trace.upgrade() {
            Some(trace) => {
                packets.iter().for_each(|&it| trace.packet(&self.hardware.queue, it, output))
            }
            None => output.extend(packets),
        }
    }

    /// Returns whether there was room for all of the packets.
    fn submit(&self, ring: &Ring, packets: &mut VecDeque<Words>) -> bool {
        let write_index = &ring.abi().write_dispatch_id;
        while !packets.is_empty() && !self.has_ended() {
            let first = write_index.load(Relaxed);
            let wanted = packets.iter().filter(|it| marker_callback(it).is_none()).count() as u64;
            let fitting = (1..=wanted).take_while(|count| ring.has_room_until(first + count));
            let end = first + fitting.count() as u64;
            if end == first && wanted > 0 {
                return false;
            }
            // All users of a cooperative queue write into its one ring.
            if write_index.compare_exchange(first, end, Relaxed, Relaxed).is_err() {
                continue;
            }
            let mut index = first;
            while let Some(words) = packets.pop_front_if(|_| index < end || wanted == 0) {
                if let Some(callback) = marker_callback(&words) {
                    let queue = std::ptr::from_ref(ring.abi()) as Address;
                    callback
                        .into_iter()
                        .for_each(|it| _ = client::call(|| it(&Aligned(words), queue, index)));
                } else {
                    // SAFETY: the slot is reserved, and the client and its tools answer for the packet.
                    unsafe { ring.write(index, Packet(words)) };
                    index += 1;
                }
            }
            let _ringing = self.ringing.lock();
            if end > first && !self.has_ended() {
                // SAFETY: the GPU's queue is destroyed only after this one is closed.
                unsafe { ring.doorbell().ring(end - 1) };
            }
        }
        true
    }
}

/// What clients and kernels read about a queue and its GPU.
fn description(queue: &amd::Queue) -> [&AtomicU32; 6] {
    [
        &queue.queue_type,
        &queue.features,
        &queue.group_segment_aperture_base_hi,
        &queue.private_segment_aperture_base_hi,
        &queue.max_cu_id,
        &queue.max_wave_id,
    ]
}

/// If the packet is an `amd_aql_intercept_marker_t`, its callback.
fn marker_callback(words: &Words) -> Option<Option<MarkerCallback>> {
    let is_marker = words[0] & 0x00ff_00ff == MARKER_FORMAT << 16;
    let address: u64 = zerocopy::transmute!([words[2], words[3]]);
    // SAFETY: the header has a marker hold null, or a callback of this type.
    is_marker.then(|| unsafe { std::mem::transmute::<u64, Option<MarkerCallback>>(address) })
}
