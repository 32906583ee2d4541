//! The samplers of the images extension.

use hsa_core::image::{Addressing, LevelFilter, Sampler};
use hsa_core::libraries::any_loaded;

use super::prelude::*;
use crate::images::ImageOrSampler;

/// `hsa_ext_sampler_descriptor_v3_t`: the modes of the coordinates, of the filters within a level and
/// between levels, and of the addressing along each axis, and then the anisotropy.
type Modes = [u32; 7];

/// `HSA_EXT_SAMPLER_FILTER_MODE_NONE`.
const NO_FILTER: u32 = 2;

pub fn functions() -> [*const (); 4] {
    [
        hsa_ext_sampler_create as _,
        hsa_ext_sampler_destroy as _,
        hsa_ext_sampler_create_v2 as _,
        hsa_ext_sampler_create_v3 as _,
    ]
}

/// When mipmaps came, AMD put their filter in the middle of `hsa_ext_sampler_descriptor_v2_t`, and
/// kept the names. Nothing in the struct tells the two apart, but the newer clients make their images
/// with a function of that time. One may be loaded at any moment, so nothing is remembered.
fn clients_know_mipmaps() -> bool {
    any_loaded(|library| library.imports_from_runtime(c"hsa_ext_image_create_v2"))
}

fn create(
    hsa: &Library,
    agent: Handle,
    modes: Outcome<Modes>,
    handle: Option<Out<Handle>>,
) -> Outcome {
    let (_, generation) =
        hsa.agents.get(agent)?.texture_unit(&hsa.session).ok_or(Status::INVALID_AGENT)?;
    let (modes @ [coordinates, filter, levels, x, y, z, anisotropy], handle) =
        (modes?, required(handle)?);
    let addressing = |mode| match mode {
        0 | 3 => Some(Addressing::Repeat),
        1 => Some(Addressing::Edge),
        2 => Some(Addressing::Border),
        4 => Some(Addressing::Mirror),
        _ => None,
    };
    let levels =
        [LevelFilter::Nearest, LevelFilter::Linear, LevelFilter::First].get(levels as usize);
    let (0..=1, 0..=1, Some(&levels), [Some(x), Some(y), Some(z)]) =
        (coordinates, filter, levels, [x, y, z].map(addressing))
    else {
        let why = format_args!("one of the modes {:?} does not exist", &modes[..6]);
        return Err(Status::SAMPLER_DESCRIPTOR_UNSUPPORTED.because(why));
    };
    let (normalized, linear) = (coordinates == 1, filter == 1);
    let sampler = Sampler { normalized, linear, addressing: [x, y, z], levels, anisotropy };
    handle.set(hsa.images.add(
        &hsa.session,
        ImageOrSampler::Sampler,
        &sampler.descriptor(generation),
    )?)
}

exports!(
    fn hsa_ext_sampler_create(
        hsa: &Library,
        agent: Handle,
        modes: In<[u32; 3]>,
        sampler: Option<Out<Handle>>,
    ) -> Outcome {
        let modes =
            modes.get().map(|[space, filter, all]| [space, filter, NO_FILTER, all, all, all, 0]);
        create(hsa, agent, modes, sampler)
    }

    fn hsa_ext_sampler_create_v2(
        hsa: &Library,
        agent: Handle,
        modes: In<[u32; 5]>,
        sampler: Option<Out<Handle>>,
    ) -> Outcome {
        let older = |[space, filter, x, y, z]: [u32; 5]| [space, filter, NO_FILTER, x, y, z, 0];
        let newer =
            |[space, filter, levels, x, y, z]: [u32; 6]| [space, filter, levels, x, y, z, 0];
        let modes = if clients_know_mipmaps() {
            modes.cast().get().map(newer)
        } else {
            modes.get().map(older)
        };
        create(hsa, agent, modes, sampler)
    }

    fn hsa_ext_sampler_create_v3(
        hsa: &Library,
        agent: Handle,
        modes: In<Modes>,
        sampler: Option<Out<Handle>>,
    ) -> Outcome {
        create(hsa, agent, modes.get(), sampler)
    }

    fn hsa_ext_sampler_destroy(hsa: &Library, agent: Handle, sampler: Handle) -> Outcome {
        hsa.agents.get(agent)?;
        hsa.images.remove(sampler, |it| matches!(it, ImageOrSampler::Sampler))
    }
);
