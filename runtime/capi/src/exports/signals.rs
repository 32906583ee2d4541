//! Signals, their groups and their handlers.

use std::convert::identity;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use hsa_core::SignalHandle;
use hsa_core::signal::Notify;

use super::prelude::*;
use super::unchecked::UncheckedSignal;
use crate::boundary::survive_panic;
use crate::library;
use crate::signal::{Condition, Conditions, Wait};

/// `hsa_amd_signal_attribute_t`.
const GPU_ONLY: u64 = 1;
const IPC: u64 = 2;

/// What the multiple waits return when nothing is satisfied.
const NONE: u32 = u32::MAX;

fn has_duplicates(handles: &[Handle]) -> bool {
    let mut sorted = handles.to_vec();
    sorted.sort_unstable();
    sorted.array_windows().any(|[first, second]| first == second)
}

#[inline(always)]
fn create(
    hsa: &Library,
    value: i64,
    consumers: &[Handle],
    attributes: u64,
    signal: Option<Out<Handle>>,
) -> Outcome {
    let signal = required(signal)?;
    Status::INVALID_ARGUMENT.unless(attributes & !(GPU_ONLY | IPC) == 0)?;
    if attributes & IPC != 0 {
        return signal.set(Handle(hsa.session.signals().shared.create(value)?.0));
    }
    let notify = notify_for(hsa, consumers, attributes)?;
    signal.set(Handle(hsa.session.signals().create_by_handle(value, notify)?.0))
}

#[inline]
fn notify_for(hsa: &Library, consumers: &[Handle], attributes: u64) -> Outcome<Notify> {
    Status::INVALID_ARGUMENT.unless(consumers.len() < 2 || !has_duplicates(consumers))?;
    let only_gpus = attributes & GPU_ONLY != 0
        || (!consumers.is_empty() && !hsa.agents.list(consumers)?.iter().any(|it| it.is_cpu()));
    Ok(if only_gpus { Notify::Never } else { hsa.session.notify() })
}

#[inline]
fn wait(nanoseconds: u64, state: u32) -> Wait {
    Wait { nanoseconds, state, epoch: &library::EPOCH }
}

fn conditions(
    count: u32,
    signals: &In<Handle>,
    kinds: &In<u32>,
    values: &In<i64>,
) -> Option<Conditions<'static>> {
    let count = count as usize;
    let pool = library::running_signals().ok()?;
    Conditions::new(
        pool,
        signals.list(count).ok()?,
        kinds.list(count).ok()?,
        values.list(count).ok()?,
    )
    .ok()
}

