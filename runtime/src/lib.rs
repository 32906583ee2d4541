//! Runs kernels on AMD GPUs, straight on the Linux driver and without ROCm.
//!
//! ```
//! use hsa::{In, Launch, Out, Runtime};
//!
//! # let runtime = Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?;
//! # /*
//! let runtime = Runtime::new()?;
//! # */
//! let device = runtime.device(0)?;
//! let module = device.load(&std::fs::read("examples/kernels/saxpy.bundle")?)?;
//! let saxpy = module.kernel::<(f32, In<f32>, Out<f32>)>("saxpy")?;
//! let x = device.upload(&[1.0, 2.0, 3.0])?;
//! let mut y = device.upload(&[10.0, 20.0, 30.0])?;
//!
//! let mut queue = device.queue()?;
//! // SAFETY: each of the three work-items touches one element of each buffer.
//! unsafe { queue.dispatch(&saxpy, Launch::new(3, 64), (2.0, &x, &mut y)) }?;
//! assert_eq!(y.to_vec()?, [12.0, 24.0, 36.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Runtime`] lists [`Device`]s. A device loads [`Module`]s of [`Kernel`]s, allocates
//! [`DeviceBuffer`]s and [`HostBuffer`]s, and creates [`Queue`]s. A [`View`] is a part of a buffer. A
//! queue returns a [`Fence`] for each submission. A [`Command`] is work that is checked once, to be
//! submitted again and again, and a [`Graph`] is a whole sequence of them. Only running code from a
//! module, a command or a graph is `unsafe`, since nothing proves that it stays in bounds.
//!
//! Without a card, pass `hsa-vgpu`'s software GPU to [`Runtime::with_driver`]. Every example here
//! runs on it.

#![warn(missing_debug_implementations)]

mod args;
mod argument_memory;
mod buffer;
mod builder;
mod caches;
mod command;
mod completions;
mod constructors;
mod device;
mod dropped_queues;
mod error;
mod fence;
mod graph;
mod host_access;
mod host_calls;
mod kernel;
mod launch;
mod loaded_kernel;
mod module;
mod part_log;
mod peers;
mod pitched;
mod plan;
mod queue;
mod reaching;
mod runtime;
mod sharing;
mod signature;
mod storage;
mod timeline;
mod timing;
mod trace;
mod unserved;
mod uses;
mod view;
mod wakers;

pub use args::{AnyArg, Arg, Args, In, InPlace, Local, Out, Param, Params, Pointer, Untyped};
pub use buffer::{Buffer, DeviceBuffer, Element, HostBuffer};
pub use builder::RuntimeBuilder;
pub use command::Command;
pub use device::{Device, Limits};
pub use error::{Error, ErrorKind, Result};
pub use fence::{Fence, FenceFuture};
pub use graph::{Graph, Step};
pub use kernel::{Kernel, Occupancy};
pub use kfd_sys::Driver;
pub use launch::{Extent, Launch};
pub use module::Module;
pub use pitched::Pitched;
pub use queue::{Batch, Priority, Queue, QueueBuilder};
pub use reaching::{Reaching, Use};
pub use runtime::Runtime;
pub use timing::{Timestamp, Timing};
pub use view::{HostView, HostViewMut, View, ViewMut};

/// The traits that make a type an [`Element`]. Derive them with `#[zerocopy(crate = "hsa::zerocopy")]`.
pub use zerocopy;
