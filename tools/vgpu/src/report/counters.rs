//! Counts of what has happened and of what is alive.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

macro_rules! counters {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// A snapshot of a machine's counters. It displays as lines of `name value`.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[non_exhaustive]
        pub struct Counters {
            $($(#[$doc])* pub $name: u64,)*
        }

        /// The counters as they run.
        #[derive(Debug, Default)]
        #[doc(hidden)]
        pub struct AtomicCounters {
            $(pub $name: AtomicU64,)*
        }

        #[doc(hidden)]
        impl AtomicCounters {
            pub fn snapshot(&self) -> Counters {
                Counters { $($name: self.$name.load(Relaxed),)* }
            }
        }

        impl fmt::Display for Counters {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                $(writeln!(f, "{} {}", stringify!($name), self.$name)?;)*
                Ok(())
            }
        }
    };
}

counters! {
    /// Calls of `open`, `ioctl` and `mmap`: those that can be made to fail.
    driver_calls,
    /// Calls of `ioctl`.
    ioctls,
    /// Calls of `read_topology`.
    topology_reads,
    /// AQL packets of every type.
    aql_packets,
    /// Rings of an AQL queue's doorbell. Several that come before the GPU looks count as one.
    aql_doorbells,
    /// The acquire and release fences of AQL packets that have system scope.
    system_fences,
    /// Kernel dispatches.
    dispatches,
    /// Work-groups started.
    workgroups,
    /// Waves started, with a partial work-group counted as a full one.
    waves,
    /// Wave instructions executed.
    instructions,
    /// Times that a queue stalled to ask for scratch.
    scratch_requests,
    /// Invalidations of an instruction cache by PM4.
    code_invalidations,
    /// SDMA packets other than NOPs.
    sdma_packets,
    /// Bytes that SDMA copied or filled.
    sdma_bytes,
    /// SDMA queues that have done so.
    sdma_queues_used,
    /// Interrupts from a GPU.
    interrupts,
    /// Calls of `WAIT_EVENTS` that found no event set, and slept.
    sleeps,
    /// Bad packets and trap handlers' reports.
    queue_errors,
    /// Memory faults.
    memory_faults,
    /// Times that memory was unmapped under a userptr, which stalls a real GPU (M8).
    evictions,
    /// Attempts to free the event page (E1) or to map without a link (M13), which Linux logs.
    kernel_log_errors,
    /// Imports of a dmabuf, through KFD or a render node.
    imports,
    /// Times that a buffer or a range of the process's memory was opened to one GPU.
    grants,
    /// Bytes of the process's memory that were registered, as a userptr or for SVM.
    registered_bytes,
    /// Bytes of VRAM in new buffers of over 1 MiB that are not sure of 2 MiB fragments (M19).
    small_fragment_bytes,
    /// GPU resets, objections included.
    resets,
    /// Buffers that are allocated or imported now, through KFD or a render node.
    live_buffers,
    /// The bytes of VRAM in them.
    live_vram_bytes,
    /// The bytes of userptrs in them, all of which a real driver keeps resident.
    live_userptr_bytes,
    /// Queues that exist now.
    live_queues,
    /// Events that exist now.
    live_events,
}

/// Adds to a counter and returns its new value. Counters order nothing.
pub(crate) fn count(counter: &AtomicU64, amount: u64) -> u64 {
    counter.fetch_add(amount, Relaxed) + amount
}

pub(crate) fn uncount(counter: &AtomicU64, amount: u64) {
    counter.fetch_sub(amount, Relaxed);
}
