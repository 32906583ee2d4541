//! Decides which work-group gets the next turn.
//!
//! Dispatches take turns, and so do the resident groups of each. New groups keep being admitted up to the
//! chip's occupancy, so any that could wait for each other on a real GPU can do so here. A group that holds
//! a store stands aside while the others run.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use hsa_vgpu_shader::{CheckedDispatch, ComputeUnit, GroupOrder, Launch, WaveOrder, Workgroup};

use super::status::QueueStatus;
use crate::device::check::Checks;
use crate::device::gpu::Gpu;
use crate::machine::Options;
use crate::sync::Mutex;

/// While groups are parked, one turn in this many admits another. Fewer residents run faster.
const TURNS_PER_ADMISSION: u32 = 4;

/// A dispatch whose groups have all done nothing but sleep for this many more turns gets only one per pause.
const POLLING_TURNS: u32 = 256;
pub(super) const POLLING_PAUSE: Duration = Duration::from_micros(200);

/// The most turns of other groups for which one holds a store. They may be spinning until it is done.
const HOLDING_TURNS: u32 = 16;

const SPARE_WORKGROUPS: usize = 16;

/// A dispatch that has started.
pub(super) struct Job {
    pub launch: Launch,
    pub gpu: usize,
    pub queue: Arc<QueueStatus>,
    /// The groups are dealt out among these in turn.
    units: Arc<[ComputeUnit]>,
    order: GroupOrder,
    claimed: AtomicU64,
    finished: AtomicBool,
    pub checked: Option<Arc<CheckedDispatch>>,
    lingers_until: OnceLock<Instant>,
}

impl Job {
    pub fn new(
        launch: Launch,
        gpu: usize,
        queue: Arc<QueueStatus>,
        units: Arc<[ComputeUnit]>,
        resident_waves: u32,
        options: &Options,
        checks: Option<&Checks>,
    ) -> Self {
        let groups =
            launch.group_count().iter().fold(1u64, |all, &count| all.saturating_mul(count.into()));
        let residents = resident_waves / launch.waves_per_group();
        let (seed, in_step) = (options.seed.unwrap_or(0), options.in_step);
        Self {
            checked: checks.map(|checks| checks.checker.start(&launch)),
            lingers_until: OnceLock::new(),
            launch,
            gpu,
            queue,
            units,
            order: GroupOrder { seed, groups, residents, in_step },
            claimed: AtomicU64::new(0),
            finished: AtomicBool::new(groups == 0),
        }
    }

    /// Whether every group has ended. If so, their stores are visible.
    pub fn is_finished(&self) -> bool {
        self.finished.load(Ordering::Acquire)
    }

    /// Whether the queue may complete it. `is_last` says that no dispatch follows.
    pub fn is_over(&self, is_last: bool, checks: Option<&Checks>) -> bool {
        let lingers = |checks: &Checks| {
            is_last
                && Instant::now() < *self.lingers_until.get_or_init(|| checks.end_of_lingering())
        };
        let is_over = self.is_finished() && !checks.is_some_and(lingers);
        self.checked.iter().filter(|_| is_over).for_each(|checked| checked.end());
        is_over
    }

    /// The id of a group that nobody has started, its unit and the order of its waves.
    pub fn claim_group(&self) -> Option<([u32; 3], ComputeUnit, WaveOrder)> {
        let position = self.claimed.fetch_add(1, Ordering::Relaxed);
        let [width, height, _] = self.launch.group_count().map(u64::from);
        (position < self.order.groups).then(|| {
            let (index, order) = self.order.at(position);
            let id = [index % width, index / width % height, index / width / height];
            (id.map(|id| id as u32), self.units[index as usize % self.units.len()], order)
        })
    }

    fn has_unclaimed_groups(&self) -> bool {
        self.claimed.load(Ordering::Relaxed) < self.order.groups
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.checked.iter().for_each(|checked| checked.end());
    }
}

/// Runs a job's groups one after another. A job has as many as it may have groups resident.
pub(super) struct Runner {
    pub job: Arc<Job>,
    pub workgroup: Workgroup,
    /// Decides the group's scratch slots.
    pub number: u32,
    pub is_occupied: bool,
}

/// How a runner's turn went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Worked,
    /// The group did nothing but wait.
    Polled,
    /// The group wants the others to run before it does again.
    Holding,
    /// The group will never end.
    Stuck,
}

struct Progress {
    job: Arc<Job>,
    parked: VecDeque<Runner>,
    /// Those that stand aside, and the turn in which the first began to.
    holding: Vec<Runner>,
    holding_since: u32,
    /// How many runners have their turn now.
    running: u32,
    /// Runners given out so far, and those of them that are not done. A runner is done when no group is left for it.
    opened: u32,
    busy: u32,
    turns: u32,
    polling_turns: u32,
    paused_until: Option<Instant>,
}

