//! Copies on the copy engines, in the order of one compute queue.
//!
//! The compute queue clears a signal when a copy may start, and waits for another. An engine's queue
//! runs in order, so if compute queues shared one, a copy that waits would hold up the others' copies,
//! and for ever if its compute queue failed. So each has engine queues of its own, while some are left.

use std::sync::Arc;

use super::engine_queue::{Ending, EngineQueue, encode};
use super::engines::EngineQueues;
use super::request::Request;
use super::route::Route;
use crate::context::{GpuContext, Transfer};
use crate::error::Result;
use crate::machine::Commands;
use crate::signal::{Next, Notify, Signal};
use crate::sync::{Mutex, rank};

/// The longest commands for one copy. An idle ring has room for them wherever its pointers are.
const MOST_COMMAND_BYTES: usize = 256 << 10;

/// It is absent if none was to be had, and once it has been stopped.
type Engine = Arc<Mutex<Option<(EngineQueue, Arc<()>)>, { rank::COPY_ROUTE }>>;

pub struct OwnEngines {
    engines: Vec<(Route, Engine)>,
    pub(super) gpu: Arc<GpuContext>,
}

/// A copy that an engine has accepted. Both signals hold 1.
pub struct EngineCopy {
    /// The caller has this cleared when the copy may start.
    pub start: Signal,
    /// It is cleared at the copy's end.
    pub done: Signal,
}

impl OwnEngines {
    pub(super) fn new(gpu: Arc<GpuContext>) -> Self {
        Self { engines: Vec::new(), gpu }
    }

    /// # Safety
    ///
    /// As for [`super::Transfers::submit_to`].
    pub(super) unsafe fn submit(
        &mut self,
        lender: &EngineQueues,
        request: &Request,
        timed: bool,
    ) -> Result<Option<EngineCopy>> {
        let (gpu, context) = (self.gpu.clone(), self.gpu.context.clone());
        let direct = request.direct(&context.connection, Some(gpu.index));
        let Some((_, transfer)) = direct.filter(|(maker, _)| maker.index == gpu.index) else {
            return Ok(None);
        };
        let engine = self.engine(lender, Route::for_copy(&context, &gpu, request, None)?)?;
        let (rules, mut commands) = (gpu.chip.family.sdma, Commands::new(gpu.chip.family.sdma));
        if engine.lock().is_none()
            || !encode(&mut commands, &transfer)
            || size_of_val(commands.words()) > MOST_COMMAND_BYTES
        {
            return Ok(None);
        }
        let notify = if rules.polls_pass_early { Notify::Interrupt } else { Notify::Never };
        let copy = EngineCopy {
            start: context.signals.create(1, notify)?,
            done: context.signals.create(1, Notify::Never)?,
        };
        let ending = if timed { Ending::Timed } else { Ending::OwnSignal };
        if !rules.polls_pass_early {
            // SAFETY: the caller vouches for the boxes and the signals.
            let is_taken =
                unsafe { offer(&engine, &transfer, Some(&copy.start), &copy.done, ending) };
            return Ok(is_taken.then_some(copy));
        }
        // This engine cannot wait (B7), so the event thread does.
        let done = copy.done.clone();
        context.event_thread()?.watch(copy.start.clone(), move |start| {
            // SAFETY: the caller vouched for the boxes and the signals, until the engine is stopped.
            let is_taken = start == 0 && unsafe { offer(&engine, &transfer, None, &done, ending) };
            match is_taken || engine.lock().is_none() {
                true => Next::Done,
                false if start == 0 => Next::Repeat,
                false => Next::Wait,
            }
        });
        Ok(Some(copy))
    }

    fn engine(&mut self, lender: &EngineQueues, route: Route) -> Result<Engine> {
        if let Some((_, engine)) = self.engines.iter().find(|(known, _)| *known == route) {
            return Ok(engine.clone());
        }
        let engine = Arc::new(Mutex::new(lender.lend(route)?));
        self.engines.push((route, engine.clone()));
        Ok(engine)
    }

    /// Ends the copies. After success no engine uses the memory that they named.
    pub fn stop(&self) -> Result<()> {
        let queues = self.engines.iter().filter_map(|(_, engine)| engine.lock().take());
        queues.map(|(queue, _)| queue.stop()).fold(Ok(()), Result::and)
    }
}

/// # Safety
///
/// As for [`EngineQueue::try_submit`].
unsafe fn offer(
    engine: &Engine,
    transfer: &Transfer,
    after: Option<&Signal>,
    done: &Signal,
    ending: Ending,
) -> bool {
    let after = after.map(Signal::get);
    // SAFETY: the caller vouches for the memory and the signals.
    let submit = |(queue, _): &(EngineQueue, _)| unsafe {
        queue.try_submit(transfer, after.as_slice(), done.get(), ending)
    };
    engine.lock().as_ref().is_some_and(submit)
}
