//! Signals, as the command processor reads and changes them (E4, E5).

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use kfd_sys::amd::{Signal, signal_kind};

use super::context::Context;
use crate::device::seam::Interrupt;
use crate::report::{Stop, count, require};

fn access<R>(
    context: &Context<'_>,
    handle: u64,
    write: bool,
    using: impl FnOnce(&Signal) -> R,
) -> Result<R, Stop> {
    require!("E4", handle.is_multiple_of(64), "the signal at {handle:#x} is not 64-byte aligned");
    let space = context.space()?;
    let is_coherent = space.lookup(handle, write)?.coherent;
    require!("M4", is_coherent, "the signal at {handle:#x} is not in coherent memory");
    Ok(space.shared(handle, write, using)?)
}

/// SDMA knows only addresses. One that lies in the value of a signal gets a signal's checks.
pub(super) fn check_if_signal(context: &Context<'_>, address: u64) -> Result<(), Stop> {
    let (handle, is_value) = (address & !63, address % 64 / 8 == 1);
    if is_value && context.space()?.load::<u64>(handle)? == signal_kind::USER as u64 {
        access(context, handle, false, |_| ())?;
    }
    Ok(())
}

pub(super) fn value(context: &Context<'_>, handle: u64) -> Result<i64, Stop> {
    access(context, handle, false, |signal| signal.value.load(SeqCst))
}

/// Checks that `handle` is a signal that a GPU can set, and finds its mailbox and event.
pub(super) fn check(context: &Context<'_>, handle: u64) -> Result<Option<(u64, u32)>, Stop> {
    let (kind, mailbox, event) = access(context, handle, true, |signal| {
        (
            signal.kind.load(Relaxed),
            signal.event_mailbox_ptr.load(Relaxed),
            signal.event_id.load(Relaxed),
        )
    })?;
    require!("E4", kind == signal_kind::USER, "the signal at {handle:#x} has kind {kind}, not 1");
    if mailbox == 0 {
        return Ok(None);
    }
    let host = context.space()?.lookup(mailbox, true)?.host(mailbox);
    require!(
        "E5",
        context.hardware.interrupts.is_mailbox(host, Some(event)),
        "the mailbox {mailbox:#x} of the signal at {handle:#x} is not the slot of its event, {event}"
    );
    Ok(Some((mailbox, event)))
}

/// Changes the value, and then wakes the event. A waiter may reuse the signal in between, so
/// everything is read first.
fn update(context: &Context<'_>, handle: u64, change: impl FnOnce(&Signal)) -> Result<(), Stop> {
    let mailbox = check(context, handle)?;
    access(context, handle, true, change)?;
    if let Some((mailbox, event)) = mailbox {
        context.space()?.store(mailbox, u64::from(event))?;
        count(&context.hardware.counters.interrupts, 1);
        context.post(Interrupt::EndOfPipe { event })?;
    }
    Ok(())
}

/// Completes a packet. `times` are its start and end, if the queue is profiled (C2).
pub(super) fn complete(
    context: &Context<'_>,
    handle: u64,
    times: Option<[u64; 2]>,
) -> Result<(), Stop> {
    update(context, handle, |signal| {
        if let Some([start, end]) = times {
            signal.start_ts.store(start, Relaxed);
            signal.end_ts.store(end, Relaxed);
        }
        signal.value.fetch_sub(1, SeqCst);
    })
}

pub(super) fn set(context: &Context<'_>, handle: u64, value: i64) -> Result<(), Stop> {
    update(context, handle, |signal| signal.value.store(value, SeqCst))
}