exports!(
    fn hsa_signal_create(
        hsa: &Library,
        value: i64,
        count: u32,
        consumers: In<Handle>,
        signal: Option<Out<Handle>>,
    ) -> Outcome {
        create(hsa, value, consumers.list(count as usize)?, 0, signal)
    }

    fn hsa_amd_signal_create(
        hsa: &Library,
        value: i64,
        count: u32,
        consumers: In<Handle>,
        attributes: u64,
        signal: Option<Out<Handle>>,
    ) -> Outcome {
        // The header has the list ignored for such a signal.
        let count = if attributes & GPU_ONLY == 0 { count as usize } else { 0 };
        create(hsa, value, consumers.list(count)?, attributes, signal)
    }

    fn hsa_amd_signal_batch_create(
        hsa: &Library,
        count: u32,
        values: In<i64>,
        consumer_count: u32,
        consumers: In<Handle>,
        attributes: u64,
        pool: Handle,
        batch: Option<Out<Handle>>,
        signals: Option<Out<Handle>>,
    ) -> Outcome {
        let (batch, signals, values) =
            (required(batch)?, required(signals)?, values.list(count as usize)?);
        Status::INVALID_ARGUMENT.unless(count != 0 && attributes & !GPU_ONLY == 0)?;
        let consumers =
            consumers.list(if attributes == 0 { consumer_count as usize } else { 0 })?;
        let notify = notify_for(hsa, consumers, attributes)?;
        if !hsa.pools().pool(pool)?.can_hold_signals() {
            return Err(
                Status::INVALID_MEMORY_POOL.because("signals need a fine-grained host pool")
            );
        }
        let (pool, mut created) = (hsa.session.signals(), Vec::new());
        // SAFETY: nobody has been given these signals.
        let destroy = |it: &Handle| _ = unsafe { pool.destroy(SignalHandle(it.0)) };
        for &value in values {
            let undo = |_: &_| created.iter().for_each(destroy);
            let signal = pool.create_by_handle(value, notify).inspect_err(undo)?;
            created.push(Handle(signal.0));
        }
        signals.set_all(&created).and(batch.set(hsa.signal_batches.add(())))
    }

    fn hsa_amd_signal_batch_destroy(hsa: &Library, batch: Handle) -> Outcome {
        hsa.signal_batches.remove(batch).map(drop)
    }

    fn hsa_amd_signal_get_event_id(hsa: &Library, signal: Handle, id: Option<Out<u32>>) -> Outcome {
        let id = required(id.filter(|_| signal != Handle::NULL))?;
        id.set(signal::find(&hsa.session, signal)?.event_id())
    }

    fn hsa_signal_destroy(signal: Handle) -> Outcome {
        let pool = library::running_signals()?;
        Status::INVALID_ARGUMENT.unless(signal != Handle::NULL)?;
        // SAFETY: the header forbids the use of a signal once it is destroyed.
        Status::INVALID_SIGNAL.unless(unsafe { pool.destroy(SignalHandle(signal.0)) })
    }

    // A store through the pointer wakes nobody, so only a signal whose waiters poll has one.
    fn hsa_amd_signal_value_pointer(
        hsa: &Library,
        signal: Handle,
        pointer: Option<Out<*mut i64>>,
    ) -> Outcome {
        let (pointer, signal) = (required(pointer)?, signal::find(&hsa.session, signal)?);
        Status::INVALID_ARGUMENT.unless(signal.event_id() == 0)?;
        pointer.set(signal.value().as_ptr())
    }

    #[also(hsa_signal_load_acquire, hsa_signal_load_relaxed)]
    fn hsa_signal_load_scacquire(signal: UncheckedSignal) -> i64 {
        signal.load()
    }

    #[also(hsa_signal_store_release, hsa_signal_store_relaxed)]
    fn hsa_signal_store_screlease(signal: UncheckedSignal, value: i64) {
        signal.store(value, true)
    }

    #[also(hsa_signal_silent_store_relaxed)]
    fn hsa_signal_silent_store_screlease(signal: UncheckedSignal, value: i64) {
        signal.store(value, false)
    }

    #[also(
        hsa_signal_exchange_acq_rel,
        hsa_signal_exchange_scacquire,
        hsa_signal_exchange_acquire,
        hsa_signal_exchange_screlease,
        hsa_signal_exchange_release,
        hsa_signal_exchange_relaxed
    )]
    fn hsa_signal_exchange_scacq_screl(signal: UncheckedSignal, value: i64) -> i64 {
        signal.update(|word| word.swap(value, AcqRel))
    }

    #[also(
        hsa_signal_cas_acq_rel,
        hsa_signal_cas_scacquire,
        hsa_signal_cas_acquire,
        hsa_signal_cas_screlease,
        hsa_signal_cas_release,
        hsa_signal_cas_relaxed
    )]
    fn hsa_signal_cas_scacq_screl(signal: UncheckedSignal, expected: i64, value: i64) -> i64 {
        signal.update(|word| {
            word.compare_exchange(expected, value, AcqRel, Acquire).unwrap_or_else(identity)
        })
    }

    #[also(
        hsa_signal_add_acq_rel,
        hsa_signal_add_scacquire,
        hsa_signal_add_acquire,
        hsa_signal_add_screlease,
        hsa_signal_add_release,
        hsa_signal_add_relaxed
    )]
    fn hsa_signal_add_scacq_screl(signal: UncheckedSignal, value: i64) {
        signal.update(|word| word.fetch_add(value, AcqRel));
    }

    #[also(
        hsa_signal_subtract_acq_rel,
        hsa_signal_subtract_scacquire,
        hsa_signal_subtract_acquire,
        hsa_signal_subtract_screlease,
        hsa_signal_subtract_release,
        hsa_signal_subtract_relaxed
    )]
    fn hsa_signal_subtract_scacq_screl(signal: UncheckedSignal, value: i64) {
        signal.update(|word| word.fetch_sub(value, AcqRel));
    }

    #[also(
        hsa_signal_and_acq_rel,
        hsa_signal_and_scacquire,
        hsa_signal_and_acquire,
        hsa_signal_and_screlease,
        hsa_signal_and_release,
        hsa_signal_and_relaxed
    )]
    fn hsa_signal_and_scacq_screl(signal: UncheckedSignal, value: i64) {
        signal.update(|word| word.fetch_and(value, AcqRel));
    }

    #[also(
        hsa_signal_or_acq_rel,
        hsa_signal_or_scacquire,
        hsa_signal_or_acquire,
        hsa_signal_or_screlease,
        hsa_signal_or_release,
        hsa_signal_or_relaxed
    )]
    fn hsa_signal_or_scacq_screl(signal: UncheckedSignal, value: i64) {
        signal.update(|word| word.fetch_or(value, AcqRel));
    }

    #[also(
        hsa_signal_xor_acq_rel,
        hsa_signal_xor_scacquire,
        hsa_signal_xor_acquire,
        hsa_signal_xor_screlease,
        hsa_signal_xor_release,
        hsa_signal_xor_relaxed
    )]
    fn hsa_signal_xor_scacq_screl(signal: UncheckedSignal, value: i64) {
        signal.update(|word| word.fetch_xor(value, AcqRel));
    }

    #[also(hsa_signal_wait_acquire, hsa_signal_wait_relaxed)]
    fn hsa_signal_wait_scacquire(
        signal: UncheckedSignal,
        condition: u32,
        value: i64,
        timeout: u64,
        state: u32,
    ) -> i64 {
        signal.wait(Condition(condition, value), wait(timeout, state))
    }

    fn hsa_amd_signal_wait_any(
        count: u32,
        signals: In<Handle>,
        kinds: In<u32>,
        values: In<i64>,
        timeout: u64,
        state: u32,
        satisfying: Option<Out<i64>>,
    ) -> u32 {
        let run =
            || conditions(count, &signals, &kinds, &values)?.wait_for_any(wait(timeout, state));
        let found = survive_panic(run, || None);
        found.map_or(NONE, |(place, value)| {
            satisfying.map(|satisfying| satisfying.set(value));
            place as u32
        })
    }

    fn hsa_amd_signal_wait_all(
        count: u32,
        signals: In<Handle>,
        kinds: In<u32>,
        values: In<i64>,
        timeout: u64,
        state: u32,
        satisfying: Option<Out<i64>>,
    ) -> u32 {
        let run =
            || conditions(count, &signals, &kinds, &values)?.wait_for_all(wait(timeout, state));
        let found = survive_panic(run, || None);
        found.map_or(NONE, |values| {
            satisfying.map(|satisfying| satisfying.put(values.as_slice()));
            0
        })
    }

    fn hsa_signal_group_create(
        hsa: &Library,
        count: u32,
        signals: In<Handle>,
        consumer_count: u32,
        consumers: In<Handle>,
        group: Option<Out<Handle>>,
    ) -> Outcome {
        let (signals, group) = (signals.list(count as usize)?, required(group)?);
        let consumers = hsa.agents.list(consumers.list(consumer_count as usize)?)?;
        Status::INVALID_ARGUMENT.unless(!signals.is_empty() && !consumers.is_empty())?;
        signals.iter().try_for_each(|&signal| signal::find(&hsa.session, signal).map(drop))?;
        group.set(hsa.signal_groups.add(signals.to_vec()))
    }

    fn hsa_signal_group_destroy(hsa: &Library, group: Handle) -> Outcome {
        hsa.signal_groups.remove(group).map(drop)
    }

    #[also(hsa_signal_group_wait_any_relaxed)]
    fn hsa_signal_group_wait_any_scacquire(
        group: Handle,
        kinds: In<u32>,
        values: In<i64>,
        state: u32,
        signal: Option<Out<Handle>>,
        value: Option<Out<i64>>,
    ) -> Outcome {
        // The wait must not hold the library, or it would hold up a shutdown.
        let signals = library::running()?.signal_groups.get(group)?;
        let (signal, value) = (required(signal)?, required(value)?);
        let (kinds, values) = (kinds.list(signals.len())?, values.list(signals.len())?);
        let conditions = Conditions::new(library::running_signals()?, &signals, kinds, values)?;
        let found = conditions.wait_for_any(wait(u64::MAX, state));
        let (place, found) = found.ok_or(Status::INVALID_SIGNAL_GROUP)?;
        signal.set(signals[place])?;
        value.set(found)
    }

    fn hsa_amd_signal_async_handler(
        hsa: &Library,
        signal: Handle,
        condition: u32,
        value: i64,
        handler: Option<extern "C" fn(i64, Address) -> bool>,
        data: Address,
    ) -> Outcome {
        let (handler, condition) = (required(handler)?, Condition(condition, value));
        let signal = signal::share(&hsa.session, signal)?;
        Status::INVALID_ARGUMENT.unless(condition.is_valid())?;
        hsa.signal_handlers.add(&hsa.session, signal, condition, move |value| handler(value, data))
    }

    fn hsa_amd_async_function(
        hsa: &Library,
        function: Option<extern "C" fn(Address)>,
        data: Address,
    ) -> Outcome {
        let function = required(function)?;
        hsa.signal_handlers.run_soon(&hsa.session, move || function(data))
    }
);
