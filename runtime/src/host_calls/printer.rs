//! Prints what kernels leave in a buffer: OpenCL's `printf`, and HIP's buffered one.
//!
//! The host and the GPU take turns. After such a kernel, one barrier packet takes `turn` below zero
//! and the next waits for zero. In between a thread prints the buffer and empties it. So the
//! text is out before the kernel's fence is done, and each kernel has the whole buffer.

use std::collections::VecDeque;
use std::sync::Arc;

use hsa_core::machine::Coherence;
use hsa_core::memory::{Allocation, Location, Pool, Usage};
use hsa_core::report::{Size, say};
use hsa_core::signal::{Notify, Signal, Watcher};
use hsa_core::sync::Mutex;

use super::opencl_format::UNWRITTEN;
use super::records::Formats;
use super::{failing_on_error, print, text_of};
use crate::Device;
use crate::Result;
use crate::timeline::Timeline;

const BUFFER_BYTES: u32 = 16 << 20;
/// The buffer starts with two words: the bytes of records that follow, and its own size.
const HEADER_BYTES: u32 = 8;
/// A kernel drops a record that does not fit, and leaves no trace of that but a nearly full buffer.
const NEARLY_FULL: u32 = BUFFER_BYTES - (64 << 10);

/// It must outlive the work that was given its buffer.
pub struct Printer {
    // Declared first, so that it has ended when the buffer goes.
    _thread: Watcher,
    buffer: Arc<PrintBuffer>,
    pub turn: Signal,
}

struct PrintBuffer {
    memory: Allocation,
    /// Those of each kernel that has been staged and not yet printed, oldest first.
    formats: Mutex<VecDeque<Arc<Formats>>>,
}

impl Printer {
    pub fn start(device: &Device, timeline: &Arc<Timeline>) -> Result<Self> {
        let session = device.runtime().session();
        // Coarse, so that the kernel's atomics stay in the GPU's cache and need none on the link.
        let pool = Pool { location: Location::Host, usage: Usage::data(Coherence::Coarse) };
        let memory = session.memory().allocate(pool, BUFFER_BYTES as usize)?;
        let buffer = Arc::new(PrintBuffer { memory, formats: Mutex::default() });
        // SAFETY: no kernel knows of it yet.
        unsafe { buffer.empty((BUFFER_BYTES - HEADER_BYTES) as usize) };
        let turn = session.signals().create(0, Notify::Interrupt)?;
        let thread = Watcher::start("hsa-printf", session.signals(), ())?;
        let (watched, signal) = (buffer.clone(), turn.clone());
        let look = failing_on_error(timeline, move |value| {
            if value != 0 {
                // SAFETY: the queue waits for the store below.
                unsafe { watched.print_and_empty() };
                signal.get().store(0);
            }
            Ok(())
        });
        thread.watch(turn.clone(), look);
        Ok(Self { _thread: thread, buffer, turn })
    }

    pub fn address(&self) -> u64 {
        self.buffer.memory.address()
    }

    /// Announces one more turn of the host.
    pub fn expect(&self, formats: Arc<Formats>) {
        self.buffer.formats.lock().push_back(formats);
    }
}

impl PrintBuffer {
    fn header(&self) -> *mut [u32; 2] {
        self.memory.address() as _
    }

    /// # Safety
    ///
    /// No kernel uses the buffer now, and `used` bytes fit after its header.
    unsafe fn empty(&self, used: usize) {
        // SAFETY: the caller promises both that no kernel writes it and that the bytes fit.
        unsafe {
            self.header().write([0, BUFFER_BYTES]);
            self.header().add(1).cast::<u8>().write_bytes(UNWRITTEN, used);
        }
    }

    /// # Safety
    ///
    /// No kernel uses the buffer now.
    unsafe fn print_and_empty(&self) {
        let Some(formats) = self.formats.lock().pop_front() else { return };
        // SAFETY: the caller promises that no kernel writes it, and the length is held to its size.
        let mut records: &[u8] = unsafe {
            let used = self.header().read()[0].min(BUFFER_BYTES - HEADER_BYTES);
            std::slice::from_raw_parts(self.header().add(1).cast(), used as usize)
        };
        let used = records.len();
        while !records.is_empty() {
            let Some((descriptor, message)) = formats.take_record(&mut records) else {
                say("the rest of a kernel's printf output is lost: a record fits no single format");
                break;
            };
            text_of(&message).and_then(|text| print(descriptor, &text));
        }
        if used > NEARLY_FULL as usize {
            let size = Size(BUFFER_BYTES.into());
            say(format_args!(
                "a kernel filled printf's buffer of {size}; any further output is lost"
            ));
        }
        // SAFETY: the caller promises that no kernel uses it, and the records lay in it.
        unsafe { self.empty(used) };
    }
}

impl Drop for PrintBuffer {
    fn drop(&mut self) {
        if !self.formats.lock().is_empty() {
            say("a queue ended before a kernel with a buffered printf did, so that output is lost");
        }
    }
}
