//! A queue as the driver knows it, with the buffers that must outlive it (Q11).

use std::mem;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use kfd_sys::kfd::{AllocQueueGws, CreateQueue, DestroyQueue, SetCuMask, UpdateQueue, queue_limit};

use super::scratch::QueueScratch;
use crate::context::{GpuContext, InactiveSignal};
use crate::driver::{Adapter, Region};
use crate::error::Result;
use crate::memory::{BufferObject, Purpose};
use crate::report::log;
use crate::signal::Signal;

/// The middle of the driver's priorities (Q1).
pub const NORMAL_PRIORITY: u32 = 7;

/// What the GPU uses while a queue exists.
#[derive(Default)]
pub struct QueueMemory {
    /// The ring and the page of its pointers come first.
    pub buffers: Vec<BufferObject>,
    /// What the first of them can be used for again, once the queue is gone.
    pub purposes: Vec<Purpose>,
    pub _signals: Vec<Signal>,
    pub _inactive: Option<Arc<InactiveSignal>>,
    pub scratch: QueueScratch,
}

pub struct DriverQueue {
    pub memory: QueueMemory,
    pub gpu: Arc<GpuContext>,
    /// The address of its doorbell.
    pub doorbell: u64,
    settings: UpdateQueue,
    /// From Linux 6.12 the driver refuses an update that names such a ring (Q16).
    doubled_ring: bool,
    /// The last mask that was set, if any was.
    cu_mask: Option<Vec<u32>>,
    /// Set once the driver has taken the queue apart: whether that showed the GPU to have stopped.
    end: Option<Result<()>>,
}

impl DriverQueue {
    /// # Safety
    ///
    /// Every address in `request`, and in the memory that it names, lies in `memory`.
    pub unsafe fn create(
        gpu: &Arc<GpuContext>,
        request: CreateQueue,
        memory: QueueMemory,
    ) -> Result<Self> {
        let context = &gpu.context;
        context.listen_for_errors()?;
        let queue_percentage = queue_limit::MAX_QUEUE_PERCENTAGE;
        let mut request = CreateQueue { gpu_id: gpu.gpu_id(), queue_percentage, ..request };
        // SAFETY: `memory` stays until the queue is destroyed.
        unsafe { context.connection.kfd.call(&mut request) }.map_err(|error| {
            match error.raw_os_error() {
                Some(libc::ENOSPC) => {
                    error.advice("the process has as many queues as the GPU allows")
                }
                _ => error,
            }
        })?;
        let settings = UpdateQueue {
            ring_base_address: request.ring_base_address,
            queue_id: request.queue_id,
            ring_size: request.ring_size,
            queue_percentage,
            queue_priority: request.queue_priority,
        };
        let mut queue = Self {
            memory,
            gpu: gpu.clone(),
            doorbell: 0,
            settings,
            doubled_ring: gpu.chip.family.queues.doubled_ring,
            cu_mask: None,
            end: None,
        };
        // The driver leaves it to us to find a legacy doorbell among the process's (D3).
        let rules = gpu.chip.family.queues;
        let index = if rules.legacy_doorbell { u64::from(request.queue_id) } else { 0 };
        let offset = request.doorbell_offset + index * rules.doorbell_bytes();
        queue.doorbell = gpu.doorbell(offset)?;
        Ok(queue)
    }

    pub fn is_destroyed(&self) -> bool {
        self.end.is_some()
    }

    /// Takes the queue off the GPU, for good (Q13).
    pub fn suspend(&mut self) -> Result<()> {
        self.memory.scratch.abandon();
        let ring_base_address = if self.doubled_ring { 0 } else { self.settings.ring_base_address };
        self.update(UpdateQueue { queue_percentage: 0, ring_base_address, ..self.settings })
    }

    pub fn set_priority(&mut self, queue_priority: u32) -> Result<()> {
        match self.update(UpdateQueue { queue_priority, ..self.settings }) {
            // A priority is only a hint to the scheduler, and HIP gives up a stream that lacks it.
            Err(error) if self.doubled_ring && error.raw_os_error() == Some(libc::EFAULT) => {
                static SAID: AtomicBool = AtomicBool::new(false);
                let line = "a queue keeps its priority, which this kernel cannot change on gfx803";
                log::say_once(&SAID, line);
                Ok(())
            }
            result => result,
        }
    }

