//! Times kernels and copies. Any thread may call anything here.
//!
//! Each gets a completion signal of ours. When that is done we record its times, and pass them and
//! the decrement on to the client's. The next call does that, or else the thread `hsa-trace`.
//!
//! Work waits in lanes, each of which finishes in order as a rule. So only the oldest few of a lane are
//! looked at and watched, however much is pending. The thread looks at the rest once a second.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use hsa_core::machine::{GpuIndex, Packet};
use hsa_core::memory::UntilStopped;
use hsa_core::queue::ComputeQueue;
use hsa_core::report::journal::{Record, Side};
use hsa_core::signal::{Next, Notify, Signal, StampClock, Watcher};
use hsa_core::sync::{Mutex, rank};
use hsa_core::transfer::{Place, Request, Route};
use hsa_core::{Session, SignalHandle, time};
use kfd_sys::aql::{Dispatch, header_shift, packet_type};
use zerocopy::transmute;

use super::journal::record;
use super::kernel_names::KernelNames;
use crate::code::Code;
use crate::handle::Handle;
use crate::signal;
use crate::signal::dead_peers::CheckTimer;
use crate::status::Outcome;

/// How much of a lane's unfinished work a call looks at.
const OLDEST_FEW: usize = 8;

pub struct Trace {
    thread: Mutex<Option<Watcher>, { rank::FIRST_USE }>,
    unfinished: Mutex<BTreeMap<Lane, Unfinished>, { rank::TRACED_WORK }>,
    is_busy: AtomicBool,
    names: KernelNames,
    session: Arc<Session>,
    code: Arc<UntilStopped<Code>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    /// The kernels of the queue with this id.
    Queue(u64),
    /// Copies that agree in all that decides their route.
    Copies { from: Side, to: Side, gpu: Option<GpuIndex>, engine: Option<u32> },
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
        let (thread, unfinished, is_busy, names) = Default::default();
        Arc::new(Self { thread, unfinished, is_busy, names, session, code })
    }

    /// Waits for the thread to end, so that it is not the one to drop the session.
    pub fn stop(&self) {
        let thread = self.thread.lock().take();
        drop(thread);
    }

    /// Prepares for the launches of a loaded object's kernels.
    pub fn code_is_loaded(&self, loaded: Handle) {
        self.code.loaded.by_handle.get(loaded).iter().for_each(|it| _ = self.names.index(it));
    }

    fn sides(&self, request: &Request) -> [Side; 2] {
        let side = |it: &Place| -> Side { Some(self.session.gpu(it.owner()?)?.number() as u32) };
        [side(&request.from.place), side(&request.to.place)]
    }

    fn copy_record(&self, work: u64, request: &Request) -> Record<'static> {
        let [from, to] = self.sides(request);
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
        (gpu, route): (Option<GpuIndex>, Option<Route>),
        done: Handle,
        start: impl FnOnce(&mut Request, Handle) -> Outcome,
    ) -> Outcome {
        let item = self.new_timed(new_work(), Some(signal::share(&self.session, done)?), false)?;
        let copy = self.copy_record(item.work, request);
        start(request, Handle(item.own.handle().0)).inspect_err(|_| self.destroy_handle(&item))?;
        record(copy);
        let [from, to] = self.sides(request);
        let lane = Lane::Copies { from, to, gpu, engine: route.and_then(Route::engine) };
        self.add(lane, item);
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
        let loaded = self.code.loaded_at(packet.kernel_object).ok();
        let name = loaded.as_ref().and_then(|it| self.names.find(it, packet.kernel_object));
        let unknown = || format!("a kernel at {:#x}", packet.kernel_object).into();
        record(Record::Kernel {
            work,
            time: time::now(),
            gpu: gpu as u32,
            queue: id,
            grid: packet.grid_size,
            group: packet.workgroup_size,
            symbol: &name.map_or_else(unknown, Cow::Borrowed),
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
        self.add(Lane::Queue(id), item);
    }

    /// Gives up on the kernels that a queue has not finished.
    pub fn queue_has_stopped(self: &Arc<Self>, queue: &ComputeQueue) {
        let lane = Lane::Queue(queue.ring().abi().id.load(Relaxed));
        self.record_finished_up_to(u64::MAX, Some(lane));
        let left = self.unfinished.lock().remove(&lane);
        for item in left.into_iter().flat_map(|left| left.items) {
            record(Record::Abandoned { work: item.work });
            // This ends its watch.
            item.own.get().store(0);
            self.destroy_handle(&item);
        }
    }

    fn new_timed(
        self: &Arc<Self>,
        work: u64,
        clients: Option<Signal>,
        is_ordered: bool,
    ) -> Outcome<TimedWork> {
        let signals = self.session.signals();
        if let absent @ None = &mut *self.thread.lock() {
            let (trace, mut timer) = (Arc::downgrade(self), CheckTimer::start());
            absent.insert(Watcher::start("hsa-trace", signals, ())?).watch_regularly(move || {
                if let Some(trace) = trace.upgrade().filter(|_| timer.is_due()) {
                    trace.record_finished_up_to(u64::MAX, None);
                }
                Next::Wait
            });
        }
        let own = signals.create(1, Notify::Interrupt)?;
        own.clone().into_handle();
        Ok(TimedWork { work, own, clients, is_ordered, is_watched: false })
    }

    fn add(self: &Arc<Self>, lane: Lane, mut item: TimedWork) {
        let mut unfinished = self.unfinished.lock();
        // The CPU makes each of these as soon as its own signals allow.
        if matches!(lane, Lane::Copies { from: None, to: None, .. }) {
            self.watch(lane, &mut item);
        }
        unfinished.entry(lane).or_default().items.push_back(item);
        self.is_busy.store(true, Relaxed);
        drop(unfinished);
        self.record_finished();
    }

    pub fn record_finished(self: &Arc<Self>) {
        // Acquire: pairs with the store below, which follows the decrements.
        if self.is_busy.load(Acquire) {
            self.record_finished_up_to(0, None);
        }
    }

    /// Looks at the oldest few of each lane. In one lane or in all, it goes on to the work numbered `end`.
    fn record_finished_up_to(self: &Arc<Self>, end: u64, only: Option<Lane>) {
        let mut unfinished = self.unfinished.lock();
        for (&lane, work) in unfinished.iter_mut() {
            let end = if only.is_none_or(|only| only == lane) { end } else { 0 };
            self.record_finished_in(lane, work, end);
        }
        self.is_busy.store(unfinished.values().any(|lane| !lane.items.is_empty()), Release);
    }

    fn record_finished_in(self: &Arc<Self>, lane: Lane, work: &mut Unfinished, end: u64) {
        let mut place = 0;
        // Work that is ordered cannot have started behind any that is unfinished.
        while let Some(item) = work.items.get_mut(place)
            && (place == 0 || !item.is_ordered && (place < OLDEST_FEW || item.work < end))
        {
            if item.own.get().load() > 0 {
                if place < OLDEST_FEW {
                    self.watch(lane, item);
                }
                place += 1;
            } else if let Some(item) = work.items.remove(place) {
                self.finish(&item, &mut work.last_end);
            }
        }
    }

    fn watch(self: &Arc<Self>, lane: Lane, item: &mut TimedWork) {
        if !item.is_watched
            && let Some(thread) = &*self.thread.lock()
        {
            item.is_watched = true;
            let (trace, end) = (Arc::downgrade(self), item.work + 1);
            thread.watch(item.own.clone(), move |value| {
                if value > 0 {
                    return Next::Wait;
                }
                trace.upgrade().inspect(|trace| trace.record_finished_up_to(end, Some(lane)));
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
