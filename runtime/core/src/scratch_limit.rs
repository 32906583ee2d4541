//! The most scratch that a GPU's queues keep between dispatches (S7, S8).

use crate::error::Result;
use crate::gpu::Gpu;
use crate::session::Session;

impl Session {
    pub fn scratch_limit(&self, gpu: &Gpu) -> u64 {
        let recallable = self.transfers().gpu(gpu.index).recallable_scratch_limit();
        recallable.unwrap_or(self.config().scratch_keep_limit)
    }

    /// Fails unless the GPU's firmware gives scratch back when asked.
    pub fn set_scratch_limit(&self, gpu: &Gpu, bytes: u64) -> Result<()> {
        self.transfers().gpu(gpu.index).set_recallable_scratch_limit(bytes)
    }
}
