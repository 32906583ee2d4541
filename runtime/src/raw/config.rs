//! The settings of one runtime.

/// Settings that are fixed when a runtime starts.
#[derive(Clone, Debug)]
pub struct Config {
    /// Whether small allocations share driver buffers. Without that, overrunning one faults.
    pub suballocate: bool,
    /// Addresses that stay unmapped on each side of a driver buffer of a pool, so that strays fault.
    pub guard_bytes: usize,
    /// Whether copies between host and device may use the copy engines.
    pub use_sdma: bool,
    /// The most scratch that a queue keeps between dispatches (S7).
    pub scratch_keep_limit: u64,
    /// The address of the debugger's list of code objects, or 0 (L6).
    pub r_debug: u64,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            suballocate: true,
            guard_bytes: 0,
            use_sdma: true,
            scratch_keep_limit: 140 << 20,
            r_debug: 0,
        }
    }
}
