//! What a work-group asks of the rest of the GPU.

use crate::GlobalWaveSync;

/// Why an address is being translated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// A scalar or vector load.
    Read,
    /// A store.
    Write,
    /// An atomic read-modify-write.
    Atomic,
    /// An instruction fetch. Appears in a [`Fault`](crate::Fault), never in [`Bus::translate`].
    Execute,
}

/// GPU addresses `start..start + len`, and the contiguous host memory behind them.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The first GPU address.
    pub start: u64,
    /// The length in bytes. Longer spans mean fewer translations.
    pub len: u64,
    /// The host address of `start`.
    pub host: *mut u8,
}

/// A counter that shader code can read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// The shader clock (`s_memtime`, the `SHADER_CYCLES` register).
    Shader,
    /// The constant-rate GPU counter (`s_memrealtime`, `MSG_RTN_GET_REALTIME`).
    RealTime,
}

/// A cache instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheOperation {
    /// `buffer_wbinvl1*`, `buffer_gl*_inv`, `buffer_inv*`, `global_inv` or `global_wbinv`.
    InvalidateVector,
    /// `buffer_wbl2` or `global_wb`.
    WriteBackVector,
    /// `s_dcache_inv*`, `s_dcache_discard*` or `s_gl1_inv`.
    InvalidateScalar,
    /// `s_dcache_wb*`.
    WriteBackScalar,
    /// `s_icache_inv`. The interpreter clears the running thread's [`CodeCache`](crate::CodeCache) itself.
    InvalidateInstructions,
}

/// The GPU around a work-group: memory, messages and clocks.
///
/// # Safety
///
/// A [`Span`] from [`translate`](Bus::translate) must contain the address asked for, and its host memory must
/// allow that access until [`Workgroup::run`](crate::Workgroup::run) returns or [`cache`](Bus::cache) is
/// called. `start`, `len` and `host` must be multiples of 8. Other threads may use the memory at the same time.
pub unsafe trait Bus {
    /// The memory at `address`, or `None` if the access faults.
    ///
    /// A refusal has no effect of its own: the run ends with [`Status::Faulted`](crate::Status::Faulted).
    fn translate(&mut self, address: u64, access: Access) -> Option<Span>;

    /// The instruction word at `address`, a multiple of 4, as the instruction cache sees it.
    ///
    /// The decoder reads ahead, so `None` becomes a fault only if a wave gets there.
    fn fetch(&mut self, address: u64) -> Option<u32>;

    /// `s_sendmsg MSG_INTERRUPT`, with the wave's whole `m0`. `privileged` says that a trap handler sent it.
    fn interrupt(&mut self, m0: u32, privileged: bool);

    /// The queue's doorbell id, for `MSG_GET_DOORBELL`.
    fn doorbell_id(&mut self) -> u32;

    /// Whether a group is run again after a fault (XNACK). An instruction that faults then has no effect.
    fn replays_faults(&self) -> bool {
        false
    }

    /// Whether `s_trap` does anything (X3).
    fn enables_traps(&self) -> bool {
        true
    }

    /// The global wave sync unit, if the queue has been given it.
    fn global_wave_sync(&mut self) -> Option<&GlobalWaveSync>;

    /// The present value of `clock`.
    fn clock(&mut self, clock: Clock) -> u64;

    /// A wave executed a cache instruction. Spans translated earlier are not used again.
    fn cache(&mut self, operation: CacheOperation);
}
