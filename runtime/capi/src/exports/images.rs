//! The images extension.

use hsa_core::context::Pitched;
use hsa_core::image::{
    ALIGNMENT, Addressing, Description, Format, Geometry, Image, ImageRegion, Layout, Sampler,
    Unsupported, foreign_layout,
};
use hsa_core::machine::{Generation, GpuIndex};

use super::prelude::*;
use crate::attributes::images as attributes;
use crate::images::ImageOrSampler;
use crate::status::Refusal;

/// How much of the table version 1.0 has.
pub const FUNCTIONS_IN_VERSION: [usize; 1] = [10];

pub fn table() -> [usize; 14] {
    [
        hsa_ext_image_get_capability as *const (),
        hsa_ext_image_data_get_info as _,
        hsa_ext_image_create as _,
        hsa_ext_image_destroy as _,
        hsa_ext_image_copy as _,
        hsa_ext_image_import as _,
        hsa_ext_image_export as _,
        hsa_ext_image_clear as _,
        hsa_ext_sampler_create as _,
        hsa_ext_sampler_destroy as _,
        hsa_ext_image_get_capability_with_layout as _,
        hsa_ext_image_data_get_info_with_layout as _,
        hsa_ext_image_create_with_layout as _,
        hsa_ext_sampler_create_v2 as _,
    ]
    .map(|function| function as usize)
}

/// `hsa_ext_image_format_t`: the channel type and order.
type FormatNumbers = [u32; 2];
/// `hsa_ext_image_data_info_t`: a size and an alignment.
type DataInfo = [u64; 2];
type Dimensions = [u32; 3];

/// `hsa_ext_image_descriptor_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Wanted {
    geometry: u32,
    sizes: [u64; 4],
    format: FormatNumbers,
}

const LAYOUT_LINEAR: u32 = 1;
const AMD_VENDOR_ID: u32 = 0x1002;

fn geometry(number: u32) -> Outcome<Geometry> {
    required(Geometry::ALL.get(number as usize).copied())
}

fn capabilities(
    hsa: &Library,
    agent: Handle,
    number: u32,
    format: &In<FormatNumbers>,
) -> Outcome<u32> {
    let (unit, geometry, [channel_type, order]) =
        (hsa.agents.get(agent)?.texture_unit(&hsa.session), geometry(number)?, format.get()?);
    Ok(unit.and(Format::find(channel_type, order, geometry)).map_or(0, Format::capabilities))
}

/// An image that a client asks about, or for.
struct ImageRequest {
    gpu: GpuIndex,
    generation: Generation,
    description: Description,
}

impl ImageRequest {
    /// A permission is not held against the format: OpenCL asks to write to every sRGB image.
    fn new(hsa: &Library, agent: Handle, wanted: &In<Wanted>, permission: u32) -> Outcome<Self> {
        let unit = hsa.agents.get(agent)?.texture_unit(&hsa.session);
        let Wanted { geometry: number, sizes, format: [channel_type, order] } = wanted.get()?;
        let geometry = geometry(number)?;
        Status::INVALID_ARGUMENT.unless((1..=3).contains(&permission))?;
        let (gpu, generation) =
            unit.ok_or_else(|| Unsupported::Format("the agent has no images".into()))?;
        let format = Format::find(channel_type, order, geometry).ok_or_else(|| {
            Unsupported::Format(format!(
                "geometry {number} has no channel order {order} of type {channel_type}"
            ))
        })?;
        Ok(Self { gpu, generation, description: Description { geometry, format, sizes } })
    }

    fn opaque(&self) -> Outcome<Layout> {
        Ok(Layout::opaque(self.generation, self.description)?)
    }

    fn linear(&self, layout: u32, row: u64, slice: u64) -> Outcome<Layout> {
        Status::INVALID_ARGUMENT.unless(layout == LAYOUT_LINEAR)?;
        Ok(Layout::linear(self.generation, self.description, row, slice)?)
    }

    fn create(
        &self,
        hsa: &Library,
        layout: Layout,
        data: Address,
        handle: Option<Out<Handle>>,
    ) -> Outcome {
        let handle = required(handle)?;
        let image = Image::new(hsa.session.transfers(), layout, data, self.gpu)?;
        handle.set(hsa.images.add(
            &hsa.session,
            ImageOrSampler::Image(image),
            &layout.descriptor(data),
        )?)
    }
}

/// As in ROCr, any agent will do: the image knows its own.
fn image(hsa: &Library, agent: Handle, handle: Handle) -> Outcome<Image> {
    hsa.agents.get(agent)?;
    hsa.images.image(handle)
}