impl Progress {
    fn can_admit(&self) -> bool {
        self.opened < self.job.order.residents && self.job.has_unclaimed_groups()
    }

    fn is_ready(&self, gpus: &[Arc<Gpu>]) -> bool {
        (self.can_admit() || !self.parked.is_empty())
            && self.job.queue.is_active()
            && !gpus[self.job.gpu].is_stopped()
    }

    /// Ends the holds once no other group can run, or another may be waiting for them.
    fn release_holds(&mut self) {
        let is_alone = self.running == 0 && self.parked.is_empty() && !self.can_admit();
        let is_overdue = self.turns.wrapping_sub(self.holding_since) > HOLDING_TURNS;
        if is_alone || is_overdue || self.polling_turns > 0 {
            self.parked.extend(self.holding.drain(..));
        }
    }

    fn is_unpaused(&self) -> bool {
        self.paused_until.is_none_or(|end| end <= Instant::now())
    }
}

#[derive(Default)]
struct Jobs {
    jobs: VecDeque<Progress>,
    spares: Vec<Workgroup>,
}

#[derive(Default)]
pub(super) struct Scheduler(Mutex<Jobs>);

impl Scheduler {
    /// Puts a job ahead of the earlier ones of its queue, so that a missing barrier bit shows.
    pub fn submit(&self, job: Arc<Job>) {
        if job.is_finished() {
            return;
        }
        let jobs = &mut self.0.lock().jobs;
        let place = jobs.iter().position(|other| Arc::ptr_eq(&other.job.queue, &job.queue));
        let progress = Progress {
            job,
            parked: VecDeque::new(),
            holding: Vec::new(),
            holding_since: 0,
            running: 0,
            opened: 0,
            busy: 0,
            turns: 0,
            polling_turns: 0,
            paused_until: None,
        };
        jobs.insert(place.unwrap_or(jobs.len()), progress);
    }

    pub fn take(&self, gpus: &[Arc<Gpu>]) -> Option<Runner> {
        let Jobs { jobs, spares } = &mut *self.0.lock();
        let mut progress =
            jobs.remove(jobs.iter().position(|job| job.is_ready(gpus) && job.is_unpaused())?)?;
        progress.turns = progress.turns.wrapping_add(1);
        progress.running += 1;
        let is_time =
            progress.polling_turns > 0 || progress.turns.is_multiple_of(TURNS_PER_ADMISSION);
        let parked =
            if is_time && progress.can_admit() { None } else { progress.parked.pop_front() };
        let runner = parked.unwrap_or_else(|| {
            progress.opened += 1;
            progress.busy += 1;
            // From the top, where too little scratch shows.
            let number = progress.job.order.residents - progress.opened;
            Runner {
                job: progress.job.clone(),
                workgroup: spares.pop().unwrap_or_default(),
                number,
                is_occupied: false,
            }
        });
        jobs.push_back(progress);
        Some(runner)
    }

    pub fn put_back(&self, runner: Runner, outcome: Outcome) {
        let Jobs { jobs, spares } = &mut *self.0.lock();
        let Some(place) = jobs.iter().position(|progress| Arc::ptr_eq(&progress.job, &runner.job))
        else {
            return;
        };
        let progress = &mut jobs[place];
        progress.polling_turns =
            if outcome == Outcome::Polled { progress.polling_turns.saturating_add(1) } else { 0 };
        let only_polls =
            progress.polling_turns > progress.busy + POLLING_TURNS && !progress.can_admit();
        progress.paused_until = only_polls.then(|| Instant::now() + POLLING_PAUSE);
        progress.running -= 1;
        if progress.holding.is_empty() {
            progress.holding_since = progress.turns;
        }
        match outcome {
            Outcome::Stuck => {}
            Outcome::Holding => progress.holding.push(runner),
            _ if runner.is_occupied || runner.job.has_unclaimed_groups() => {
                progress.parked.push_back(runner);
            }
            _ => {
                progress.busy -= 1;
                if spares.len() < SPARE_WORKGROUPS {
                    spares.push(runner.workgroup);
                }
            }
        }
        progress.release_holds();
        if progress.busy == 0 {
            progress.job.finished.store(true, Ordering::Release);
            jobs.remove(place);
        }
    }

    /// Whether a group could have a turn, now or after its pause.
    pub fn has_work(&self, gpus: &[Arc<Gpu>]) -> bool {
        self.0.lock().jobs.iter().any(|job| job.is_ready(gpus))
    }

    /// Forgets the jobs of destroyed queues.
    pub fn drop_abandoned(&self) {
        self.0.lock().jobs.retain(|progress| !progress.job.queue.is_destroyed());
    }
}
