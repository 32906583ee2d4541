//! The one path for copies and fills, whoever asks for them.
//!
//! A copy is a [`Request`]: two ends and an extent. Each end is first looked up, to find its
//! [`Place`]. If one GPU reaches both, a [`Route`] picks its kernels or one of its copy engines.
//! Otherwise the bytes pass through host memory, in `staging`.
//!
//! [`Transfers`] makes a copy and waits for it.
//! [`AsyncCopies`] starts one behind signals, and hands to [`Transfers`] what no queue can make.
//! [`OwnEngines`] makes copies in the order of one compute queue.
//! Any thread may call anything here, and each queue is created when it is first needed.

mod asynchronous;
mod background;
mod blocking;
mod channel;
mod engine_queue;
mod engines;
mod gang;
mod kernel_queue;
mod locate;
mod own_engines;
mod place;
mod relay;
mod request;
mod route;
mod staging;
mod started;
mod zeroes;

pub use asynchronous::{AsyncCopies, Order};
pub use blocking::Transfers;
pub use own_engines::{EngineCopy, OwnEngines};
pub use place::Place;
pub use request::{BoxSize, End, Request};
pub use route::Route;
