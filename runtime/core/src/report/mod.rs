//! Tells people what happened: failures, their likely causes, the log and the trace journal.
//! Nothing here runs on a fast path.

mod demangle;
mod failure;
mod host_files;
pub mod journal;
pub mod log;
mod names;
mod size;
pub mod startup;
mod version;

pub use demangle::{demangle, demangle_counted};
pub use failure::{Cause, Failure};
pub use host_files::HostFiles;
pub use log::say;
pub use names::{SourceNames, shortened};
pub use size::Size;
pub use startup::Diagnosis;
pub use version::VERSION_SECTION;
