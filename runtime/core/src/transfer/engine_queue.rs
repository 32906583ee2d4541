//! The runtime's queue on a copy engine, and what it submits for a copy (B7-B11).

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::relay::Relay;
use super::route::Route;
use crate::context::{Context, GpuContext, Transfer};
use crate::driver::Adapter;
use crate::error::{Error, Result};
use crate::machine::Commands;
use crate::memory::UntilStopped;
use crate::queue::{SdmaEngine, SdmaQueue, Submission};
use crate::signal::SignalRef;

/// A copy leaves this much of the ring free, so that [`EngineQueue::mark`] always has room.
pub(super) const SPARE_BYTES: u64 = 1024;

/// What a copy's signal is, and so what the engine writes there.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// Others may change the signal too.
    Plain,
    /// As `Plain`, with the copy's start and end.
    Timed,
    /// As `Timed`, but the signal keeps the start of an earlier part.
    TimedEnd,
    /// The signal holds 1, and nothing else changes it.
    OwnSignal,
}

pub(super) struct EngineQueue {
    queue: SdmaQueue,
    /// Whether the CPU's writes to VRAM may linger, as they do over PCIe (B10).
    flushes_host_writes: bool,
    has_atomics: bool,
    /// An engine that cannot be stopped goes on storing to its signal.
    relay: Option<UntilStopped<Relay>>,
}

impl EngineQueue {
    /// `None` if the driver has no queue to give. All processes share a few (B3). Unless it
    /// `serves_clients`, each signal that it completes must be one that nothing else changes.
    pub fn create(
        gpu_context: &Arc<GpuContext>,
        route: Route,
        serves_clients: bool,
    ) -> Result<Option<Self>> {
        let (context, gpu) = (&gpu_context.context, gpu_context.adapter());
        let explain = |it: Error| it.context(format_args!("cannot create a copy queue on {gpu}"));
        let link = gpu.host_link().map_err(explain)?;
        let has_atomics = link.is_some_and(|link| link.has_64_bit_atomics());
        let relay = (serves_clients && !has_atomics)
            .then(|| Relay::start(context))
            .transpose()
            .map_err(explain)?;
        let flushes_host_writes = !gpu.has_coherent_host_link().map_err(explain)?;
        match SdmaQueue::create(gpu_context, choose_engine(context, gpu, route)) {
            Ok(queue) => {
                let relay = relay.map(|it| context.deferred.guard(it));
                Ok(Some(Self { queue, flushes_host_writes, has_atomics, relay }))
            }
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOMEM | libc::ENOSPC)) => {
                tracing::info!("kernels stand in for a copy engine: {error}");
                Ok(None)
            }
            Err(error) => Err(explain(error)),
        }
    }

    pub fn stop(self) -> Result<()> {
        self.queue.stop()
    }

    /// Whether the engine has taken all that was submitted. It is only a hint.
    pub fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }

    /// Starts a copy once each of `after` is zero, and decrements `done` at its end. Returns false
    /// if the engine cannot wait (B7), cannot make this copy, or has no room for it now.
    ///
    /// # Safety
    ///
    /// The memory and the signals stay valid until the copy is done.
    #[inline]
    pub unsafe fn try_submit(
        &self,
        transfer: &Transfer,
        after: &[SignalRef<'_>],
        done: SignalRef<'_>,
        ending: Ending,
    ) -> bool {
        // SAFETY: the caller vouches for the memory and the signals.
        unsafe {
            self.try_submit_with(|commands| self.encode(transfer, commands), after, done, ending)
        }
    }

    pub fn begin(&self) -> Submission<'_> {
        self.queue.begin()
    }

    /// Adds a transfer, with its cache operations. Returns false if the engine cannot make it.
    #[inline(always)]
    pub fn encode(&self, transfer: &Transfer, commands: &mut Commands) -> bool {
        if self.flushes_host_writes {
            commands.flush_host_writes();
        }
        commands.acquire();
        if !encode(commands, transfer) {
            return false;
        }
        commands.release();
        true
    }

    /// As [`Self::try_submit`], for the commands that `encode` adds.
    ///
    /// # Safety
    ///
    /// The memory that those name, and the signals, stay valid until they are done.
    #[inline(always)]
    pub unsafe fn try_submit_with(
        &self,
        encode: impl FnOnce(&mut Commands) -> bool,
        after: &[SignalRef<'_>],
        done: SignalRef<'_>,
        ending: Ending,
    ) -> bool {
        let mut submission = self.queue.begin();
        let commands = submission.commands();
        for signal in after.iter().filter(|signal| signal.load() != 0) {
            if commands.rules().polls_pass_early {
                return false;
            }
            commands.wait_for_zero(signal.value().as_ptr() as u64);
        }
        if ending == Ending::Timed {
            commands.timestamp(done.abi().start_ts.as_ptr() as u64);
        }
        if !encode(commands) {
            return false;
        }
        if matches!(ending, Ending::Timed | Ending::TimedEnd) {
            commands.timestamp(done.abi().end_ts.as_ptr() as u64);
        }
        // Nothing may fail once the relay has the copy, so the few words to come are counted in.
        if !submission.has_room(2 * SPARE_BYTES) {
            return false;
        }
        let commands = submission.commands();
        match &self.relay {
            None if !self.has_atomics => store(commands, done, 0),
            None => {
                commands.decrement(done.value().as_ptr() as u64);
                interrupt(commands, done);
            }
            // The event thread may be the one that waits, in a waker.
            Some(_) if ending == Ending::OwnSignal => store(commands, done, 0),
            Some(relay) => {
                let Some(done) = relay.latest_done.pool().retain(done) else { return false };
                store(commands, relay.latest_done.get(), relay.add(done));
            }
        }
        // SAFETY: the caller vouches for the memory and the signals, and there is room.
        unsafe { submission.send() };
        true
    }

    /// Has the engine clear `signal`, which holds 1, after all that it has been given.
    ///
    /// # Safety
    ///
    /// The signal outlives the queue, and the previous mark has been reached.
    pub unsafe fn mark(&self, signal: SignalRef<'_>) {
        let mut submission = self.queue.begin();
        store(submission.commands(), signal, 0);
        // SAFETY: the caller keeps the signal, and every copy has left room for one mark.
        unsafe { submission.send() };
    }
}

