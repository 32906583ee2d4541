//! The software GPU's shader interpreter: everything that happens inside one work-group.
//!
//! The command processor describes a [`Dispatch`] and checks it into a [`Launch`]. Each worker thread
//! then [starts](Workgroup::start) work-groups and [runs](Workgroup::run) them in turns, with a
//! [`CodeCache`] of its own and a [`Bus`] that stands for the rest of the GPU.

mod bus;
mod launch;
mod status;
mod target;
mod workgroup;

pub use bus::{Access, Bus, CacheOperation, Clock, Span};
pub use launch::{Dispatch, Launch, LaunchError, Scratch, TrapHandler};
pub use status::{Fault, Halt, HaltCause, Objection, Status};
pub use target::Target;
pub use workgroup::{CodeCache, Workgroup};
