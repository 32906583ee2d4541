//! The imitated kernel driver: KFD, and the little of amdgpu's DRM interface that compute needs.
//!
//! It is one driver of `crate::device`. Each part uses only those that follow it here.
//!
//! - `calls/` serves `open`, `ioctl` and `mmap`. Checks come in Linux's order and give its errnos.
//! - `system` owns all the rest, and sets the device up.
//! - `interrupts` is its `InterruptHandler`.
//! - `state/` is what it remembers of the process: buffers, queues, events and files.
//! - `memory/` has the pages behind buffers, and its `PageTable`.

mod calls;
mod interrupts;
mod memory;
mod state;
mod system;

pub(crate) use calls::{forget, ioctl, mmap, munmap, open};
pub(crate) use system::System;
