//! Where a queue's ring and its pointers lie, and the buffers for them.

use crate::context::GpuContext;
use crate::driver::{Adapter, Region, page_size};
use crate::error::{Error, Result};
use crate::machine::GpuIndex;
use crate::memory::{BufferObject, Purpose, Usage};

/// The parts of a queue that lie in VRAM, where the GPU reads them sooner. The rest is in host memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct InVram {
    pub ring: bool,
    /// The `amd_queue_t`, which holds the read and write pointers.
    pub pointers: bool,
}

impl InVram {
    /// Fails unless the CPU can use those parts there (Q17).
    pub fn check(self, gpu: &Adapter) -> Result<()> {
        let why = if (self.ring || self.pointers) && !gpu.node.has_large_bar() {
            "the CPU cannot reach VRAM through a small BAR"
        } else if self.ring && gpu.chip.family.queues.doubled_ring {
            "this chip's rings are mapped twice, which only host memory can be"
        } else if self.pointers && !gpu.has_coherent_host_link()? {
            "the CPU's atomic operations on a queue's indices do not cross PCIe"
        } else {
            return Ok(());
        };
        Err(Error::invalid(format!("cannot put a queue in the VRAM of {gpu}: {why}")))
    }

    /// What the ring and the page of pointers can be used for again.
    pub(super) fn purposes(self, gpu: GpuIndex) -> [Purpose; 2] {
        [(self.ring, Purpose::Ring(gpu)), (self.pointers, Purpose::Pointers(gpu))]
            .map(|(in_vram, on_host)| if in_vram { Purpose::QueueInVram(gpu) } else { on_host })
    }

    /// A ring of unspecified contents, which the CPU and the GPU both reach.
    pub(super) fn ring_buffer(self, gpu: &GpuContext, bytes: usize) -> Result<BufferObject> {
        let (context, connection) = (&gpu.context, &gpu.context.connection);
        let is_doubled = gpu.chip.family.queues.doubled_ring;
        let new = || match (self.ring, is_doubled) {
            (true, _) => in_vram(gpu, bytes),
            (false, true) => BufferObject::doubled_ring(connection, gpu, bytes),
            (false, false) => BufferObject::host_for(connection, gpu, bytes, Usage::COMMANDS),
        };
        let mapped_bytes = if is_doubled { 2 * bytes } else { bytes };
        context.memory.spare_or(self.purposes(gpu.index)[0], mapped_bytes, new)
    }

    /// The zeroed page that holds a queue's read and write pointers (Q3, Q4).
    pub(super) fn pointer_page(self, gpu: &GpuContext) -> Result<BufferObject> {
        let new = || match self.pointers {
            true => in_vram(gpu, page_size()),
            false => {
                let region = Region::reserve(&gpu.context.connection, page_size(), 0)?;
                BufferObject::gtt(region, gpu, Usage::CONTROL)?.mapped([gpu.adapter()])
            }
        };
        let page = gpu.context.memory.spare_or(self.purposes(gpu.index)[1], page_size(), new)?;
        // SAFETY: no queue has the page, and it is mapped for the CPU.
        unsafe { (page.address() as *mut u8).write_bytes(0, page.bytes()) };
        Ok(page)
    }
}

/// Uncached, or the GPU would keep what a slot held on the ring's last lap.
fn in_vram(gpu: &GpuContext, bytes: usize) -> Result<BufferObject> {
    let reserve = || Region::reserve(&gpu.context.connection, bytes, 0);
    BufferObject::local(reserve, gpu, Usage::COMMANDS, true)?.mapped([gpu.adapter()])
}
