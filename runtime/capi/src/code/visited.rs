//! The loaded object whose symbols this thread is showing to a callback.
//!
//! Such a callback nearly always asks about the symbol that it is given, and HIP 6 goes through all
//! of an executable's symbols for each of its kernels. The iteration holds the library and the
//! object already, so those queries need no lock and no count.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;

use super::loaded::LoadedObject;
use crate::handle::{Handle, Kind};

thread_local!(static VISITED: Cell<*const LoadedObject> = const { Cell::new(std::ptr::null()) });

pub fn during<T>(loaded: &LoadedObject, iteration: impl FnOnce() -> T) -> T {
    struct Restore(*const LoadedObject);

    impl Drop for Restore {
        fn drop(&mut self) {
            VISITED.set(self.0);
        }
    }

    let _outer = Restore(VISITED.replace(loaded));
    iteration()
}

/// Calls `answer` with the object and the symbol's index, if the symbol is the visited object's.
#[inline(always)]
pub fn with_owner_of<T>(
    symbol: Handle,
    answer: impl FnOnce(&LoadedObject, u32) -> Option<T>,
) -> Option<T> {
    // SAFETY: it is null, or borrowed by a call of `during` further up this thread's stack.
    let loaded = unsafe { VISITED.get().as_ref() }?;
    let index = symbol.0 as u32 % Handle::PARTS;
    // Relaxed: the object stays whole either way, and this thread sees its own destruction of it.
    (loaded.handle.part(Kind::Symbol, index) == symbol && !loaded.is_unloaded.load(Relaxed))
        .then(|| answer(loaded, index))?
}
