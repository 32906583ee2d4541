//! The calls that a process makes on the driver, by subject. `ioctl` finds each handler.

mod buffers;
mod coherence;
mod dmabuf;
mod drm;
mod events;
mod gem;
mod ioctl;
mod mmap;
mod offsets;
mod open;
mod process;
mod queue_buffers;
mod queues;
mod svm;
mod userptr;
mod xnack;

pub(crate) use ioctl::ioctl;
pub(crate) use mmap::{forget, mmap, munmap};
pub(crate) use open::open;
