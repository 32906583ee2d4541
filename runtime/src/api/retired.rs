//! Keeps what the program has dropped, and the GPU may still use.
//!
//! Any thread may call anything here. The dispatch path never does. Things are freed by the next
//! sweep after their last submission ends, and every allocation but a kernel's sweeps first.

use std::mem;
use std::sync::{Arc, Mutex};

use super::timeline::{Point, Timeline};
use crate::raw::process::Process;
use crate::raw::queue::ComputeQueue;
use crate::raw::sync::lock;

pub(super) struct Retired {
    process: Arc<Process>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    queues: Vec<(ComputeQueue, Arc<Timeline>)>,
    things: Vec<(Vec<Point>, Box<dyn Send>)>,
    idle_timelines: Vec<Arc<Timeline>>,
}

impl Retired {
    pub fn new(process: Arc<Process>) -> Self {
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
}

impl Drop for Retired {
    fn drop(&mut self) {
        let state = mem::take(self.state.get_mut().unwrap_or_else(|poison| poison.into_inner()));
        if self.process.kfd.is_inherited() {
            return mem::forget(state);
        }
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
