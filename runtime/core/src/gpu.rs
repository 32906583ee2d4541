//! What can be done with one GPU.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use hsa_loader::{CodeObject, TargetId};

use crate::code::{Imports, LoadedCode};
use crate::context::{Builtins, GpuContext};
use crate::driver::Adapter;
use crate::error::{Error, Result};
use crate::machine::{GpuIndex, overrides};
use crate::memory::{Allocation, Location, Pool, Usage};
use crate::queue::{ClientSdmaQueue, ComputeQueue, CuMask, InVram, QueueOptions};
use crate::transfer::{Place, Request, Transfers};

/// A GPU of a session. Any thread may call anything here. Its fixed facts are its [`Adapter`]'s.
pub struct Gpu {
    transfers: Arc<Transfers>,
    gpu_context: Arc<GpuContext>,
    number: usize,
}

impl Deref for Gpu {
    type Target = Adapter;

    #[inline]
    fn deref(&self) -> &Adapter {
        &self.gpu_context
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.gpu_context.adapter().fmt(f)
    }
}

impl Gpu {
    pub(crate) fn new(transfers: Arc<Transfers>, index: GpuIndex, number: usize) -> Self {
        Self { gpu_context: transfers.gpu(index).clone(), transfers, number }
    }

    /// The number by which users know it: its place in [`crate::Session::gpus`].
    #[inline]
    pub fn number(&self) -> usize {
        self.number
    }

    /// What it is reported as, and what users' code objects must suit (L2).
    pub fn shown_target(&self) -> TargetId {
        self.gpu_context.context.visible.target(self)
    }

    /// The size of its memory.
    pub fn total_bytes(&self) -> u64 {
        self.total_memory(&self.gpu_context.context.connection)
    }

    /// How much of its memory could still be allocated.
    pub fn available_bytes(&self) -> Result<u64> {
        let context = &self.gpu_context.context;
        let mut spare = context.memory.spare_bytes(Location::Gpu(self.index));
        if self.chip.is_apu {
            spare += context.memory.spare_bytes(Location::Host);
        }
        Ok(self.available_memory(&context.connection)? + spare)
    }

    /// Allocates from its own memory. The contents are unspecified.
    pub fn allocate(&self, usage: Usage, bytes: usize) -> Result<Allocation> {
        self.gpu_context
            .context
            .memory
            .allocate(Pool { location: Location::Gpu(self.index), usage }, bytes)
    }

    /// Copies from the program's memory, and waits.
    ///
    /// # Safety
    ///
    /// It has that many bytes at `address`, which nothing else uses.
    pub unsafe fn write(&self, address: u64, data: &[u8]) -> Result<()> {
        let (from, bytes) = (Place::unknown(data.as_ptr() as u64), data.len() as u64);
        let request = Request::line(self.place(address, bytes)?, from, bytes);
        // SAFETY: the slice is only read, and the caller vouches for the GPU's memory.
        unsafe { self.transfers.copy(&request) }
    }

    /// Copies to the program's memory, and waits.
    ///
    /// # Safety
    ///
    /// It has that many bytes at `address`.
    pub unsafe fn read(&self, address: u64, data: &mut [u8]) -> Result<()> {
        let (to, bytes) = (Place::unknown(data.as_mut_ptr() as u64), data.len() as u64);
        let request = Request::line(to, self.place(address, bytes)?, bytes);
        // SAFETY: the slice is borrowed for the copy, and the caller vouches for the GPU's memory.
        unsafe { self.transfers.copy(&request) }
    }

    /// Zeroes memory, and waits.
    ///
    /// # Safety
    ///
    /// It has that many bytes at `address`, which nothing else uses.
    pub unsafe fn clear(&self, address: u64, bytes: u64) -> Result<()> {
        let place = self.place(address, bytes)?;
        // SAFETY: the caller vouches for the range.
        unsafe { self.transfers.fill(&place, [0; 16], bytes) }
    }

    fn place(&self, address: u64, bytes: u64) -> Result<Place> {
        self.check()?;
        self.transfers.place(address, bytes, false)
    }

    /// The code object in a file, or the entry of a bundle that suits this GPU.
    pub fn select_code<'a>(&self, file: &'a [u8]) -> Result<CodeObject<'a>> {
        CodeObject::for_gpu(file, self.shown_target()).map_err(|error| {
            let context = &self.gpu_context.context;
            let situation = context.connection.situation(self, &context.config);
            let reason = overrides::explain_refusal(&error, situation);
            Error::of_loader(reason, error)
        })
    }

    /// Puts code into its memory, ready to run.
    pub fn load(&self, object: &CodeObject<'_>, imports: &Imports) -> Result<LoadedCode> {
        LoadedCode::on_gpu(&self.transfers, &self.gpu_context, object, imports)
    }

    pub fn create_queue(&self, options: QueueOptions) -> Result<ComputeQueue> {
        self.transfers.prepare(self)?;
        let queue = ComputeQueue::create(&self.gpu_context, options)?;
        if self.cu_limit().is_some() {
            let mask = self.cu_mask(None).map_err(|error| error.context("HSA_CU_MASK"))?;
            queue.set_cu_mask(&mask.words)?;
        }
        Ok(queue)
    }

    /// How many copy engines a client can have a queue on. Fails if there can be no such queue.
    pub fn sdma_engines(&self) -> Result<u32> {
        ClientSdmaQueue::engines(&self.gpu_context)
    }

    pub fn create_sdma_queue(
        &self,
        engine: u32,
        bytes: u32,
        in_vram: InVram,
    ) -> Result<ClientSdmaQueue> {
        ClientSdmaQueue::create(&self.gpu_context, engine, bytes, in_vram)
    }

    /// The compute units of `wanted`, or of the whole GPU, that the configuration lets a queue use.
    pub fn cu_mask(&self, wanted: Option<&[u32]>) -> Result<CuMask> {
        CuMask::new(self, wanted, self.cu_limit())
    }

    fn cu_limit(&self) -> Option<&[u32]> {
        self.gpu_context.context.config.cu_masks.get(&self.number).map(Vec::as_slice)
    }

    /// The kernels that copy and fill, for a caller that puts them into a queue of its own.
    pub fn builtins(&self) -> Result<&Builtins> {
        Ok(&self.gpu_context.traps()?.builtins)
    }

    /// The address of the registers that flush the CPU's writes to VRAM, if it has them (D8).
    pub fn hdp_registers(&self) -> Option<u64> {
        self.gpu_context.hdp_registers()
    }

    /// Should precede the work whose ticks [`Self::system_time`] is given.
    pub fn start_clock(&self) -> Result<()> {
        self.gpu_context.start_clock()
    }

    /// Has [`Self::system_time`] spend more driver calls, for a smaller error.
    pub fn make_clock_precise(&self) {
        self.gpu_context.clock.make_precise();
    }

    /// Translates its ticks into the time of [`crate::time::now`].
    pub fn system_time<const N: usize>(&self, ticks: [u64; N]) -> Result<[u64; N]> {
        self.gpu_context.clock.translate(&self.gpu_context.context.connection, self, ticks)
    }
}
