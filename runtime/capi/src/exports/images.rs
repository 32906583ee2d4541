//! The images extension, but for its samplers.

use hsa_core::context::Pitched;
use hsa_core::image::{
    ALIGNMENT, Description, Format, Geometry, Image, ImageRegion, Layout, Mipmaps, Unsupported,
    foreign_layout,
};
use hsa_core::machine::{Generation, GpuIndex};

use super::prelude::*;
use super::samplers;
use crate::attributes::images as attributes;
use crate::images::ImageOrSampler;
use crate::status::Refusal;

/// How much of the table version 1.0 has.
pub const FUNCTIONS_IN_VERSION: [usize; 1] = [10];

pub fn table() -> [usize; 15] {
    let [create_sampler, destroy_sampler, create_sampler_v2, create_sampler_v3] =
        samplers::functions();
    [
        hsa_ext_image_get_capability as *const (),
        hsa_ext_image_data_get_info as _,
        hsa_ext_image_create as _,
        hsa_ext_image_destroy as _,
        hsa_ext_image_copy as _,
        hsa_ext_image_import as _,
        hsa_ext_image_export as _,
        hsa_ext_image_clear as _,
        create_sampler,
        destroy_sampler,
        hsa_ext_image_get_capability_with_layout as _,
        hsa_ext_image_data_get_info_with_layout as _,
        hsa_ext_image_create_with_layout as _,
        create_sampler_v2,
        create_sampler_v3,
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

/// `hsa_ext_image_descriptor_v2_t`.
#[derive(Clone, Copy)]
#[repr(C)]
struct WantedLevels {
    image: Wanted,
    levels: u64,
}

const READ_WRITE: u32 = 3;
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
        Status::INVALID_ARGUMENT.unless((1..=READ_WRITE).contains(&permission))?;
        let (gpu, generation) =
            unit.ok_or_else(|| Unsupported::Format("the agent has no images".into()))?;
        let format = Format::find(channel_type, order, geometry).ok_or_else(|| {
            Unsupported::Format(format!(
                "geometry {number} has no channel order {order} of type {channel_type}"
            ))
        })?;
        Ok(Self { gpu, generation, description: Description { geometry, format, sizes } })
    }

    /// With its mipmaps, if it is to have more than one level.
    fn with_levels(
        hsa: &Library,
        agent: Handle,
        wanted: &In<WantedLevels>,
        permission: u32,
    ) -> Outcome<(Self, Option<Mipmaps>)> {
        let request = Self::new(hsa, agent, &wanted.cast(), permission)?;
        let (levels, most) = (wanted.get()?.levels, Mipmaps::most_levels(&request.description));
        if levels > most.into() {
            let why = format_args!("an image of that size has at most {most} levels, not {levels}");
            return Err(Status::INVALID_ARGUMENT.because(why));
        }
        let mipmaps = (levels > 1)
            .then(|| Mipmaps::new(request.generation, request.description, levels as u32));
        Ok((request, mipmaps.transpose()?))
    }

    fn create_opaque(
        &self,
        hsa: &Library,
        mipmaps: Option<Mipmaps>,
        data: Address,
        handle: Option<Out<Handle>>,
    ) -> Outcome {
        let Some(mipmaps) = mipmaps else { return self.create(hsa, self.opaque()?, data, handle) };
        let handle = required(handle)?;
        let first = Image::of_level(hsa.session.transfers(), &mipmaps, 0, data, self.gpu)?;
        let descriptor = mipmaps.descriptor(data, 0..=mipmaps.levels() - 1);
        handle.set(hsa.images.add(
            &hsa.session,
            ImageOrSampler::Mipmapped(first, mipmaps, data),
            &descriptor,
        )?)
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
    Ok(hsa.images.image(handle)?.0)
}

fn region(region: &In<[Dimensions; 2]>) -> Outcome<ImageRegion> {
    region.get().map(|[offset, range]| ImageRegion { offset, range })
}

fn rows(address: Address, row: u64, slice: u64) -> Outcome<Pitched> {
    Status::INVALID_ARGUMENT.unless(address != 0)?;
    Ok(Pitched { address, row, slice })
}

/// `foreign` is an `hsa_amd_image_descriptor_t`. What follows its first two words depends on them.
fn create_foreign(
    hsa: &Library,
    request: &ImageRequest,
    foreign: &In<u32>,
    data: Address,
    image: Option<Out<Handle>>,
) -> Outcome {
    let device = hsa.session.connection().gpus()[request.gpu].node.properties.device_id;
    let (expected, found) = ([1, AMD_VENDOR_ID << 16 | device], foreign.list(2)?);
    if found != expected {
        let why = format_args!("the layout's version and device are {found:x?}, not {expected:x?}");
        return Err(Status::IMAGE_FORMAT_UNSUPPORTED.because(why));
    }
    let words = required(foreign.list(10)?.last_chunk())?;
    let layout = foreign_layout(request.generation, request.description, words)
        .map_err(|unsupported| Refusal { routine: false, ..unsupported.into() })?;
    Status::INVALID_ALLOCATION.unless(data.is_multiple_of(ALIGNMENT))?;
    request.create(hsa, layout, data, image)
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

    fn hsa_amd_image_create(
        hsa: &Library,
        agent: Handle,
        wanted: In<Wanted>,
        foreign: In<u32>,
        data: Address,
        permission: u32,
        image: Option<Out<Handle>>,
    ) -> Outcome {
        create_foreign(
            hsa,
            &ImageRequest::new(hsa, agent, &wanted, permission)?,
            &foreign,
            data,
            image,
        )
    }

    fn hsa_amd_image_create_v2(
        hsa: &Library,
        agent: Handle,
        wanted: In<WantedLevels>,
        foreign: In<u32>,
        data: Address,
        permission: u32,
        image: Option<Out<Handle>>,
    ) -> Outcome {
        let (request, mipmaps) = ImageRequest::with_levels(hsa, agent, &wanted, permission)?;
        match mipmaps {
            _ if foreign.is_null() => request.create_opaque(hsa, mipmaps, data, image),
            None => create_foreign(hsa, &request, &foreign, data, image),
            Some(_) => Err(Status::IMAGE_FORMAT_UNSUPPORTED
                .because("a graphics driver's image must have one level")),
        }
    }

    fn hsa_ext_image_data_get_info_v2(
        hsa: &Library,
        agent: Handle,
        wanted: In<WantedLevels>,
        permission: u32,
        info: Option<Out<DataInfo>>,
    ) -> Outcome {
        let (request, mipmaps) = ImageRequest::with_levels(hsa, agent, &wanted, permission)?;
        let bytes = mipmaps.map_or(request.opaque()?.bytes(), |it| it.bytes());
        required(info)?.set([bytes, ALIGNMENT])
    }

    fn hsa_ext_image_create_v2(
        hsa: &Library,
        agent: Handle,
        wanted: In<WantedLevels>,
        data: Address,
        permission: u32,
        image: Option<Out<Handle>>,
    ) -> Outcome {
        let (request, mipmaps) = ImageRequest::with_levels(hsa, agent, &wanted, permission)?;
        request.create_opaque(hsa, mipmaps, data, image)
    }

    // Of `wanted`, which may be null, only the format counts: the level is seen as having that.
    fn hsa_ext_image_mipmap_array_get_level(
        hsa: &Library,
        agent: Handle,
        whole: In<Handle>,
        level: u32,
        wanted: In<Wanted>,
        view: Option<Out<Handle>>,
    ) -> Outcome {
        hsa.agents.get(agent)?;
        let (view, (first, mipmaps)) = (required(view)?, hsa.images.image(whole.get()?)?);
        let Some((mut mipmaps, data)) = mipmaps.filter(|(it, _)| level < it.levels()) else {
            return Err(Status::INVALID_ARGUMENT
                .because(format_args!("the image has no mipmap level {level}")));
        };
        if !wanted.is_null() {
            mipmaps = mipmaps
                .reinterpreted(&ImageRequest::new(hsa, agent, &wanted, READ_WRITE)?.description)?;
        }
        let image = Image::of_level(hsa.session.transfers(), &mipmaps, level, data, first.gpu)?;
        let descriptor = mipmaps.descriptor(data, level..=level);
        view.set(hsa.images.add(&hsa.session, ImageOrSampler::Image(image), &descriptor)?)
    }

    #[also(hsa_ext_image_destroy_v2)]
    fn hsa_ext_image_destroy(hsa: &Library, agent: Handle, image: Handle) -> Outcome {
        hsa.agents.get(agent)?;
        hsa.images.remove(image, |it| !matches!(it, ImageOrSampler::Sampler))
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
);
