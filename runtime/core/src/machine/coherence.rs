//! The ways in which a GPU may cache memory.

/// How the GPU caches a buffer (M3).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coherence {
    /// Others see writes after a release and an acquire, at the ends of dispatches.
    Coarse,
    /// Others see writes and atomics while a kernel runs.
    Fine,
    /// As `Fine`, with atomics that are coherent across the whole system.
    ExtendedFine,
    /// Never cached. It serves kernel arguments, signals and rings (M4).
    Uncached,
}
