//! Serves the calls that a running kernel makes to the host: `printf`, `assert` and `malloc`.
//!
//! Each queue that needs it has a mailbox and a thread. A wave waits until it is answered, and
//! printing can block, so the event thread does none of this.

mod heap;
mod mailbox;
mod messages;
mod opencl_format;
mod printer;
mod printf;
mod records;
mod unanswered;

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use hsa_core::report::say;
use hsa_core::signal::{Next, Notify, Watcher};
use hsa_core::sync::Mutex;

use self::mailbox::{LaneRequest, Mailbox};
use self::messages::Messages;
use super::Device;
use super::timeline::Timeline;
use crate::{Error, ErrorKind, Result};

pub use self::heap::DeviceHeap;
pub use self::printer::Printer;
pub use self::records::Formats;

const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

/// The latest text that a queue's kernels sent to standard error. `assert` does so before it traps.
pub type LastErrorText = Arc<Mutex<Option<String>>>;

/// The addresses that a kernel gets as hidden arguments.
#[derive(Clone, Copy, Default)]
pub struct Services {
    pub mailbox: u64,
    pub heap: u64,
}

/// It must outlive the work that was given its [`Services`].
pub struct HostCalls {
    pub services: Services,
    _thread: Watcher,
    _mailbox: Box<dyn Send + Sync>,
    _heap: Arc<DeviceHeap>,
}

impl HostCalls {
    pub fn start(
        device: &Device,
        timeline: &Arc<Timeline>,
        last_error_text: &LastErrorText,
    ) -> Result<Self> {
        let (session, gpu) = (device.runtime().session(), device.gpu());
        let heap = device.heap()?;
        let doorbell = session.signals().create(0, Notify::Interrupt)?;
        let thread = Watcher::start("hsa-host-calls", session.signals(), ())?;
        let (address, mailbox): (_, Box<dyn Send + Sync>) = if device.has_host_atomics()? {
            let waves = gpu.counts.compute_units * gpu.node.waves_per_cu();
            let mailbox = Arc::new(Mailbox::new(session, waves as usize, doorbell.clone())?);
            let (messages, last_error_text) = (Messages::default(), last_error_text.clone());
            let mut server = Server { heap: heap.clone(), messages, last_error_text };
            let watched = mailbox.clone();
            let answer = move |_| watched.answer(|service, slot| server.serve(service, slot));
            thread.watch(doorbell, failing_on_error(timeline, answer));
            (mailbox.address(), Box::new(mailbox))
        } else {
            let mailbox = unanswered::mailbox(device, &doorbell)?;
            let refuse = |called| match called {
                0 => Ok(()),
                _ => Err(refusal(
                    "printf, assert and malloc need PCIe atomics, which this GPU's link lacks",
                )),
            };
            thread.watch(doorbell.clone(), failing_on_error(timeline, refuse));
            (mailbox.address(), Box::new((mailbox, doorbell)))
        };
        let services = Services { mailbox: address, heap: heap.address() };
        Ok(Self { services, _thread: thread, _mailbox: mailbox, _heap: heap })
    }
}

/// A watch that fails the queue after an error or a panic. Its kernel would otherwise wait for ever.
fn failing_on_error<F: FnMut(i64) -> Result<()>>(
    timeline: &Arc<Timeline>,
    mut look: F,
) -> impl FnMut(i64) -> Next + use<F> {
    let timeline = timeline.clone();
    move |value| {
        let outcome = catch_unwind(AssertUnwindSafe(|| look(value)));
        let Err(error) = outcome.unwrap_or_else(|_| Err(refusal("the runtime panicked"))) else {
            return Next::Wait;
        };
        timeline.fail(error.context("a kernel's call to the host failed"));
        Next::Done
    }
}

struct Server {
    heap: Arc<DeviceHeap>,
    messages: Messages,
    last_error_text: LastErrorText,
}

impl Server {
    fn serve(&mut self, service: u32, slot: &mut LaneRequest) -> Result<()> {
        match (service, slot[0]) {
            (PRINTF, _) => {
                if let Some(message) = self.messages.receive(slot)? {
                    slot[0] = self.print(&message).map_or(u64::MAX, |bytes| bytes as u64);
                }
            }
            (DEVICE_MEMORY, 0) => slot[0] = self.heap.allocate(slot[1]),
            (DEVICE_MEMORY, address) => self.heap.free(address)?,
            _ => return Err(refusal(format!("service {service} is not offered"))),
        }
        Ok(())
    }

    /// What `printf` returns: the number of bytes written, unless it failed.
    fn print(&self, message: &[u64]) -> Option<usize> {
        let (&stream, rest) = message.split_first()?;
        let text = text_of(rest)?;
        // Only the lowest bit names the stream.
        if stream & 1 == 0 {
            return print(libc::STDOUT_FILENO, &text);
        }
        *self.last_error_text.lock() =
            Some(String::from_utf8_lossy(text.trim_ascii_end()).into_owned());
        print(libc::STDERR_FILENO, &text)
    }
}

/// Few kernels look at `printf`'s result, so a failure also goes to standard error.
fn text_of(message: &[u64]) -> Option<Vec<u8>> {
    let text = printf::format(message);
    if text.is_none() {
        say(format_args!("a kernel's printf printed nothing: {}", printf::complaint(message)));
    }
    text
}

fn print(standard: RawFd, text: &[u8]) -> Option<usize> {
    let complain = |cause: &_| say(format_args!("cannot write what a kernel printed: {cause}"));
    write_unlocked(standard, text).inspect_err(complain).ok().map(|()| text.len())
}

/// Passes by `std::io::stdout`, whose lock a thread may hold while it waits for the kernel.
fn write_unlocked(standard: RawFd, text: &[u8]) -> std::io::Result<()> {
    // SAFETY: a standard descriptor is open for the life of the process, and this never closes it.
    ManuallyDrop::new(unsafe { File::from_raw_fd(standard) }).write_all(text)
}

fn refusal(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::HostCall, reason)
}
