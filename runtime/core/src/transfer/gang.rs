//! Spreads a copy over several engines, where one cannot fill the link to a peer (B12).
//!
//! The route's own queue leads. It waits for the copy's signals, lets the helpers start, copies its
//! part, and waits for them. So the copy keeps its place among the route's others. Each helper has a
//! queue of its own, so that waiting for the leader holds up no other route.

use std::sync::Arc;

use super::engine_queue::{Ending, EngineQueue, SPARE_BYTES};
use super::route::Route;
use crate::context::{GpuContext, Transfer};
use crate::error::Result;
use crate::machine::Commands;
use crate::memory::UntilStopped;
use crate::queue::Submission;
use crate::signal::{Notify, Signal, SignalRef};

/// A shorter copy would gain less than the engines spend on waiting for each other.
pub(super) const LEAST_BYTES: u64 = 1 << 20;
/// The parts are as aligned as the whole, up to this.
const PART_UNIT: u64 = 4096;

/// A word with which one engine lets another go on. It is 1 again once that has, so every copy uses
/// the same words, and the host never touches them.
struct Gate(UntilStopped<Signal>);

impl Gate {
    fn address(&self) -> u64 {
        self.0.get().value().as_ptr() as u64
    }

    fn open(&self, commands: &mut Commands) {
        commands.fence(self.address(), 0);
    }

    fn pass(&self, commands: &mut Commands) {
        commands.wait_for_zero(self.address());
        commands.fence(self.address(), 1);
    }
}

struct Helper {
    queue: EngineQueue,
    start: Gate,
    end: Gate,
}

impl Helper {
    fn prepare(&self, part: &Transfer) -> Submission<'_> {
        let mut submission = self.queue.begin();
        self.start.pass(submission.commands());
        self.queue.encode(part, submission.commands());
        self.end.open(submission.commands());
        submission
    }
}

/// The helpers of one route.
#[derive(Default)]
pub(super) struct Gang {
    helpers: Vec<Helper>,
    /// Whether the driver has had no queue to give.
    is_complete: bool,
}

impl Gang {
    /// Takes on a helper on each of `engines` that has none yet, as far as the driver allows.
    pub fn recruit(&mut self, gpu: &Arc<GpuContext>, engines: &[Route]) -> Result<()> {
        let context = &gpu.context;
        let gate =
            || context.signals.create(1, Notify::Never).map(|it| Gate(context.deferred.guard(it)));
        while let (Some(&engine), false) = (engines.get(self.helpers.len()), self.is_complete) {
            match EngineQueue::create(gpu, engine, true)? {
                Some(queue) => self.helpers.push(Helper { queue, start: gate()?, end: gate()? }),
                None => self.is_complete = true,
            }
        }
        Ok(())
    }

    /// As [`EngineQueue::try_submit`] on the `leader`, with up to `most_helpers`.
    ///
    /// # Safety
    ///
    /// The memory and the signals stay valid until the copy is done.
    pub unsafe fn try_submit(
        &mut self,
        (leader, most_helpers): (&EngineQueue, usize),
        transfer: &Transfer,
        after: &[SignalRef<'_>],
        done: SignalRef<'_>,
        ending: Ending,
    ) -> bool {
        let Transfer::Copy { to, from, bytes } = *transfer else { return false };
        let helpers = &self.helpers[..most_helpers.min(self.helpers.len())];
        let share = bytes / (helpers.len() as u64 + 1) / PART_UNIT * PART_UNIT;
        let part = |start, bytes| Transfer::Copy { to: to + start, from: from + start, bytes };
        let parts = || helpers.iter().zip((0..).map(|place| part(place * share, share)));
        // Nothing else writes to a helper's ring, so the room is still there below.
        if !parts().all(|(helper, part)| helper.prepare(&part).has_room(SPARE_BYTES)) {
            return false;
        }
        let lead = |commands: &mut Commands| {
            let helped = share * helpers.len() as u64;
            helpers.iter().for_each(|helper| helper.start.open(commands));
            leader.encode(&part(helped, bytes - helped), commands);
            helpers.iter().for_each(|helper| helper.end.pass(commands));
            true
        };
        // SAFETY: the caller vouches for the memory and the signals. The gates outlast the queues.
        unsafe {
            let is_taken = leader.try_submit_with(lead, after, done, ending);
            if is_taken {
                parts().for_each(|(helper, part)| helper.prepare(&part).send());
            }
            is_taken
        }
    }
}
