//! Times kernels and copies.
//!
//! Each gets a completion signal of ours. When that is done we record its times, and pass them and
//! the decrement on to the client's. Every call looks for finished work as it starts and returns, so
//! a client that has seen later work complete also finds the earlier complete, and recorded.

use hsa_core::SignalHandle;
use hsa_core::sync::rank;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use hsa_core::machine::Packet;
use hsa_core::queue::ComputeQueue;
use hsa_core::report::journal::{Record, Side};
use hsa_core::signal::{Next, Notify, Signal, StampClock, Watcher};
use hsa_core::sync::{Lazy, lock};
use hsa_core::transfer::Place;
use hsa_core::{Session, time};
use kfd_sys::aql::{Dispatch, header_shift, packet_type};
use zerocopy::transmute;

use super::record;
use crate::handle::Handle;
use crate::library::{self, Library};
use crate::status::Outcome;

/// A program that keeps loading code must not make the cache of names grow without end.
const MOST_SYMBOLS: usize = 1 << 14;

#[derive(Default)]
pub struct Work {
    thread: Lazy<Watcher, { rank::FIRST_USE }>,
    /// Locked while the thread holds the library.
    settling: Arc<Mutex<()>>,
    /// By queue id. Copies are under `None`.
    lanes: Mutex<BTreeMap<Option<u64>, Lane>>,
    is_busy: AtomicBool,
    symbols: Mutex<HashMap<(u64, u64), Arc<str>>>,
}

impl Work {
    /// Once the library is withdrawn, waits until the thread has let go of it.
    pub fn wait_for_thread(&self) {
        drop(lock(&self.settling));
    }
}

#[derive(Default)]
struct Lane {
    items: VecDeque<Item>,
    last_end: u64,
}

struct Item {
    work: u64,
    /// It counts as a client's signal, so that a shutdown keeps it for as long as those.
    own: Signal,
    clients: Option<Signal>,
    /// Whether it starts only after all earlier items of its lane.
    is_ordered: bool,
    is_watched: bool,
}

fn new_work() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

fn copy_record(
    session: &Session,
    work: u64,
    time: u64,
    bytes: u64,
    [to, from]: [&Place; 2],
) -> Record<'static> {
    let side = |place: &Place| -> Side { Some(session.gpu(place.owner()?)?.number() as u32) };
    Record::Copy { work, time, bytes, from: side(from), to: side(to) }
}

/// Makes a copy that this thread waits for.
pub fn blocking_copy(
    session: &Session,
    bytes: u64,
    ends: [&Place; 2],
    copy: impl FnOnce() -> Outcome,
) -> Outcome {
    if !super::is_on() {
        return copy();
    }
    let (work, start) = (new_work(), time::now());
    record(copy_record(session, work, start, bytes, ends));
    let outcome = copy();
    record(match outcome {
        Ok(()) => Record::Finished { work, start, end: time::now() },
        Err(_) => Record::Abandoned { work },
    });
    outcome
}

/// Appends what the GPU is to get in place of a packet.
pub fn dispatch(queue: &ComputeQueue, words: [u32; 16], output: &mut VecDeque<[u32; 16]>) {
    let packet: Dispatch = transmute!(words);
    let is_kernel = packet.header & 0xff == packet_type::KERNEL_DISPATCH;
    match library::running().ok().filter(|_| is_kernel) {
        Some(hsa) => hsa.trace_kernel(queue, packet, output),
        None => output.push_back(words),
    }
}

/// Gives up on the kernels that a queue has not finished.
pub fn queue_has_stopped(queue: &ComputeQueue) {
    let Ok(hsa) = library::running() else { return };
    hsa.settle_work();
    let lane = lock(&hsa.traced.lanes).remove(&Some(queue.ring().abi().id.load(Relaxed)));
    for item in lane.into_iter().flat_map(|lane| lane.items) {
        record(Record::Abandoned { work: item.work });
        // This ends its watch.
        item.own.get().store(0);
        // SAFETY: `item` is another owner.
        unsafe { hsa.session.signals().destroy(item.own.handle()) };
    }
}

pub(super) fn settle() {
    if let Ok(hsa) = library::running() {
        hsa.settle_work();
    }
}

