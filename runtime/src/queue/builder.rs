//! Creating a queue with settings of its own.

use hsa_core::queue::NORMAL_PRIORITY;

use super::Queue;
use crate::{Device, Error, Result};

/// Whose waves the GPU starts first, when several queues have work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// After the others.
    Low,
    /// That of [`Device::queue`].
    #[default]
    Normal,
    /// Before the others.
    High,
}

/// The settings of a new [`Queue`], from [`Device::queue_builder`].
///
/// ```
/// # let device = hsa::Runtime::with_driver(hsa_vgpu::SoftwareGpu::default())?.device(0)?;
/// let urgent = device.queue_builder().priority(hsa::Priority::High).compute_units(0..8).build()?;
/// let bulk = device.queue_builder().compute_units(8..device.compute_units()).build()?;
/// # Ok::<(), hsa::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct QueueBuilder {
    device: Device,
    priority: Priority,
    /// A bit for each compute unit, or the first that the GPU lacks.
    mask: Option<Result<Vec<u32>, u32>>,
}

impl QueueBuilder {
    pub(crate) fn new(device: &Device) -> Self {
        Self { device: device.clone(), priority: Priority::Normal, mask: None }
    }

    /// Sets its priority.
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Runs its kernels only on these compute units, as far as `HSA_CU_MASK` allows them. Units with
    /// consecutive numbers lie in different shader engines. From gfx10 on, `2n` and `2n + 1` go together.
    pub fn compute_units(self, units: impl IntoIterator<Item = u32>) -> Self {
        let count = self.device.compute_units();
        let add = |mut mask: Vec<u32>, unit: u32| {
            if unit >= count {
                return Err(unit);
            }
            mask[unit as usize / 32] |= 1 << (unit % 32);
            Ok(mask)
        };
        let mask = units.into_iter().try_fold(vec![0; count.div_ceil(32) as usize], add);
        Self { mask: Some(mask), ..self }
    }

    /// Creates the queue. It fails if the compute units are none, split a pair or are not the GPU's.
    pub fn build(self) -> Result<Queue> {
        let device = &self.device;
        let lacks = |unit| {
            Error::invalid(format!(
                "{device} has {} compute units, and no unit {unit}",
                device.compute_units()
            ))
        };
        let wanted = self.mask.transpose().map_err(lacks)?;
        let mask = wanted.map(|wanted| device.gpu().cu_mask(Some(&wanted))).transpose()?;
        // The driver's scale is from 0 to 15. AMD's runtime leaves the top of it to the system (Q1).
        let priority = match self.priority {
            Priority::Low => 0,
            Priority::Normal => NORMAL_PRIORITY,
            Priority::High => 11,
        };
        let mut queue = Queue::new(device, priority)?;
        if let Some(mask) = mask {
            queue.stream.hardware.compute.set_cu_mask(&mask.words)?;
            queue.is_restricted = true;
        }
        Ok(queue)
    }
}
