//! Writes the log to a client's `FILE`.
//!
//! A line can come up under any of our locks. `fwrite` is no call to make there: it takes the
//! stream's lock, which the client may hold while it calls us, and may run the client's own code.
//! So lines go straight to the stream's descriptor. If it has none, they wait for the call's end.

use std::fs::File;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::Arc;

use hsa_core::report::log;
use hsa_core::sync::{ProcessLock, rank};

use crate::boundary::client;
use crate::callback_wait;
use crate::ffi::Address;

#[derive(Default)]
struct Unwritten {
    /// The `FILE`. A thread that writes to it holds a reference.
    stream: Arc<Address>,
    lines: Vec<String>,
}

static UNWRITTEN: ProcessLock<Unwritten, { rank::UNWRITTEN_LINES }> = ProcessLock::new();

/// Logs these topics to `stream`, or for null to standard error. The last stream is then let go.
pub fn choose(topics: u8, stream: Address) {
    log::choose_topics(0, None);
    write_lines();
    let next = Unwritten { stream: Arc::new(stream), lines: Vec::new() };
    let last = std::mem::replace(&mut *UNWRITTEN.lock(), next).stream;
    callback_wait::wait_for("a write to the log's stream", || Arc::strong_count(&last) == 1);
    log::choose_topics(topics, (stream != 0).then(|| writer(stream as *mut _)));
}

fn writer(stream: *mut libc::FILE) -> log::Stream {
    // SAFETY: the header has the client pass an open stream. What it holds must precede our lines.
    let descriptor = client::call(|| unsafe {
        fflush(stream);
        libc::fileno(stream)
    });
    match descriptor {
        Some(descriptor @ 0..) => {
            // SAFETY: the stream stays open while it is chosen, and the descriptor is not closed here.
            let file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
            Box::new(move |line| _ = (&*file).write_all(line.as_bytes()))
        }
        _ => Box::new(|line| {
            UNWRITTEN.lock().lines.push(line.to_owned());
            client::before_returning(write_lines);
        }),
    }
}

// A stream of `fopencookie`'s runs the client's code.
unsafe extern "C-unwind" {
    fn fflush(stream: *mut libc::FILE) -> i32;
    fn fwrite(bytes: *const u8, size: usize, count: usize, stream: *mut libc::FILE) -> usize;
}

fn write_lines() {
    let mut unwritten = UNWRITTEN.lock();
    let (stream, lines) = (unwritten.stream.clone(), std::mem::take(&mut unwritten.lines));
    drop(unwritten);
    for line in lines {
        // SAFETY: the stream stays open while it is chosen, and `choose` waits for the reference.
        client::call(|| unsafe {
            fwrite(line.as_ptr(), 1, line.len(), *stream as *mut _);
            fflush(*stream as *mut _)
        });
    }
}
