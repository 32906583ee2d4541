//! Times kernels and copies. Any thread may call anything here.
//!
//! Each gets a completion signal of ours. When that is done we record its times, and pass them and
//! the decrement on to the client's. The next call does that, or else the thread `hsa-trace`.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use hsa_core::machine::Packet;
use hsa_core::memory::UntilStopped;
use hsa_core::queue::ComputeQueue;
use hsa_core::report::journal::{Record, Side};
use hsa_core::signal::{Next, Notify, Signal, StampClock, Watcher};
use hsa_core::sync::{Mutex, rank};
use hsa_core::transfer::{Place, Request};
use hsa_core::{Session, SignalHandle, time};
use kfd_sys::aql::{Dispatch, header_shift, packet_type};
use zerocopy::transmute;

use super::journal::record;
use crate::code::Code;
use crate::handle::Handle;
use crate::signal;
use crate::status::Outcome;

/// A program that keeps loading code must not make the cache of names grow without end.
const MOST_SYMBOLS: usize = 1 << 14;

pub struct Trace {
    thread: Mutex<Option<Watcher>, { rank::FIRST_USE }>,
    /// By queue id. Copies are under `None`.
    unfinished: Mutex<BTreeMap<Option<u64>, Unfinished>, { rank::TRACED_WORK }>,
    is_busy: AtomicBool,
    symbols: Mutex<HashMap<(u64, u64), Arc<str>>>,
    session: Arc<Session>,
    code: Arc<UntilStopped<Code>>,
}

#[derive(Default)]
struct Unfinished {
    items: VecDeque<TimedWork>,
    last_end: u64,
}

struct TimedWork {
    work: u64,
    /// It counts as a client's signal, so that a shutdown keeps it for as long as those.
    own: Signal,
    clients: Option<Signal>,
    /// Whether it starts only after all earlier work of its queue.
    is_ordered: bool,
    is_watched: bool,
}

fn new_work() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

impl Trace {
    pub fn new(session: Arc<Session>, code: Arc<UntilStopped<Code>>) -> Arc<Self> {
        let (thread, unfinished, is_busy, symbols) = Default::default();
        Arc::new(Self { thread, unfinished, is_busy, symbols, session, code })
    }

    /// Waits for the thread to end, so that it is not the one to drop the session.
    pub fn stop(&self) {
        let thread = self.thread.lock().take();
        drop(thread);
    }

