//! What clients attach to an allocation. The core's table keeps it, and it dies with the allocation.

use hsa_core::memory::ClientNote;

use crate::boundary::client;
use crate::ffi::Address;

pub type OnFree = extern "C-unwind" fn(Address, Address);

/// Values of `hsa_amd_pointer_type_t`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Origin {
    #[default]
    Allocated = 1,
    Graphics = 3,
    Process = 4,
}

#[derive(Default)]
pub struct ClientNotes {
    pub origin: Origin,
    pub user_data: Address,
    pub on_free: Vec<FreeNotice>,
}

pub struct FreeNotice {
    pub address: Address,
    pub callback: OnFree,
    pub data: Address,
}

impl ClientNotes {
    pub fn of(note: &mut ClientNote) -> Option<&mut Self> {
        note.as_mut()?.downcast_mut()
    }

    pub fn change<T>(note: &mut ClientNote, change: impl FnOnce(&mut Self) -> T) -> T {
        let mut notes = Self::take(note);
        let result = change(&mut notes);
        *note = Some(Box::new(notes));
        result
    }

    pub fn take(note: &mut ClientNote) -> Self {
        note.take().map(Self::from_core).unwrap_or_default()
    }

    pub fn from_core(notes: Box<dyn std::any::Any + Send>) -> Self {
        notes.downcast().map(|notes| *notes).unwrap_or_default()
    }

    /// Runs the clients' callbacks. The memory is still there, and no lock is held.
    pub fn announce_free(&self) {
        for notice in &self.on_free {
            client::call(|| (notice.callback)(notice.address, notice.data));
        }
    }
}
