//! An agent's limits on images. They are all 0 if it has none.

use std::ops::RangeInclusive;

use hsa_core::Session;
use hsa_core::image::{ALIGNMENT, Geometry};

use crate::agent::Agent;
use crate::ffi::{Answer, answer};
use crate::status::Outcome;

pub const ATTRIBUTES: RangeInclusive<u32> = 0x3000..=0x300D;
/// Those that `hsa_amd_image_get_info_max_dim` answers too.
pub const DIMENSIONS: RangeInclusive<u32> = 0x3000..=0x3008;

/// The header declares them `size_t`, but ROCr and its clients use `uint32_t`.
pub fn get(session: &Session, agent: &Agent, attribute: u32, value: &Answer) -> Outcome {
    let has_images = u32::from(agent.texture_unit(session).is_some());
    let limits = |geometry: Geometry| geometry.limits().map(|most| most * has_images);
    answer!(attribute, value, {
        0x3000 IMAGE_1D_MAX_ELEMENTS => limits(Geometry::Line)[0],
        0x3001 IMAGE_1DA_MAX_ELEMENTS => limits(Geometry::LineArray)[0],
        0x3002 IMAGE_1DB_MAX_ELEMENTS => limits(Geometry::Buffer)[0],
        0x3003 IMAGE_2D_MAX_ELEMENTS => limits(Geometry::Plane)[..2],
        0x3004 IMAGE_2DA_MAX_ELEMENTS => limits(Geometry::PlaneArray)[..2],
        0x3005 IMAGE_2DDEPTH_MAX_ELEMENTS => limits(Geometry::Depth)[..2],
        0x3006 IMAGE_2DADEPTH_MAX_ELEMENTS => limits(Geometry::DepthArray)[..2],
        0x3007 IMAGE_3D_MAX_ELEMENTS => limits(Geometry::Volume)[..3],
        0x3008 IMAGE_ARRAY_MAX_LAYERS => limits(Geometry::PlaneArray)[3],
        // Nothing limits these. They are the least that OpenCL allows.
        0x3009 MAX_IMAGE_RD_HANDLES => 128 * has_images,
        0x300A MAX_IMAGE_RORW_HANDLES => 64 * has_images,
        0x300B MAX_SAMPLER_HANDLERS => 16 * has_images,
        0x300C IMAGE_LINEAR_ROW_PITCH_ALIGNMENT => ALIGNMENT as u32 * has_images,
        0x300D IMAGE_SUPPORT => has_images != 0,
    })
}
