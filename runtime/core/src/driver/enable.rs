//! Tells the kernel that a runtime is there to hear of queue errors (P4).
//!
//! One session may start while another still shuts down, so the connection counts them.

use std::sync::Arc;

use kfd_sys::kfd::{RuntimeEnable, RuntimeMode};

use super::connection::Connection;
use crate::error::Result;

/// It must come before a session's first queue, and outlive its last.
pub struct Enabled(Arc<Connection>);

impl Enabled {
    /// `r_debug` is the address of the debugger's list of code objects, or 0 (L6).
    pub fn new(connection: &Arc<Connection>, r_debug: u64, identifies_waves: bool) -> Result<Self> {
        let mut sessions = connection.enabled_sessions.lock();
        let ids = if identifies_waves { RuntimeMode::TTMP_SAVE_MASK } else { RuntimeMode::empty() };
        let mode_mask = RuntimeMode::ENABLE_MASK | ids;
        match connection.kfd.ask(RuntimeEnable { r_debug, mode_mask, capabilities_mask: 0 }) {
            Ok(_) => sessions.must_disable = true,
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => {}
            Err(error) => return Err(error),
        }
        sessions.count += 1;
        Ok(Self(connection.clone()))
    }
}

impl Drop for Enabled {
    fn drop(&mut self) {
        let mut sessions = self.0.enabled_sessions.lock();
        sessions.count -= 1;
        if sessions.count == 0 && sessions.must_disable {
            sessions.must_disable = self.0.kfd.ask(RuntimeEnable::default()).is_err();
        }
    }
}
