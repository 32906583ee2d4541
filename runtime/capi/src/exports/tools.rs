//! What only profilers and tracers call.

use super::prelude::*;
use super::queues::create;
use crate::failures::ErrorCallback;
use crate::queue::Queue;
use crate::tools::callbacks::{Notifier, set_notifier};
use crate::tools::intercept::Handler;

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
        let back = create(hsa, agent, packets, kind, callback.zip(Some(data)), private_bytes)?;
        queue.set(hsa.intercept(back)?)
    }

    #[for_tools]
    fn hsa_amd_queue_intercept_register(
        hsa: &Library,
        queue: Address,
        handler: Option<Handler>,
        data: Address,
    ) -> Outcome {
        let handler = required(handler)?;
        let Queue::Intercepted(queue) = &*hsa.queues.get(queue)? else {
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
        set_notifier(hsa, required(notifier)?, data)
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
