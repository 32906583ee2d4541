//! The software GPU's shader interpreter: everything that happens inside one work-group.
//!
//! The command processor describes a [`Dispatch`] and checks it into a [`Launch`]. Each worker thread
//! then [starts](Workgroup::start) work-groups and [runs](Workgroup::run) them in turns, with a
//! [`CodeCache`] of its own and a [`Bus`] that stands for the rest of the GPU.

mod barrier;
mod bits;
mod bus;
mod check;
mod code_cache;
mod decode;
mod element;
mod execute;
mod float;
mod image;
mod instruction;
mod launch;
mod matrix;
mod minifloat;
mod mode;
mod operation;
mod order;
mod print;
mod row;
mod start;
mod status;
mod steps;
mod target;
mod vectors;
mod wave;
mod wave_sync;
mod workgroup;

pub use bus::{Access, Bus, CacheOperation, Clock, Span};
pub use check::copies::CheckedCopy;
pub use check::sighting::{Bug, Side, Sighting};
pub use check::{CheckedDispatch, Checker, FRESH_WORD};
pub use code_cache::CodeCache;
pub use launch::{Dispatch, Launch, LaunchError, Scratch, TrapHandler};
pub use order::{GroupOrder, WaveOrder};
pub use print::{Disassembly, Support, disassemble};
pub use start::ComputeUnit;
pub use status::{Fault, Halt, HaltCause, HaltedRegisters, Objection, Status};
pub use target::Target;
pub use wave_sync::GlobalWaveSync;
pub use workgroup::Workgroup;
