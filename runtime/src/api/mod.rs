//! The public interface.

mod args;
mod buffer;
mod constructors;
mod device;
mod entry;
mod fence;
mod host_calls;
mod kernel;
mod launch;
mod module;
mod peers;
mod queue;
#[cfg(doctest)]
mod rejections;
mod retired;
mod runtime;
mod sharing;
mod signature;
mod storage;
mod timeline;
mod timing;
mod unserved;
mod uses;

pub use args::{AnyArg, Arg, Args, In, Local, Out, Param, Params, Untyped};
pub use buffer::{Buffer, DeviceBuffer, Element, HostBuffer};
pub use device::Device;
pub use fence::{Fence, FenceFuture};
pub use kernel::{Kernel, Occupancy};
pub use launch::{Extent, Launch};
pub use module::Module;
pub use queue::{Batch, Queue};
pub use runtime::Runtime;
pub use timing::Timing;
