//! What only profilers and tracers call.

use std::sync::Arc;

use hsa_core::machine::GpuIndex;
use hsa_core::queue::QueueOptions;

use super::prelude::*;
use super::queues::create;
use crate::boundary::client;
use crate::library;
use crate::queue::{ClientQueue, ErrorCallback, Notifier, PacketHandler};

/// The call that needs a queue may hold any lock, and the notifier may call anything. So it waits
/// for that call's end, by which the runtime may have been started anew.
fn announce_own_queue(queue: Address, gpu: GpuIndex) {
    client::before_returning(move || {
        if let Some(hsa) =
            library::running().ok().filter(|it| it.copies.asynchronous.is_own_queue(queue))
        {
            hsa.queue_notifier.notify(queue, gpu);
        }
    });
}

exports!(
    #[for_tools]
    fn hsa_amd_queue_intercept_create(
        hsa: &Library,
        agent: Handle,
        packets: u32,
        kind: u32,
        callback: Option<ErrorCallback>,
        data: Address,
        private_bytes: u32,
        _group_bytes: u32,
        queue: Option<Out<Address>>,
    ) -> Outcome {
        let queue = required(queue)?;
        let (options, callback) = (QueueOptions::new(packets), callback.zip(Some(data)));
        let created = create(hsa, agent, options, kind, callback, private_bytes)?;
        queue.set(hsa.queues.intercept(&hsa.session, created)?)
    }

    #[for_tools]
    fn hsa_amd_queue_intercept_register(
        hsa: &Library,
        queue: Address,
        handler: Option<PacketHandler>,
        data: Address,
    ) -> Outcome {
        let handler = required(handler)?;
        let ClientQueue::Intercepted(queue) = hsa.queues.get(queue)? else {
            return Err(Status::INVALID_QUEUE.into());
        };
        queue.add_handler(handler, data);
        Ok(())
    }

    #[for_tools]
    fn hsa_amd_runtime_queue_create_register(
        hsa: &Library,
        notifier: Option<Notifier>,
        data: Address,
    ) -> Outcome {
        hsa.queue_notifier.set(required(notifier)?, data)?;
        hsa.session.announce_own_queues(Arc::new(announce_own_queue));
        Ok(())
    }

    fn hsa_amd_enable_logging(_hsa: &Library, flags: In<[u8; 8]>, stream: Address) -> Outcome {
        // `hsa_amd_log_flag_t` numbers three bits.
        let [topics @ 0..8, 0, 0, 0, 0, 0, 0, 0] = flags.get()? else {
            return Err(Status::INVALID_ARGUMENT.because("a flag names no topic"));
        };
        crate::log_stream::choose(topics, stream);
        Ok(())
    }
);
