//! Hardware queues.
//!
//! A [`ComputeQueue`] runs AQL packets. Producers write those into its [`Ring`], and then ring its
//! [`Doorbell`]. The event thread gives it `scratch` and reports its errors, in `service`.
//! `SdmaQueue` feeds a copy engine. Both kinds are a `DriverQueue` to the kernel. A [`SoftQueue`] is
//! only a ring, which the client empties itself.

mod compute;
mod cu_mask;
mod doorbell;
mod driver_queue;
mod in_flight;
mod ring;
mod scratch;
mod sdma;
mod service;
mod soft;

pub use compute::{ComputeQueue, PACKET_COUNTS, QueueOptions};
pub(crate) use cu_mask::CuMask;
pub use doorbell::Doorbell;
pub use driver_queue::NORMAL_PRIORITY;
pub use ring::Ring;
pub(crate) use sdma::{SdmaEngine, SdmaQueue};
pub use service::FailureHandler;
pub use soft::SoftQueue;
