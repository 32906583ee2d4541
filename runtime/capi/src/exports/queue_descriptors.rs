//! `hsa_amd_queue_create`, which makes compute and copy queues from descriptors.

use hsa_core::Gpu;
use hsa_core::queue::{InVram, NORMAL_PRIORITY, QueueOptions};
use kfd_sys::amd::queue_type;
use kfd_sys::aql::PACKET_SIZE;

use super::prelude::*;
use super::queues::{self, drivers_priority, mask_words};
use crate::attributes::queue::{COMPUTE_ENGINE, SDMA_ENGINE};
use crate::queue::ErrorCallback;

const VERSION: u16 = 1;
const AI_ENGINE: u8 = 2;
const ANY_SDMA_ENGINE: u32 = u32::MAX;

/// `hsa_amd_queue_create_flag_t`.
const RING_IN_VRAM: u16 = 1;
const STRUCT_IN_VRAM: u16 = 2;

/// `hsa_amd_queue_create_desc_t`, with a compute queue's arm of its union. A copy queue's has the
/// engine in its first word, and then zeros.
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor {
    version: u16,
    flags: u16,
    engine: u8,
    reserved_header: [u8; 3],
    ring_bytes: u32,
    priority: u32,
    callback: Option<ErrorCallback>,
    data: Address,
    queue: Address,
    cu_mask: In<u32>,
    kind: u32,
    private_bytes: u32,
    cu_mask_bits: u32,
    reserved_arm: [u32; 3],
    traffic_class: u32,
    reserved: [u8; 20],
}

const _: () = assert!(size_of::<Descriptor>() == 96);

fn invalid<T>(reason: &str) -> Outcome<T> {
    Err(Status::INVALID_ARGUMENT.because(reason))
}

impl Descriptor {
    fn create(&self, hsa: &Library, agent: Handle) -> Outcome<Address> {
        if self.version != VERSION || self.flags & !(RING_IN_VRAM | STRUCT_IN_VRAM) != 0 {
            return invalid("the descriptor's version, or one of its flags, is unknown");
        }
        let reserved = (self.reserved_header, self.reserved_arm, self.traffic_class, self.reserved);
        if reserved != Default::default() {
            return invalid("a reserved field of the descriptor, or its traffic class, is not 0");
        }
        Status::INVALID_ARGUMENT.unless(self.ring_bytes.is_power_of_two())?;
        let priority = drivers_priority(self.priority)?;
        match self.engine {
            COMPUTE_ENGINE => self.create_compute(hsa, agent, priority),
            SDMA_ENGINE => self.create_sdma(hsa, agent),
            AI_ENGINE => Err(Status::INVALID_QUEUE_CREATION.because("no agent has an AI engine")),
            _ => invalid("the descriptor's engine is unknown"),
        }
    }

    fn in_vram(&self, gpu: &Gpu) -> Outcome<InVram> {
        let [ring, pointers] = [RING_IN_VRAM, STRUCT_IN_VRAM].map(|flag| self.flags & flag != 0);
        let in_vram = InVram { ring, pointers };
        in_vram.check(gpu).map_err(|error| Status::INVALID_QUEUE_CREATION.because(error))?;
        Ok(in_vram)
    }

    fn create_compute(&self, hsa: &Library, agent: Handle, priority: u32) -> Outcome<Address> {
        let cu_mask = self.cu_mask.list_or_null(mask_words(self.cu_mask_bits)?)?;
        let gpu =
            hsa.agents.get(agent)?.gpu(&hsa.session).or(Err(Status::INVALID_QUEUE_CREATION))?;
        let packets = self.ring_bytes / PACKET_SIZE as u32;
        let options =
            QueueOptions { priority, in_vram: self.in_vram(gpu)?, ..QueueOptions::new(packets) };
        let callback = self.callback.zip(Some(self.data));
        let created = queues::create(hsa, agent, options, self.kind, callback, self.private_bytes)?;
        let apply_settings = || {
            let queue = hsa.queues.get(created)?;
            let hardware = queue.hardware()?;
            if !cu_mask.is_empty() {
                hardware.set_cu_mask(&hsa.session, Some(cu_mask))?;
            }
            // The cooperative queue may have been there before, so the options did not reach it.
            if self.kind == queue_type::COOPERATIVE && priority != NORMAL_PRIORITY {
                hardware.queue.set_priority(priority)?;
            }
            Outcome::Ok(())
        };
        apply_settings().inspect_err(|_| _ = hsa.queues.destroy(&hsa.session, created))?;
        queues::for_client(hsa, created)
    }

    /// The driver gives all copy queues one priority.
    fn create_sdma(&self, hsa: &Library, agent: Handle) -> Outcome<Address> {
        let [engine, second]: [u32; 2] = zerocopy::transmute!(self.cu_mask.address());
        if [second, self.kind, self.private_bytes, self.cu_mask_bits] != [0; 4] {
            return invalid("a reserved field of the descriptor is not 0");
        }
        let gpu = hsa.agents.get(agent)?.gpu(&hsa.session)?;
        let engine = (engine != ANY_SDMA_ENGINE).then_some(engine);
        hsa.queues.create_sdma(gpu, engine, self.ring_bytes, self.in_vram(gpu)?)
    }
}

exports!(
    // A descriptor that fails gets null and does not stop the rest. The first failure is returned.
    fn hsa_amd_queue_create(
        hsa: &Library,
        agent: Handle,
        descriptors: Option<Out<Descriptor>>,
        count: u32,
    ) -> Outcome {
        let descriptors = required(descriptors.filter(|_| count != 0))?;
        let gpu = hsa.agents.get(agent)?.gpu_index();
        let (mut all, mut outcome) =
            (descriptors.as_input().list(count as usize)?.to_vec(), Ok(()));
        for descriptor in &mut all {
            let created = descriptor.create(hsa, agent);
            descriptor.queue = *created.as_ref().unwrap_or(&0);
            outcome = outcome.and(created.map(drop));
        }
        descriptors.set_all(&all)?;
        // ROCr tells tools of these as of its own.
        let created = all.iter().map(|it| it.queue).filter(|&queue| queue != 0);
        created
            .zip(gpu.into_iter().cycle())
            .for_each(|(queue, gpu)| hsa.queue_notifier.notify(queue, gpu));
        outcome
    }
);