    /// Makes the GPU read the queue's struct again, by taking the queue off and back on (A6). After
    /// an error it may be [suspended](Self::is_suspended). `change` runs before it is back.
    pub fn reload(&mut self, change: impl FnOnce()) -> Result<()> {
        if self.doubled_ring {
            change();
            // A mask has the same effect. No such chip has more than 64 compute units.
            let mask = self.cu_mask.clone().unwrap_or_else(|| vec![!0; 2]);
            return self.set_cu_mask(&mask);
        }
        let settings = self.settings;
        self.update(UpdateQueue { queue_percentage: 0, ..settings })?;
        change();
        // The queue is lost if this fails, so a passing shortage gets a second try.
        self.update(settings).or_else(|_| self.update(settings))
    }

    pub fn is_suspended(&self) -> bool {
        self.settings.queue_percentage == 0
    }

    fn update(&mut self, mut settings: UpdateQueue) -> Result<()> {
        // The driver may have given a destroyed queue's id to another.
        if !self.is_destroyed() {
            // SAFETY: the ring is the one that the queue has.
            unsafe { self.gpu.context.connection.kfd.call(&mut settings) }?;
            self.settings = settings;
        }
        Ok(())
    }

    /// Restricts the queue to the compute units whose bits are set (Q14).
    pub fn set_cu_mask(&mut self, mask: &[u32]) -> Result<()> {
        if self.is_destroyed() {
            return Ok(());
        }
        let mut request = SetCuMask {
            queue_id: self.settings.queue_id,
            num_cu_mask: mask.len() as u32 * 32,
            cu_mask_ptr: mask.as_ptr() as u64,
        };
        // SAFETY: the kernel reads that many bits, during the call.
        unsafe { self.gpu.context.connection.kfd.call(&mut request) }?;
        self.cu_mask = Some(mask.to_vec());
        Ok(())
    }

    /// Lets more GPUs reach the ring and its pointers, if they have a link to where those lie.
    pub fn share<'a>(&self, gpus: impl Iterator<Item = &'a Adapter> + Clone) -> Result<()> {
        self.memory.buffers.iter().take(2).try_for_each(|buffer| {
            buffer.map(
                gpus.clone().filter(|gpu| !matches!(buffer.is_within_reach_of(gpu), Ok(false))),
            )
        })
    }

    /// Maps the page of pointers for the CPU once more.
    pub fn map_pointers_again(&self) -> Result<Region> {
        self.memory.buffers[1].map_again(&self.gpu)
    }

    /// Gives the queue the GPU's global barrier (Q15).
    pub fn allocate_gws(&mut self) -> Result<()> {
        let queue_id = self.settings.queue_id;
        let request = AllocQueueGws { queue_id, num_gws: 1, ..AllocQueueGws::default() };
        self.gpu.context.connection.kfd.ask(request).map(drop)
    }

    /// Ends the queue's work. After success the GPU uses none of the memory that it was given.
    pub fn destroy(&mut self) -> Result<()> {
        if let Some(end) = &self.end {
            return end.clone();
        }
        let connection = &self.gpu.context.connection;
        connection.kfd.check_owner()?;
        let result =
            connection.kfd.ask(DestroyQueue { queue_id: self.settings.queue_id, pad: 0 }).map(drop);
        // After any other error the queue is gone too, and using its id can crash the kernel (Q11).
        if !result.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EBUSY)) {
            self.end = Some(result.clone());
        }
        match result {
            Ok(()) => self.memory.scratch = QueueScratch::default(),
            Err(_) => self.memory.scratch.abandon(),
        }
        result
    }
}

impl Drop for DriverQueue {
    fn drop(&mut self) {
        if self.destroy().is_err() {
            // The GPU may still use all this, and the trap handler too.
            self.gpu.context.deferred.note_unstoppable_queue();
            mem::forget((mem::take(&mut self.memory), self.gpu.clone()));
        }
        let QueueMemory { buffers, purposes, .. } = &mut self.memory;
        for (buffer, &purpose) in buffers.drain(..).zip(&*purposes) {
            self.gpu.context.memory.keep_spare(purpose, buffer);
        }
    }
}