impl Library {
    /// Has `start` begin a copy that completes the signal that it is given, and stamps it.
    pub fn trace_copy(
        &self,
        bytes: u64,
        ends: [&Place; 2],
        done: Handle,
        start: impl FnOnce(Handle) -> Outcome,
    ) -> Outcome {
        let (item, time) =
            (self.new_item(new_work(), Some(self.share_signal(done)?), false)?, time::now());
        let own = item.own.handle();
        // SAFETY: `item` is another owner.
        let destroy = || unsafe { self.session.signals().destroy(own) };
        start(Handle(own.0)).inspect_err(|_| _ = destroy())?;
        record(copy_record(&self.session, item.work, time, bytes, ends));
        self.add_item(None, item);
        Ok(())
    }

    fn trace_kernel(
        &self,
        queue: &ComputeQueue,
        packet: Dispatch,
        output: &mut VecDeque<[u32; 16]>,
    ) {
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
        let clients = self.share_signal(Handle(packet.completion_signal)).ok();
        let is_foreign = clients.is_none() && packet.completion_signal != 0;
        let Ok(item) =
            self.new_item(work, clients, packet.header >> header_shift::BARRIER & 1 != 0)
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
        self.add_item(Some(id), item);
    }

    fn kernel_symbol(&self, descriptor: u64) -> Arc<str> {
        let unknown = || format!("a kernel at {descriptor:#x}").into();
        let Ok(loaded) = self.code.loaded_at(descriptor) else { return unknown() };
        let mut symbols = lock(&self.traced.symbols);
        if symbols.len() >= MOST_SYMBOLS {
            symbols.clear();
        }
        let find = || {
            let found =
                loaded.code.object.kernels().find(|it| loaded.address() + it.offset == descriptor);
            found.map_or_else(unknown, |kernel| kernel.name.into())
        };
        symbols.entry((loaded.handle.0, descriptor)).or_insert_with(find).clone()
    }

    fn new_item(&self, work: u64, clients: Option<Signal>, is_ordered: bool) -> Outcome<Item> {
        let signals = self.session.signals();
        self.traced.thread.get_or_build(|| Watcher::start("hsa-trace", signals, ()))?;
        let own = signals.create(1, Notify::Interrupt)?;
        own.clone().into_handle();
        Ok(Item { work, own, clients, is_ordered, is_watched: false })
    }

    fn add_item(&self, lane: Option<u64>, item: Item) {
        let mut lanes = lock(&self.traced.lanes);
        lanes.entry(lane).or_default().items.push_back(item);
        self.traced.is_busy.store(true, Relaxed);
        drop(lanes);
        self.settle_work();
    }

    fn settle_work(&self) {
        // Acquire: pairs with the store below, which follows the decrements.
        if !self.traced.is_busy.load(Acquire) {
            return;
        }
        let mut lanes = lock(&self.traced.lanes);
        lanes.values_mut().for_each(|lane| self.settle_lane(lane));
        let is_busy = lanes.values().any(|lane| !lane.items.is_empty());
        self.traced.is_busy.store(is_busy, Release);
    }

    /// Looks only at the items that can have started, which are few however long the queue is.
    fn settle_lane(&self, lane: &mut Lane) {
        let mut place = 0;
        while let Some(item) = lane.items.get_mut(place).filter(|it| place == 0 || !it.is_ordered) {
            if item.own.get().load() > 0 {
                self.watch(item);
                place += 1;
            } else if let Some(item) = lane.items.remove(place) {
                self.finish(&item, &mut lane.last_end);
            }
        }
    }

    fn watch(&self, item: &mut Item) {
        if let Some(thread) = self.traced.thread.get().filter(|_| !item.is_watched) {
            item.is_watched = true;
            let settling = self.traced.settling.clone();
            thread.watch(item.own.clone(), move |value| {
                if value > 0 {
                    return Next::Wait;
                }
                let _settling = lock(&settling);
                // A call that outlasts the last shutdown may be waiting for this work.
                library::latest().inspect(|hsa| hsa.settle_work());
                Next::Done
            });
        }
    }

    fn finish(&self, item: &Item, last_end: &mut u64) {
        let (own, work) = (item.own.get(), item.work);
        record(match self.times_by_note(own) {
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
        // SAFETY: the work that it timed is done.
        unsafe { self.session.signals().destroy(own.handle()) };
    }
}
