//! Decides which work-group gets the next turn.
//!
//! Dispatches take turns, and so do the resident groups of each. New groups keep being admitted up to the
//! chip's occupancy, so any that could wait for each other on a real GPU can do so here.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hsa_vgpu_shader::{Launch, Workgroup};

use super::queue::QueueStatus;
use crate::sync::Mutex;
use crate::system::Gpu;

/// While groups are parked, one turn in this many admits another. Fewer residents run faster.
const TURNS_PER_ADMISSION: u32 = 4;

/// A dispatch whose groups have all done nothing but sleep for this many more turns gets only one per nap.
const DROWSY_TURNS: u32 = 256;
pub(super) const NAP: Duration = Duration::from_micros(200);

const SPARE_WORKGROUPS: usize = 16;

/// A dispatch that has started.
pub(super) struct Job {
    pub launch: Launch,
    pub gpu: usize,
    pub queue: Arc<QueueStatus>,
    groups: u64,
    claimed: AtomicU64,
    /// The most groups that are resident at once.
    seats: u32,
    finished: AtomicBool,
}

impl Job {
    pub fn new(launch: Launch, gpu: usize, queue: Arc<QueueStatus>, resident_waves: u32) -> Self {
        let groups =
            launch.group_count().iter().fold(1u64, |all, &count| all.saturating_mul(count.into()));
        let seats = resident_waves / launch.waves_per_group();
        Self {
            launch,
            gpu,
            queue,
            groups,
            claimed: AtomicU64::new(0),
            seats,
            finished: AtomicBool::new(groups == 0),
        }
    }

    /// Whether every group has ended. If so, their stores are visible.
    pub fn is_finished(&self) -> bool {
        self.finished.load(Ordering::Acquire)
    }

    /// The id of a group that nobody has started.
    pub fn claim_group(&self) -> Option<[u32; 3]> {
        let index = self.claimed.fetch_add(1, Ordering::Relaxed);
        let [width, height, _] = self.launch.group_count().map(u64::from);
        (index < self.groups).then(|| {
            [index % width, index / width % height, index / width / height].map(|id| id as u32)
        })
    }

    fn has_unclaimed_groups(&self) -> bool {
        self.claimed.load(Ordering::Relaxed) < self.groups
    }
}

/// Room on the GPU for one group of a job at a time.
pub(super) struct Seat {
    pub job: Arc<Job>,
    pub workgroup: Workgroup,
    /// Decides the group's scratch slots.
    pub number: u32,
    pub is_occupied: bool,
}

/// How a seat's turn went.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Worked,
    /// The group did nothing but wait.
    Slept,
    /// The group will never end.
    Stuck,
}

struct Progress {
    job: Arc<Job>,
    parked: VecDeque<Seat>,
    /// Seats given out so far, and those of them that are not done. A seat is done when no group is left for it.
    opened: u32,
    busy: u32,
    turns: u32,
    sleepy_turns: u32,
    napping_until: Option<Instant>,
}

impl Progress {
    fn can_admit(&self) -> bool {
        self.opened < self.job.seats && self.job.has_unclaimed_groups()
    }

    fn is_ready(&self, gpus: &[Gpu]) -> bool {
        (self.can_admit() || !self.parked.is_empty())
            && self.job.queue.is_active()
            && !gpus[self.job.gpu].is_stopped()
    }

    fn is_awake(&self) -> bool {
        self.napping_until.is_none_or(|end| end <= Instant::now())
    }
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Progress>,
    spares: Vec<Workgroup>,
}

#[derive(Default)]
pub(crate) struct Scheduler(Mutex<State>);

impl Scheduler {
    /// Puts a job ahead of the earlier ones of its queue, so that a missing barrier bit shows.
    pub(super) fn submit(&self, job: Arc<Job>) {
        if job.is_finished() {
            return;
        }
        let jobs = &mut self.0.lock().jobs;
        let place = jobs.iter().position(|other| Arc::ptr_eq(&other.job.queue, &job.queue));
        let progress = Progress {
            job,
            parked: VecDeque::new(),
            opened: 0,
            busy: 0,
            turns: 0,
            sleepy_turns: 0,
            napping_until: None,
        };
        jobs.insert(place.unwrap_or(jobs.len()), progress);
    }

    pub(super) fn take(&self, gpus: &[Gpu]) -> Option<Seat> {
        let State { jobs, spares } = &mut *self.0.lock();
        let mut progress =
            jobs.remove(jobs.iter().position(|job| job.is_ready(gpus) && job.is_awake())?)?;
        progress.turns = progress.turns.wrapping_add(1);
        let is_time =
            progress.sleepy_turns > 0 || progress.turns.is_multiple_of(TURNS_PER_ADMISSION);
        let parked =
            if is_time && progress.can_admit() { None } else { progress.parked.pop_front() };
        let seat = parked.unwrap_or_else(|| {
            progress.opened += 1;
            progress.busy += 1;
            // From the top, where too little scratch shows.
            let number = progress.job.seats - progress.opened;
            Seat {
                job: progress.job.clone(),
                workgroup: spares.pop().unwrap_or_default(),
                number,
                is_occupied: false,
            }
        });
        jobs.push_back(progress);
        Some(seat)
    }

    pub(super) fn put_back(&self, seat: Seat, outcome: Outcome) {
        let State { jobs, spares } = &mut *self.0.lock();
        let Some(place) = jobs.iter().position(|progress| Arc::ptr_eq(&progress.job, &seat.job))
        else {
            return;
        };
        let progress = &mut jobs[place];
        progress.sleepy_turns =
            if outcome == Outcome::Slept { progress.sleepy_turns.saturating_add(1) } else { 0 };
        let is_drowsy =
            progress.sleepy_turns > progress.busy + DROWSY_TURNS && !progress.can_admit();
        progress.napping_until = is_drowsy.then(|| Instant::now() + NAP);
        if outcome == Outcome::Stuck {
            return;
        }
        if seat.is_occupied || seat.job.has_unclaimed_groups() {
            return progress.parked.push_back(seat);
        }
        progress.busy -= 1;
        if progress.busy == 0 {
            seat.job.finished.store(true, Ordering::Release);
            jobs.remove(place);
        }
        if spares.len() < SPARE_WORKGROUPS {
            spares.push(seat.workgroup);
        }
    }

    /// Whether a group could have a turn, now or after its nap.
    pub(super) fn has_work(&self, gpus: &[Gpu]) -> bool {
        self.0.lock().jobs.iter().any(|job| job.is_ready(gpus))
    }

    /// Forgets the jobs of destroyed queues.
    pub fn drop_abandoned(&self) {
        self.0.lock().jobs.retain(|progress| !progress.job.queue.is_destroyed());
    }
}
