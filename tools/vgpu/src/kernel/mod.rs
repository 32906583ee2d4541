//! The kernel driver: KFD, and the little of amdgpu's DRM interface that compute needs.
//!
//! Checks come in the kernel's order and give its errnos.

mod buffers;
mod coherence;
mod dmabuf;
mod drm;
mod events;
mod files;
mod gem;
mod injector;
mod ioctl;
mod mmap;
mod process;
mod queue_buffers;
mod queues;
mod svm;
pub(crate) mod xnack;

pub(crate) use events::Events;
pub(crate) use files::{Files, open};
pub(crate) use injector::Injector;
pub(crate) use ioctl::ioctl;
pub(crate) use mmap::{forget, mmap, munmap};
pub(crate) use process::Process;

use std::fmt::Display;

use crate::host::{Errno, errno_name};
use crate::report::Stop;
use crate::system::{Gpu, System};

/// An errno alone would pass for the kernel's own answer, so this also objects.
fn not_emulated(system: &System, gpu: &Gpu, what: impl Display) -> Errno {
    system.stop(gpu, Stop::unruled(format!("{what} is not emulated")));
    libc::ENOSYS
}

/// How the log ends a call's line.
fn outcome<T>(result: &Result<T, Errno>) -> String {
    result.as_ref().map_or_else(|&errno| errno_name(errno), |_| "ok".to_owned())
}
