//! The images and samplers that clients hold. A handle is the address of a descriptor, which
//! kernels read. The library only looks it up, so a made-up one does no harm.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hsa_core::image::{DescriptorSlot, DescriptorSlots, Image, Unsupported};
use hsa_core::machine::{Generation, GpuIndex};
use hsa_core::sync::lock;

use crate::handle::Handle;
use crate::library::Library;
use crate::status::{Outcome, Refusal, Status};

#[derive(Default)]
pub struct Images {
    objects: Mutex<BTreeMap<Handle, (Object, DescriptorSlot)>>,
    slots: DescriptorSlots,
}

#[derive(Clone, Copy)]
pub enum Object {
    Image(Image),
    Sampler,
}

impl Library {
    /// The agent's place in the process's list and its generation, if it is a GPU that has images.
    pub fn texture_unit(&self, agent: Handle) -> Outcome<Option<(GpuIndex, Generation)>> {
        let gpu = self.agents.get(agent)?.gpu(&self.session).ok();
        Ok(gpu.and_then(|gpu| Some((gpu.index, gpu.chip.family.images?))))
    }

    pub fn add_descriptor(&self, object: Object, descriptor: &[u32]) -> Outcome<Handle> {
        let slot = self.images.slots.store(self.session.memory(), descriptor)?;
        let handle = Handle(slot.address());
        lock(&self.images.objects).insert(handle, (object, slot));
        Ok(handle)
    }
}

impl Images {
    pub fn image(&self, handle: Handle) -> Outcome<Image> {
        match lock(&self.objects).get(&handle) {
            Some(&(Object::Image(image), _)) => Ok(image),
            _ => Err(unknown(handle)),
        }
    }

    pub fn remove(&self, handle: Handle, is_of_kind: fn(&Object) -> bool) -> Outcome {
        let mut objects = lock(&self.objects);
        objects
            .get(&handle)
            .filter(|(object, _)| is_of_kind(object))
            .ok_or_else(|| unknown(handle))?;
        objects.remove(&handle);
        Ok(())
    }
}

/// The header has no status for it.
fn unknown(handle: Handle) -> Refusal {
    Status::INVALID_ARGUMENT.because(format_args!("{:#x} is no live handle of that kind", handle.0))
}

/// Clients try formats and pitches until one suits, so the reason is only logged.
impl From<Unsupported> for Refusal {
    fn from(unsupported: Unsupported) -> Self {
        let refusal = match unsupported {
            Unsupported::Format(why) => Status::IMAGE_FORMAT_UNSUPPORTED.because(why),
            Unsupported::Size(why) => Status::IMAGE_SIZE_UNSUPPORTED.because(why),
            Unsupported::Pitch(why) => Status::IMAGE_PITCH_UNSUPPORTED.because(why),
        };
        refusal.routine()
    }
}
