//! Waits for a client's or a tool's code that runs on another thread.
//!
//! That code may call anything and take any lock, so it may be waiting for this very thread. Each
//! such wait therefore has a limit, after which we say so and go on.

use std::time::{Duration, Instant};

use hsa_core::report::say;

const LIMIT: Duration = Duration::from_secs(3);

/// Pauses that grow, between looks at something that wakes nobody.
#[derive(Default)]
pub struct Pauses(Duration);

impl Pauses {
    pub fn sleep(&mut self) {
        self.0 = (self.0 * 2).clamp(Duration::from_micros(20), Duration::from_millis(1));
        std::thread::sleep(self.0);
    }
}

/// Returns whether `is_done` came true in time.
pub fn poll(limit: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let (start, mut pauses) = (Instant::now(), Pauses::default());
    while !is_done() {
        if start.elapsed() >= limit {
            return false;
        }
        pauses.sleep();
    }
    true
}

/// `code` names what is waited for.
pub fn wait_for(code: &str, has_returned: impl FnMut() -> bool) -> bool {
    let has_returned = poll(LIMIT, has_returned);
    if !has_returned {
        say(format_args!(
            "{code} has not returned after {LIMIT:?}, so this call goes on without it"
        ));
    }
    has_returned
}
