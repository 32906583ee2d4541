//! Keeps what the program has dropped, and the GPU may still use.
//!
//! Any thread may call anything here. The dispatch path never does. Things are freed by the next
//! sweep after their last submission ends, and every allocation sweeps first.

use std::mem;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hsa_core::driver::Connection;
use hsa_core::queue::ComputeQueue;
use hsa_core::report::say;
use hsa_core::sync::lock;

use crate::Error;
use crate::timeline::{Point, Timeline};

/// How long a drop waits for work that shows no progress.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Retired {
    process: Arc<Connection>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queues: Vec<(ComputeQueue, Arc<Timeline>)>,
    things: Vec<(Vec<Point>, Box<dyn Send>)>,
    idle_timelines: Vec<Arc<Timeline>>,
}

impl Retired {
    pub fn new(process: Arc<Connection>) -> Self {
        Self { process, state: Mutex::default() }
    }

    /// Drops `thing` once every point has settled.
    pub fn keep(&self, points: Vec<Point>, thing: impl Send + 'static) {
        if !points.is_empty() {
            lock(&self.state).things.push((points, Box::new(thing)));
        }
    }

    /// Destroys `queue` once it has finished or failed.
    pub fn keep_queue(&self, queue: ComputeQueue, timeline: Arc<Timeline>) {
        lock(&self.state).queues.push((queue, timeline));
    }

    /// The timeline of a queue that ended well.
    pub fn take_idle_timeline(&self) -> Option<Arc<Timeline>> {
        lock(&self.state).idle_timelines.pop()
    }

    pub fn sweep(&self) {
        let ended = |(_, timeline): &mut (_, Arc<Timeline>)| {
            timeline.outcome(timeline.submitted()).is_some()
        };
        let queues: Vec<_> = lock(&self.state).queues.extract_if(.., ended).collect();
        for (queue, timeline) in queues {
            let stopped = queue.stop().is_ok();
            // Nothing can fail the timeline once its queue is gone.
            drop(queue);
            match timeline.check() {
                Ok(()) if stopped => lock(&self.state).idle_timelines.push(timeline),
                _ if stopped => timeline.abandon(),
                _ => {}
            }
        }
        let settled = |(points, _): &mut (Vec<Point>, _)| points.iter().all(Point::is_settled);
        let things: Vec<_> = lock(&self.state).things.extract_if(.., settled).collect();
        drop(things);
    }

    /// Lets the queues finish, for as long as one moves on every [`PATIENCE`].
    fn wait_for_queues(&self) {
        let last = |(_, timeline): &(_, Arc<Timeline>)| Point {
            timeline: timeline.clone(),
            number: timeline.submitted(),
        };
        let mut pending: Vec<Point> = lock(&self.state).queues.iter().map(last).collect();
        pending.retain(|point| point.timeline.ending(point.number).is_none());
        // The read index also moves within a batch.
        let progress = || -> Vec<_> {
            let of = |(queue, timeline): &(ComputeQueue, Arc<Timeline>)| {
                (queue.ring().room_until(), timeline.completed())
            };
            lock(&self.state).queues.iter().map(of).collect()
        };
        loop {
            let (before, deadline) = (progress(), Instant::now() + PATIENCE);
            let ends = |point: &Point| point.timeline.wait(point.number, Some(deadline)).is_some();
            if pending.iter().all(ends) || progress() == before {
                break;
            }
        }
        for Point { timeline, number } in pending {
            if timeline.ending(number).is_none() {
                let cause = format!("it made no progress for {PATIENCE:?}, and was ended");
                timeline.fail(Error::invalid(cause).advice("wait for its fence to let it finish"));
            }
            if let Some(Err(error)) = timeline.ending(number) {
                say(format_args!("work was still running when its runtime was dropped: {error}"));
            }
        }
    }

    /// Ends the queues and frees everything, as the runtime goes.
    pub fn finish(self: &Arc<Self>) {
        if self.process.kfd.is_inherited() {
            return mem::forget(self.clone());
        }
        self.wait_for_queues();
        let state = mem::take(&mut *lock(&self.state));
        for (queue, timeline) in state.queues {
            if queue.stop().is_ok() {
                timeline.abandon();
            }
        }
        for (points, thing) in state.things {
            if !points.iter().all(Point::is_settled) {
                // Its queue could not be stopped. Its packets also name the points' signals.
                mem::forget((points, thing));
            }
        }
    }
}
