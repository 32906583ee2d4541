//! What the driver remembers between calls.

pub(crate) mod buffer;
pub(crate) mod events;
pub(crate) mod files;
pub(crate) mod gem;
pub(crate) mod injector;
mod numbers;
pub(crate) mod policy;
pub(crate) mod process;
pub(crate) mod queue;
pub(crate) mod svm;