    fn copy_record(&self, work: u64, request: &Request) -> Record<'static> {
        let side = |it: &Place| -> Side { Some(self.session.gpu(it.owner()?)?.number() as u32) };
        let (from, to) = (side(&request.from.place), side(&request.to.place));
        Record::Copy { work, time: time::now(), bytes: request.extent.total_bytes(), from, to }
    }

    /// Makes a copy that this thread waits for.
    pub fn blocking_copy(&self, request: &Request, copy: impl FnOnce() -> Outcome) -> Outcome {
        let work = new_work();
        record(self.copy_record(work, request));
        let (start, outcome) = (time::now(), copy());
        record(match outcome {
            Ok(()) => Record::Finished { work, start, end: time::now() },
            Err(_) => Record::Abandoned { work },
        });
        outcome
    }

    /// Has `start` begin a copy that completes the signal that it is given, and stamps it.
    pub fn asynchronous_copy(
        self: &Arc<Self>,
        request: &mut Request,
        done: Handle,
        start: impl FnOnce(&mut Request, Handle) -> Outcome,
    ) -> Outcome {
        let item = self.new_timed(new_work(), Some(signal::share(&self.session, done)?), false)?;
        let copy = self.copy_record(item.work, request);
        start(request, Handle(item.own.handle().0)).inspect_err(|_| self.destroy_handle(&item))?;
        record(copy);
        self.add(None, item);
        Ok(())
    }

    /// Appends what the GPU is to get in place of a packet.
    pub fn packet(
        self: &Arc<Self>,
        queue: &ComputeQueue,
        words: [u32; 16],
        output: &mut VecDeque<[u32; 16]>,
    ) {
        let packet: Dispatch = transmute!(words);
        if packet.header & 0xff != packet_type::KERNEL_DISPATCH {
            return output.push_back(words);
        }
        let (gpu, id) =
            (queue.gpu().number().unwrap_or_default(), queue.ring().abi().id.load(Relaxed));
        let work = new_work();
        record(Record::Kernel {
            work,
            time: time::now(),
            gpu: gpu as u32,
            queue: id,
            grid: packet.grid_size,
            group: packet.workgroup_size,
            symbol: &self.kernel_symbol(packet.kernel_object),
        });
        let clients = signal::share(&self.session, Handle(packet.completion_signal)).ok();
        let is_foreign = clients.is_none() && packet.completion_signal != 0;
        let Ok(item) =
            self.new_timed(work, clients, packet.header >> header_shift::BARRIER & 1 != 0)
        else {
            record(Record::Abandoned { work });
            return output.push_back(transmute!(packet));
        };
        item.own.get().set_stamp_clock(StampClock::Gpu(queue.gpu().index));
        output.push_back(transmute!(Dispatch { completion_signal: item.own.handle().0, ..packet }));
        if is_foreign {
            // A kernel may lay out a signal itself, and only the GPU may be able to reach that.
            output.push_back(
                Packet::barrier(&[]).completing(SignalHandle(packet.completion_signal)).0,
            );
        }
        self.add(Some(id), item);
    }

    fn kernel_symbol(&self, descriptor: u64) -> Arc<str> {
        let unknown = || format!("a kernel at {descriptor:#x}").into();
        let Ok(loaded) = self.code.loaded_at(descriptor) else { return unknown() };
        let mut symbols = self.symbols.lock();
        if symbols.len() >= MOST_SYMBOLS {
            symbols.clear();
        }
        let find = || {
            let found =
                loaded.code.symbols.kernels().find(|it| loaded.address() + it.offset == descriptor);
            found.map_or_else(unknown, |kernel| kernel.name.into())
        };
        symbols.entry((loaded.handle.0, descriptor)).or_insert_with(find).clone()
    }

    /// Gives up on the kernels that a queue has not finished.
    pub fn queue_has_stopped(self: &Arc<Self>, queue: &ComputeQueue) {
        self.record_finished();
        let left = self.unfinished.lock().remove(&Some(queue.ring().abi().id.load(Relaxed)));
        for item in left.into_iter().flat_map(|left| left.items) {
            record(Record::Abandoned { work: item.work });
            // This ends its watch.
            item.own.get().store(0);
            self.destroy_handle(&item);
        }
    }

    fn new_timed(
        &self,
        work: u64,
        clients: Option<Signal>,
        is_ordered: bool,
    ) -> Outcome<TimedWork> {
        let signals = self.session.signals();
        if let absent @ None = &mut *self.thread.lock() {
            *absent = Some(Watcher::start("hsa-trace", signals, ())?);
        }
        let own = signals.create(1, Notify::Interrupt)?;
        own.clone().into_handle();
        Ok(TimedWork { work, own, clients, is_ordered, is_watched: false })
    }

    fn add(self: &Arc<Self>, queue: Option<u64>, item: TimedWork) {
        let mut unfinished = self.unfinished.lock();
        unfinished.entry(queue).or_default().items.push_back(item);
        self.is_busy.store(true, Relaxed);
        drop(unfinished);
        self.record_finished();
    }

    pub fn record_finished(self: &Arc<Self>) {
        // Acquire: pairs with the store below, which follows the decrements.
        if !self.is_busy.load(Acquire) {
            return;
        }
        let mut unfinished = self.unfinished.lock();
        unfinished.values_mut().for_each(|queue| self.record_finished_in(queue));
        self.is_busy.store(unfinished.values().any(|queue| !queue.items.is_empty()), Release);
    }

    /// Looks only at the work that can have started, which is little however long the queue is.
    fn record_finished_in(self: &Arc<Self>, queue: &mut Unfinished) {
        let mut place = 0;
        while let Some(item) = queue.items.get_mut(place).filter(|it| place == 0 || !it.is_ordered)
        {
            if item.own.get().load() > 0 {
                self.watch(item);
                place += 1;
            } else if let Some(item) = queue.items.remove(place) {
                self.finish(&item, &mut queue.last_end);
            }
        }
    }

    fn watch(self: &Arc<Self>, item: &mut TimedWork) {
        if !item.is_watched
            && let Some(thread) = &*self.thread.lock()
        {
            item.is_watched = true;
            let trace = Arc::downgrade(self);
            thread.watch(item.own.clone(), move |value| {
                if value > 0 {
                    return Next::Wait;
                }
                trace.upgrade().inspect(Self::record_finished);
                Next::Done
            });
        }
    }

    fn finish(&self, item: &TimedWork, last_end: &mut u64) {
        let (own, work) = (item.own.get(), item.work);
        record(match signal::stamps_in_system_time(&self.session, own) {
            Ok([start, end]) => {
                // Each new sample of the clocks moves the translation a little.
                let start = if item.is_ordered { start.max(*last_end) } else { start };
                *last_end = end.max(start).max(*last_end);
                Record::Finished { work, start, end: end.max(start) }
            }
            Err(_) => Record::Abandoned { work },
        });
        if let Some(clients) = item.clients.as_ref().map(Signal::get) {
            clients.set_stamps(own.stamps());
            own.stamp_clock().into_iter().for_each(|clock| clients.set_stamp_clock(clock));
            clients.update(|value| value.fetch_sub(1, AcqRel));
        }
        self.destroy_handle(item);
    }

    fn destroy_handle(&self, item: &TimedWork) {
        // SAFETY: the item is another owner, and its work is done, stopped or was never started.
        unsafe { self.session.signals().destroy(item.own.handle()) };
    }
}
