//! Hardware queues.
//!
//! A [`ComputeQueue`] runs AQL packets. Producers write those into its [`Ring`], and then ring its
//! [`Doorbell`]. The event thread gives it `scratch` and reports its errors, in `service`.
//! `SdmaQueue` feeds a copy engine, and a [`ClientSdmaQueue`] lets a client do that. Each of these is
//! a `DriverQueue` to the kernel. A [`SoftQueue`] is only a ring, which the client empties itself.

mod alias;
mod client_sdma;
mod compute;
mod cu_mask;
mod doorbell;
mod driver_queue;
mod in_flight;
mod placement;
mod recall;
mod ring;
mod scratch;
mod sdma;
mod service;
mod soft;

pub use alias::QueueAlias;
pub use client_sdma::ClientSdmaQueue;
pub use compute::{ComputeQueue, PACKET_COUNTS, QueueOptions};
pub(crate) use cu_mask::CuMask;
pub use doorbell::Doorbell;
pub use driver_queue::NORMAL_PRIORITY;
pub use placement::InVram;
pub use ring::Ring;
pub(crate) use sdma::{SdmaEngine, SdmaQueue, Submission};
pub use service::FailureHandler;
pub use soft::SoftQueue;
