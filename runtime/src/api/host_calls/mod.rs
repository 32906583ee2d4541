//! Serves the calls that a running kernel makes to the host: `printf`, `assert` and `malloc`.
//!
//! Each queue that needs it has a mailbox and a thread. A wave waits until it is answered, and
//! printing can block, so the event thread does none of this.

mod heap;
mod mailbox;
mod messages;
mod printf;

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::{FromRawFd, RawFd};
use std::sync::{Arc, Mutex};

pub use self::heap::DeviceHeap;
use self::mailbox::{Mailbox, Slot};
use self::messages::Messages;
use super::Device;
use super::timeline::Timeline;
use crate::raw::events::{Next, Watcher};
use crate::raw::signal::Notify;
use crate::raw::sync::lock;
use crate::{Error, ErrorKind, Result};

const PRINTF: u32 = 2;
const DEVICE_MEMORY: u32 = 3;

/// The latest text that a queue's kernels sent to standard error. `assert` does so before it traps.
pub type LastWords = Arc<Mutex<Option<String>>>;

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
    _mailbox: Arc<Mailbox>,
    _heap: Arc<DeviceHeap>,
}

impl HostCalls {
    /// `None` if the GPU has no atomics on host memory, without which no call can be made.
    pub fn start(
        device: &Device,
        timeline: &Arc<Timeline>,
        last_words: &LastWords,
    ) -> Result<Option<Self>> {
        let (raw, gpu) = (device.runtime().raw(), device.gpu());
        if !gpu.host_link(raw.process())?.is_some_and(|link| link.has_64_bit_atomics()) {
            return Ok(None);
        }
        let heap = device.heap()?;
        let doorbell = raw.signals().create(0, Notify::Interrupt)?;
        let waves = gpu.shape.compute_units * gpu.node.waves_per_cu();
        let mailbox = Arc::new(Mailbox::new(raw, waves as usize, doorbell.clone())?);
        let thread = Watcher::start("hsa-host-calls", raw.signals(), ())?;

        let mut server = Server {
            heap: heap.clone(),
            messages: Messages::default(),
            last_words: last_words.clone(),
        };
        let (watched, timeline) = (mailbox.clone(), timeline.clone());
        thread.watch(doorbell, move |_| {
            match watched.answer(|service, slot| server.serve(service, slot)) {
                Ok(()) => Next::Wait,
                Err(error) => {
                    timeline.fail(error.context("a kernel's call to the host failed"));
                    Next::Done
                }
            }
        });
        let services = Services { mailbox: mailbox.address(), heap: heap.address() };
        Ok(Some(Self { services, _thread: thread, _mailbox: mailbox, _heap: heap }))
    }
}

struct Server {
    heap: Arc<DeviceHeap>,
    messages: Messages,
    last_words: LastWords,
}

impl Server {
    fn serve(&mut self, service: u32, slot: &mut Slot) -> Result<()> {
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
        let text = printf::format(rest)?;
        let descriptor = match stream {
            0 => libc::STDOUT_FILENO,
            1 => {
                let words = String::from_utf8_lossy(text.trim_ascii_end()).into_owned();
                *lock(&self.last_words) = Some(words);
                libc::STDERR_FILENO
            }
            _ => return None,
        };
        write_unlocked(descriptor, &text).ok().map(|()| text.len())
    }
}

/// Passes by `std::io::stdout`, whose lock a thread may hold while it waits for the kernel.
fn write_unlocked(standard: RawFd, text: &[u8]) -> std::io::Result<()> {
    // SAFETY: a standard descriptor is open for the life of the process, and this never closes it.
    ManuallyDrop::new(unsafe { File::from_raw_fd(standard) }).write_all(text)
}

fn refusal(reason: impl Into<String>) -> Error {
    Error::new(ErrorKind::HostCall, reason)
}