/// Returns false if no packets can describe the transfer.
#[inline]
pub(super) fn encode(commands: &mut Commands, transfer: &Transfer) -> bool {
    match *transfer {
        Transfer::Copy { to, from, bytes } => {
            commands.copy(to.0, from.0, bytes);
            true
        }
        Transfer::CopyRows { to, from, bytes, rows, slices } => {
            let [to, from] = [to, from].map(|end| [end.address.0, end.row, end.slice]);
            commands.copy_box(to, from, [bytes, rows.into(), slices.into()])
        }
        Transfer::Fill { .. } => false,
    }
}

/// Sets the low half of a signal's value.
fn store(commands: &mut Commands, signal: SignalRef<'_>, value: u32) {
    commands.fence(signal.value().as_ptr() as u64, value);
    interrupt(commands, signal);
}

#[inline]
fn interrupt(commands: &mut Commands, signal: SignalRef<'_>) {
    if let id @ 1.. = signal.event_id() {
        commands.interrupt(signal.abi().event_mailbox_ptr.load(Relaxed), id);
    }
}

/// Names an engine where the driver allows that and the choice matters (B12).
fn choose_engine(context: &Context, gpu: &Adapter, route: Route) -> SdmaEngine {
    let can_choose = context.connection.interface.can_choose_sdma_engine();
    let for_host = gpu.node.properties.num_sdma_engines;
    match (route, gpu.chip.family.sdma.upload_engine) {
        (Route::Xgmi(number), _) if can_choose => {
            SdmaEngine::Numbered(for_host.saturating_add(number))
        }
        (Route::Xgmi(_), _) => SdmaEngine::AnyXgmi,
        (_, Some(upload)) if can_choose => {
            SdmaEngine::Numbered((upload + u32::from(route == Route::ToHost)) % for_host.max(1))
        }
        _ => SdmaEngine::Any,
    }
}
