//! The order of all locks, in the core, the C library and the Rust API.
//!
//! A thread that holds a lock may take only locks from further down this list, so no two threads can
//! wait for each other. Debug builds check that at every lock, and release builds pay nothing. Loads
//! and stores of signals, doorbells and the Rust API's dispatch take no lock.

use std::cell::Cell;
use std::marker::PhantomData;

macro_rules! ranks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[expect(non_camel_case_types, clippy::upper_case_acronyms, reason = "it numbers constants")]
        enum Numbers { $($name,)* }
        $($(#[$doc])* pub const $name: u8 = Numbers::$name as u8;)*
        const NAMES: &[&str] = &[$(stringify!($name),)*];
    };
}

ranks! {
    /// The C library's count of users, or the Rust API's shared runtime, while a session starts.
    START,
    /// The process's connection, while it is opened.
    CONNECTION,
    /// A client's executable, while code is loaded into it.
    EXECUTABLE,
    /// A counted queue is being chosen, or created.
    COUNTED_QUEUES,
    /// A GPU's cooperative queue is being created or destroyed.
    COOPERATIVE_QUEUE,
    /// The list of the queues that clients hold.
    CLIENT_QUEUES,
    /// A client's queue is being given a mask of compute units.
    CU_MASK,
    /// The kernels and copies that a trace is timing.
    TRACED_WORK,
    /// A GPU is being given freed VRAM to zero. Or a heap for kernels is being made, which waits for it.
    CLEARING,
    /// What a route's copies need is being created, or its helpers are being given a copy.
    COPY_ROUTE,
    /// A GPU's queue for blocking copies, or one on a copy engine, is being created.
    TRANSFER_QUEUE,
    /// One of the runtime's own rings is being written, which may wait for room.
    SUBMISSION,
    /// A compute queue is being served, changed or stopped.
    QUEUE,
    /// A thread, a trap handler or a page of registers is being set up.
    FIRST_USE,
    /// The signals that other processes hold.
    SHARED_SIGNALS,
    /// The socket for other processes is being opened.
    IPC_ENDPOINT,
    /// Reservations and mappings, or one attachment's mapping, across driver calls.
    VIRTUAL_MEMORY,
    /// The pages that flush the GPUs' translations for attachments.
    FLUSHES,
    /// A slab of signals or a driver event is being created.
    SIGNAL_MEMORY,
    /// A GPU's clock is being sampled.
    CLOCK,
    /// Spare buffers are on their way back to the driver, or zeroed memory to its blocks.
    RELEASING,
    /// One of an arena's blocks for small allocations is being created.
    NEW_BLOCK,
    /// An arena's table of allocations. No driver call is made under it. Buffers are dropped after it.
    TABLE,
    /// Every other lock. Under it only its own data is touched, or one driver call is made.
    LEAF,
    /// The stream that the log goes to.
    LOG,
    /// The lines that wait for a client's stream. The log adds to them.
    UNWRITTEN_LINES,
}

// Constant and with no destructor, so that using it never takes the dynamic loader's lock.
thread_local!(static HELD: Cell<u64> = const { Cell::new(0) });

/// Notes, in a debug build, that this thread holds a lock.
pub(super) struct Held<const RANK: u8>(PhantomData<*const ()>);

impl<const RANK: u8> Held<RANK> {
    #[inline(always)]
    #[track_caller]
    pub fn new() -> Self {
        if cfg!(debug_assertions) {
            assert_none_from(RANK, NAMES[usize::from(RANK)]);
            HELD.set(HELD.get() | 1 << RANK);
        }
        Self(PhantomData)
    }
}

impl<const RANK: u8> Drop for Held<RANK> {
    #[inline(always)]
    fn drop(&mut self) {
        if cfg!(debug_assertions) {
            HELD.set(HELD.get() & !(1 << RANK));
        }
    }
}

/// Checks, in a debug build, that this thread holds no lock. A client's code may call anything.
#[inline]
#[track_caller]
pub fn assert_none_held() {
    if cfg!(debug_assertions) {
        assert_none_from(0, "a client's code");
    }
}

#[track_caller]
fn assert_none_from(rank: u8, wanted: &str) {
    if let Some(last) = HELD.get().checked_ilog2().filter(|&last| last >= rank.into()) {
        panic!("the order of locks is broken: {wanted} under {}", NAMES[last as usize]);
    }
}

#[cfg(debug_assertions)]
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_ranks_nest_and_a_released_one_is_forgotten() {
        let (outer, inner) = (Held::<QUEUE>::new(), Held::<TABLE>::new());
        drop((outer, inner));
        assert_none_held();
    }

    #[test]
    #[should_panic(expected = "QUEUE under TABLE")]
    fn an_earlier_rank_is_refused() {
        let _both = (Held::<TABLE>::new(), Held::<QUEUE>::new());
    }

    #[test]
    #[should_panic(expected = "LEAF under LEAF")]
    fn so_is_the_same_rank() {
        let _both = (Held::<LEAF>::new(), Held::<LEAF>::new());
    }
}
