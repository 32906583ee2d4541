//! Scratch that a GPU's queues share, so that a kernel that has run can run again when VRAM is full.
//!
//! It is empty until a kernel needs scratch, and lasts as long as the session. One dispatch borrows it
//! at a time. The event thread asks for it, and a loan can also end on the thread that destroys a
//! queue. No driver call is made under the lock.

use std::sync::Arc;

use crate::error::Result;
use crate::memory::BufferObject;
use crate::signal::Signal;
use crate::sync::Mutex;

#[derive(Default)]
pub struct ScratchReserve(Mutex<State>);

#[derive(Default)]
struct State {
    idle: Option<BufferObject>,
    /// The sizes of the loans that will come back. There are several if the reserve grew meanwhile.
    due: Vec<usize>,
    /// The inactive signals of the queues that wait for one.
    waiting: Vec<Signal>,
}

impl State {
    fn idle_bytes(&self) -> usize {
        self.idle.as_ref().map_or(0, BufferObject::bytes)
    }

    fn bytes(&self) -> usize {
        self.due.iter().copied().fold(self.idle_bytes(), usize::max)
    }
}

impl ScratchReserve {
    /// Makes it at least this large. The old buffer goes only once the new one exists.
    pub fn grow(
        &self,
        bytes: usize,
        allocate: impl FnOnce(usize) -> Result<BufferObject>,
    ) -> Result<()> {
        if self.0.lock().bytes() < bytes {
            self.keep_if_larger(allocate(bytes)?);
        }
        Ok(())
    }

    pub fn borrow(self: &Arc<Self>, bytes: usize) -> Option<Loan> {
        let mut state = self.0.lock();
        let buffer = state.idle.take_if(|idle| idle.bytes() >= bytes)?;
        let (address, bytes) = (buffer.address(), buffer.bytes());
        state.due.push(bytes);
        Some(Loan { address, due: Some(bytes), buffer: Some(buffer), reserve: self.clone() })
    }

    /// Whether this much can be borrowed later. If so, `signal`'s waiters are woken then.
    pub fn promises(&self, bytes: usize, signal: &Signal) -> bool {
        let mut state = self.0.lock();
        if state.idle_bytes() >= bytes {
            drop(state);
            signal.get().wake();
            return true;
        }
        let is_due = state.bytes() >= bytes;
        if is_due && state.waiting.iter().all(|other| other.handle() != signal.handle()) {
            state.waiting.push(signal.clone());
        }
        is_due
    }

    pub fn idle_bytes(&self) -> usize {
        self.0.lock().idle_bytes()
    }

    /// Frees what is not lent, to make room for a larger reserve.
    pub fn release(&self) {
        let _idle = self.0.lock().idle.take();
    }

    fn keep_if_larger(&self, buffer: BufferObject) {
        let mut state = self.0.lock();
        let is_larger = buffer.bytes() > state.idle_bytes();
        let _smaller = if is_larger { state.idle.replace(buffer) } else { Some(buffer) };
        drop(state);
    }
}

/// The reserve, while a queue has it. Dropping this gives it back, so the GPU must be done with it.
pub struct Loan {
    pub address: u64,
    /// Its size, while other queues may wait for it.
    due: Option<usize>,
    buffer: Option<BufferObject>,
    reserve: Arc<ScratchReserve>,
}

impl Loan {
    /// Stops other queues from waiting for it, since its own may never give it back.
    pub fn write_off(&mut self) {
        let Some(bytes) = self.due.take() else { return };
        let mut state = self.reserve.0.lock();
        if let Some(position) = state.due.iter().position(|&due| due == bytes) {
            state.due.swap_remove(position);
        }
        let waiting = std::mem::take(&mut state.waiting);
        drop(state);
        waiting.iter().for_each(|signal| signal.get().wake());
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(buffer) = self.buffer.take() {
            self.reserve.keep_if_larger(buffer);
        }
        self.write_off();
    }
}
