//! What a session's queues need, and keep alive for as long as they exist.
//!
//! - `Context` is the part that all GPUs share: the allocator, the signals and the event thread.
//! - `GpuContext` is one GPU's part: its doorbells, clock, trap handler, built-in kernels, and its
//!   reserve and cache of scratch.
//! - `faults` runs on the event thread, and turns the driver's events into failures of GPUs.
//!   `fault_details` adds the allocation and the kernels that were involved.
//!
//! Neither context owns a queue, so a queue can own both without a cycle.

mod builtins;
mod failure_event;
mod fault_details;
mod faults;
mod gpu_context;
mod inactive_signals;
mod memory_policy;
mod scratch_cache;
mod scratch_reserve;
mod session_context;
mod transfer;
mod traps;

pub use builtins::Arguments;
pub(crate) use builtins::{ARGUMENT_BYTES, Builtins};
pub(crate) use fault_details::KernelsInFlight;
pub use faults::FaultListener;
pub(crate) use gpu_context::GpuContext;
pub(crate) use inactive_signals::{InactiveSignal, Served};
pub(crate) use scratch_cache::{Lease, ScratchCache};
pub(crate) use scratch_reserve::Loan;
pub use session_context::Hooks;
pub(crate) use session_context::{Context, QueueNotifier};
pub use transfer::{Pitched, Transfer};
pub use traps::kernel_saves_waves;