fn region(region: &In<[Dimensions; 2]>) -> Outcome<ImageRegion> {
    region.get().map(|[offset, range]| ImageRegion { offset, range })
}

fn rows(address: Address, row: u64, slice: u64) -> Outcome<Pitched> {
    Status::INVALID_ARGUMENT.unless(address != 0)?;
    Ok(Pitched { address, row, slice })
}

/// `modes` are of the coordinates, the filter, and the addressing along each axis.
fn create_sampler(
    hsa: &Library,
    agent: Handle,
    modes: Outcome<[u32; 5]>,
    handle: Option<Out<Handle>>,
) -> Outcome {
    let (_, generation) =
        hsa.agents.get(agent)?.texture_unit(&hsa.session).ok_or(Status::INVALID_AGENT)?;
    let (modes @ [coordinates, filter, x, y, z], handle) = (modes?, required(handle)?);
    let addressing = |mode| match mode {
        0 | 3 => Some(Addressing::Repeat),
        1 => Some(Addressing::Edge),
        2 => Some(Addressing::Border),
        4 => Some(Addressing::Mirror),
        _ => None,
    };
    let (0..=1, 0..=1, [Some(x), Some(y), Some(z)]) =
        (coordinates, filter, [x, y, z].map(addressing))
    else {
        let why = format_args!("one of the modes {modes:?} does not exist");
        return Err(Status::SAMPLER_DESCRIPTOR_UNSUPPORTED.because(why));
    };
    let sampler =
        Sampler { normalized: coordinates == 1, linear: filter == 1, addressing: [x, y, z] };
    handle.set(hsa.images.add(
        &hsa.session,
        ImageOrSampler::Sampler,
        &sampler.descriptor(generation),
    )?)
}

