//! Tells `hsa trace` of kernels and copies. Any thread may call anything here.
//!
//! Each gets a signal of its own, which the GPU stamps. The times are recorded at the next submission,
//! wait or allocation after its end.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;

use hsa_core::memory::Location;
use hsa_core::report::journal::{Record, Writer};
use hsa_core::report::say;
use hsa_core::signal::Signal;
use hsa_core::sync::{Mutex, rank};
use hsa_core::{Session, time};
use kfd_sys::aql::Dispatch;

use crate::Device;
use crate::plan::Moved;
use crate::timeline::Point;

pub(crate) struct Trace(Mutex<State, { rank::TRACED_WORK }>);

struct State {
    /// Absent once the reader has gone.
    writer: Option<Writer>,
    next_work: u64,
    /// By their queue's id, each in order.
    unfinished: BTreeMap<u64, VecDeque<Unfinished>>,
}

struct Unfinished {
    work: u64,
    gpu: usize,
    stamps: Signal,
    point: Point,
}

pub(crate) enum Work<'a> {
    Kernel(&'a str, Dispatch),
    Copy(Moved),
}

impl State {
    fn write(&mut self, record: Record<'_>) {
        self.writer.take_if(|writer| !writer.write(record));
    }

    fn new_work(&mut self) -> u64 {
        self.next_work += 1;
        self.next_work
    }
}

fn copy_record(session: &Session, work: u64, Moved { bytes, from, to }: Moved) -> Record<'static> {
    let side = |location| match location {
        Location::Host => None,
        Location::Gpu(index) => session.gpu(index).map(|gpu| gpu.number() as u32),
    };
    Record::Copy { work, time: time::now(), bytes, from: side(from), to: side(to) }
}

impl Trace {
    /// Starts a journal in the folder that `hsa trace` has named, or says why it cannot.
    pub fn open(folder: OsString) -> Option<Self> {
        let complain =
            |error: &_| say(format_args!("this process is not traced: {folder:?}: {error}"));
        let writer = Some(Writer::for_this_process(folder.as_ref()).inspect_err(complain).ok()?);
        Some(Self(Mutex::new(State { writer, next_work: 0, unfinished: BTreeMap::new() })))
    }

    /// Records work that has been staged for the submission at `point`, and completes `stamps`.
    pub fn add(&self, device: &Device, queue: u64, what: Work<'_>, stamps: Signal, point: Point) {
        let (session, gpu) = (device.runtime().session(), device.index());
        let mut state = self.0.lock();
        let work = state.new_work();
        state.write(match what {
            Work::Copy(moved) => copy_record(session, work, moved),
            Work::Kernel(symbol, Dispatch { grid_size: grid, workgroup_size: group, .. }) => {
                let (time, gpu) = (time::now(), gpu as u32);
                Record::Kernel { work, time, gpu, queue, grid, group, symbol }
            }
        });
        state.unfinished.entry(queue).or_default().push_back(Unfinished {
            work,
            gpu,
            stamps,
            point,
        });
        drop(state);
        self.record_finished(session);
    }

    /// Makes a copy that this thread waits for.
    pub fn blocking_copy(
        &self,
        session: &Session,
        moved: Moved,
        copy: impl FnOnce() -> hsa_core::Result<()>,
    ) -> hsa_core::Result<()> {
        let work = self.0.lock().new_work();
        self.0.lock().write(copy_record(session, work, moved));
        let (start, outcome) = (time::now(), copy());
        self.0.lock().write(match outcome {
            Ok(()) => Record::Finished { work, start, end: time::now() },
            Err(_) => Record::Abandoned { work },
        });
        outcome
    }

    #[cold]
    pub fn record_finished(&self, session: &Session) {
        let mut ended = Vec::new();
        let mut state = self.0.lock();
        let has_ended = |it: &mut Unfinished| {
            it.stamps.get().load() == 0 || it.point.timeline.ending(it.point.number).is_some()
        };
        state.unfinished.retain(|_, queue| {
            ended.extend(std::iter::from_fn(|| queue.pop_front_if(has_ended)));
            !queue.is_empty()
        });
        for &Unfinished { work, gpu, ref stamps, .. } in &ended {
            let translate = || session.gpus()[gpu].system_time(stamps.get().stamps());
            state.write(match (stamps.get().load() == 0).then(translate) {
                Some(Ok([start, end])) => Record::Finished { work, start, end: end.max(start) },
                _ => Record::Abandoned { work },
            });
        }
    }
}
