//! The images and samplers that clients hold. A handle is the address of a descriptor, which
//! kernels read. The library only looks it up, so a made-up one does no harm.

use std::collections::BTreeMap;

use hsa_core::Session;
use hsa_core::image::{DescriptorSlot, DescriptorSlots, Image, Mipmaps, Unsupported};
use hsa_core::sync::Mutex;

use crate::ffi::Address;
use crate::handle::Handle;
use crate::status::{Outcome, Refusal, Status};

#[derive(Default)]
pub struct Images {
    objects: Mutex<BTreeMap<Handle, (ImageOrSampler, DescriptorSlot)>>,
    slots: DescriptorSlots,
}

#[derive(Clone, Copy)]
pub enum ImageOrSampler {
    Image(Image),
    /// All levels of an image, which start at an address. Transfers reach the first level.
    Mipmapped(Image, Mipmaps, Address),
    Sampler,
}

impl Images {
    pub fn add(
        &self,
        session: &Session,
        object: ImageOrSampler,
        descriptor: &[u32],
    ) -> Outcome<Handle> {
        let slot = self.slots.store(session.memory(), descriptor)?;
        let handle = Handle(slot.address());
        self.objects.lock().insert(handle, (object, slot));
        Ok(handle)
    }

    /// An image, and if it has several levels, those and their address.
    pub fn image(&self, handle: Handle) -> Outcome<(Image, Option<(Mipmaps, Address)>)> {
        match self.objects.lock().get(&handle).map(|it| it.0) {
            Some(ImageOrSampler::Image(image)) => Ok((image, None)),
            Some(ImageOrSampler::Mipmapped(first, all, data)) => Ok((first, Some((all, data)))),
            _ => Err(unknown(handle)),
        }
    }

    pub fn remove(&self, handle: Handle, is_of_kind: fn(&ImageOrSampler) -> bool) -> Outcome {
        let is_meant = |_: &Handle, (object, _): &mut (ImageOrSampler, _)| is_of_kind(object);
        let removed = self.objects.lock().extract_if(handle..=handle, is_meant).next();
        removed.map(drop).ok_or_else(|| unknown(handle))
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
