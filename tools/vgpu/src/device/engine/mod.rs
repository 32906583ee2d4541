//! What does the work: the command processor, the SDMA engines and the compute units.
//!
//! Start at `run`, whose threads do two things by turns. They step each `queue`, which reads `aql` or
//! `sdma` packets. And they ask the `scheduler` for a work-group of some dispatch, and give it a `turn`.

mod aql;
mod bits;
mod bus;
mod context;
mod descriptor;
mod dispatch;
mod packet;
mod pm4;
mod queue;
mod reclaim;
mod run;
mod scheduler;
mod scratch;
mod scratch_fields;
mod sdma;
mod signal;
mod status;
mod threads;
mod transfer;
mod turn;

pub use run::Engines;
