//! When dispatches and copies ran (C2).

use std::sync::atomic::Ordering::Relaxed;

use hsa_core::Gpu;
use kfd_sys::amd::QueueProperties;

use super::prelude::*;

exports!(
    fn hsa_amd_profiling_set_profiler_enabled(
        hsa: &Library,
        queue: Address,
        enable: i32,
    ) -> Outcome {
        Status::INVALID_ARGUMENT.unless(queue != 0)?;
        // A trace always needs the times.
        let on = enable != 0 || hsa.trace.is_some();
        if let Some(outcome) = hsa.copies.asynchronous.set_profiling(queue, on) {
            return Ok(outcome?);
        }
        let queue = hsa.queues.get(queue)?;
        if let Ok(hardware) = queue.hardware() {
            // A counted queue's other users may need them.
            return Ok(hardware.queue.set_profiling(on || hardware.counted_users().is_some())?);
        }
        // Whoever serves a soft queue finds the bit there.
        let (properties, bit) =
            (&queue.abi().queue_properties, QueueProperties::ENABLE_PROFILING.bits());
        if on {
            properties.fetch_or(bit, Relaxed)
        } else {
            properties.fetch_and(!bit, Relaxed)
        };
        Ok(())
    }

    fn hsa_amd_profiling_async_copy_enable(hsa: &Library, enable: bool) -> Outcome {
        hsa.copies.are_timed.store(enable, Relaxed);
        Ok(())
    }

    fn hsa_amd_profiling_get_dispatch_time(
        hsa: &Library,
        agent: Handle,
        signal: Handle,
        time: Option<Out<[u64; 2]>>,
    ) -> Outcome {
        let (time, agent, signal) =
            (required(time)?, hsa.agents.get(agent)?, signal::find(&hsa.session, signal)?);
        time.set(agent.gpu(&hsa.session)?.system_time(signal.stamps())?)
    }

    fn hsa_amd_profiling_get_async_copy_time(
        hsa: &Library,
        signal: Handle,
        time: Option<Out<[u64; 2]>>,
    ) -> Outcome {
        let (time, signal) = (required(time)?, signal::find(&hsa.session, signal)?);
        time.set(signal::stamps_in_system_time(&hsa.session, signal)?)
    }

    fn hsa_amd_profiling_convert_tick_to_system_domain(
        hsa: &Library,
        agent: Handle,
        tick: u64,
        time: Option<Out<[u64; 1]>>,
    ) -> Outcome {
        required(time)?.set(hsa.agents.get(agent)?.gpu(&hsa.session)?.system_time([tick])?)
    }

    fn hsa_amd_enable_high_precision_timestamps(hsa: &Library) -> Outcome {
        hsa.session.gpus().iter().for_each(Gpu::make_clock_precise);
        Ok(())
    }
);