exports!(
    fn hsa_amd_image_get_info_max_dim(
        hsa: &Library,
        agent: Handle,
        attribute: u32,
        value: Option<Answer>,
    ) -> Outcome {
        let agent = hsa.agents.get(agent)?;
        Status::INVALID_ARGUMENT.unless(attributes::DIMENSIONS.contains(&attribute))?;
        attributes::get(&hsa.session, agent, attribute, &required(value)?)
    }

    fn hsa_ext_image_get_capability(
        hsa: &Library,
        agent: Handle,
        geometry: u32,
        format: In<FormatNumbers>,
        mask: Option<Out<u32>>,
    ) -> Outcome {
        let found = capabilities(hsa, agent, geometry, &format)?;
        required(mask)?.set(found)
    }

    fn hsa_ext_image_get_capability_with_layout(
        hsa: &Library,
        agent: Handle,
        geometry: u32,
        format: In<FormatNumbers>,
        layout: u32,
        mask: Option<Out<u32>>,
    ) -> Outcome {
        let found = capabilities(hsa, agent, geometry, &format)?;
        Status::INVALID_ARGUMENT.unless(layout == LAYOUT_LINEAR)?;
        required(mask)?.set(found)
    }

    fn hsa_ext_image_data_get_info(
        hsa: &Library,
        agent: Handle,
        wanted: In<Wanted>,
        permission: u32,
        info: Option<Out<DataInfo>>,
    ) -> Outcome {
        let layout = ImageRequest::new(hsa, agent, &wanted, permission)?.opaque()?;
        required(info)?.set([layout.bytes(), ALIGNMENT])
    }

    fn hsa_ext_image_data_get_info_with_layout(
        hsa: &Library,
        agent: Handle,
        wanted: In<Wanted>,
        permission: u32,
        layout: u32,
        row: u64,
        slice: u64,
        info: Option<Out<DataInfo>>,
    ) -> Outcome {
        let layout =
            ImageRequest::new(hsa, agent, &wanted, permission)?.linear(layout, row, slice)?;
        required(info)?.set([layout.bytes(), ALIGNMENT])
    }

    fn hsa_ext_image_create(
        hsa: &Library,
        agent: Handle,
        wanted: In<Wanted>,
        data: Address,
        permission: u32,
        image: Option<Out<Handle>>,
    ) -> Outcome {
        let request = ImageRequest::new(hsa, agent, &wanted, permission)?;
        request.create(hsa, request.opaque()?, data, image)
    }

    fn hsa_ext_image_create_with_layout(
        hsa: &Library,
        agent: Handle,
        wanted: In<Wanted>,
        data: Address,
        permission: u32,
        layout: u32,
        row: u64,
        slice: u64,
        image: Option<Out<Handle>>,
    ) -> Outcome {
        let request = ImageRequest::new(hsa, agent, &wanted, permission)?;
        request.create(hsa, request.linear(layout, row, slice)?, data, image)
    }

    // `foreign` is an `hsa_amd_image_descriptor_t`. What follows its first two words depends on them.
    fn hsa_amd_image_create(
        hsa: &Library,
        agent: Handle,
        wanted: In<Wanted>,
        foreign: In<u32>,
        data: Address,
        permission: u32,
        image: Option<Out<Handle>>,
    ) -> Outcome {
        let request = ImageRequest::new(hsa, agent, &wanted, permission)?;
        let expected = [1, AMD_VENDOR_ID << 16 | hsa.agents.get(agent)?.node.properties.device_id];
        let found = foreign.list(2)?;
        if found != expected {
            let why =
                format_args!("the layout's version and device are {found:x?}, not {expected:x?}");
            return Err(Status::IMAGE_FORMAT_UNSUPPORTED.because(why));
        }
        let words = required(foreign.list(10)?.last_chunk())?;
        let layout = foreign_layout(request.generation, request.description, words)
            .map_err(|unsupported| Refusal { routine: false, ..unsupported.into() })?;
        Status::INVALID_ALLOCATION.unless(data.is_multiple_of(ALIGNMENT))?;
        request.create(hsa, layout, data, image)
    }

    fn hsa_ext_image_destroy(hsa: &Library, agent: Handle, image: Handle) -> Outcome {
        hsa.agents.get(agent)?;
        hsa.images.remove(image, |it| matches!(it, ImageOrSampler::Image(_)))
    }

    fn hsa_ext_image_import(
        hsa: &Library,
        agent: Handle,
        from: Address,
        row: u64,
        slice: u64,
        to: Handle,
        part: In<[Dimensions; 2]>,
    ) -> Outcome {
        let (to, part, from) = (image(hsa, agent, to)?, region(&part)?, rows(from, row, slice)?);
        // SAFETY: the header has the client keep the rows readable, and the image's data allocated.
        Ok(unsafe { to.import(hsa.session.transfers(), part, from) }?)
    }

    fn hsa_ext_image_export(
        hsa: &Library,
        agent: Handle,
        from: Handle,
        to: Address,
        row: u64,
        slice: u64,
        part: In<[Dimensions; 2]>,
    ) -> Outcome {
        let (from, part, to) = (image(hsa, agent, from)?, region(&part)?, rows(to, row, slice)?);
        // SAFETY: the header has the client keep the rows writable, and the image's data allocated.
        Ok(unsafe { from.export(hsa.session.transfers(), part, to) }?)
    }

    fn hsa_ext_image_copy(
        hsa: &Library,
        agent: Handle,
        from: Handle,
        from_offset: In<Dimensions>,
        to: Handle,
        to_offset: In<Dimensions>,
        range: In<Dimensions>,
    ) -> Outcome {
        let (from, to) = (image(hsa, agent, from)?, image(hsa, agent, to)?);
        let part = ImageRegion { offset: from_offset.get()?, range: range.get()? };
        let to_offset = to_offset.get()?;
        if from.gpu != to.gpu {
            return Err(Status::INVALID_ARGUMENT.because("the images belong to different GPUs"));
        }
        // SAFETY: the header has the client keep both images' data allocated.
        Ok(unsafe { from.copy(hsa.session.transfers(), part, &to, to_offset) }?)
    }

    fn hsa_ext_image_clear(
        hsa: &Library,
        agent: Handle,
        target: Handle,
        colour: In<u32>,
        part: In<[Dimensions; 2]>,
    ) -> Outcome {
        let (target, part) = (image(hsa, agent, target)?, region(&part)?);
        let colour = colour.list(target.layout.description.format.channels())?;
        // SAFETY: the header has the client keep the image's data allocated.
        Ok(unsafe { target.clear(hsa.session.transfers(), part, colour) }?)
    }

    fn hsa_ext_sampler_create(
        hsa: &Library,
        agent: Handle,
        modes: In<[u32; 3]>,
        sampler: Option<Out<Handle>>,
    ) -> Outcome {
        let modes =
            modes.get().map(|[coordinates, filter, all]| [coordinates, filter, all, all, all]);
        create_sampler(hsa, agent, modes, sampler)
    }

    fn hsa_ext_sampler_create_v2(
        hsa: &Library,
        agent: Handle,
        modes: In<[u32; 5]>,
        sampler: Option<Out<Handle>>,
    ) -> Outcome {
        create_sampler(hsa, agent, modes.get(), sampler)
    }

    fn hsa_ext_sampler_destroy(hsa: &Library, agent: Handle, sampler: Handle) -> Outcome {
        hsa.agents.get(agent)?;
        hsa.images.remove(sampler, |it| matches!(it, ImageOrSampler::Sampler))
    }
);
