//! What a session's queues stand on, and keep alive: the event thread, and for each GPU the trap
//! handler, the built-in kernels and the doorbells.

mod builtins;
mod failure_event;
mod fault_details;
mod faults;
mod gpu_context;
mod scratch_reserve;
mod shared;
mod traps;

pub(crate) use builtins::{ARGUMENT_BYTES, Builtins};
pub use builtins::{Arguments, Pitched, Transfer};
pub(crate) use fault_details::KernelsInFlight;
pub use faults::FaultListener;
pub(crate) use gpu_context::GpuContext;
pub(crate) use scratch_reserve::Loan;
pub use shared::Hooks;
pub(crate) use shared::{Context, QueueNotifier};
pub use traps::kernel_saves_waves;
