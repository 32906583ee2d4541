//! Images are not implemented. These are the two places where HIP must be told otherwise, because
//! it ties `hipMallocPitch` and `hipMalloc3D`, which make no image, to image support.

use super::system::{EXTENSIONS, mask};
use crate::agent::Agent;

const IMAGES_EXTENSION: u16 = 1;
const MAX_IMAGE_RORW_HANDLES: u32 = 0x300A;

/// Without the images' bit HIP has no pitch alignment. ROCr sets it on chips without images too.
pub fn gpu_extension_mask() -> [u8; 128] {
    mask(&[EXTENSIONS.as_slice(), &[IMAGES_EXTENSION]].concat())
}

/// The header declares the limits `size_t`, but ROCr and its clients use `uint32_t`.
pub fn limit(agent: &Agent, attribute: u32) -> &'static [u32] {
    match attribute {
        0x3003..=0x3006 => &[0; 2],
        0x3007 => &[0; 3],
        // ROCclr takes any other count than 0 for image support, so OpenCL must not see this.
        MAX_IMAGE_RORW_HANDLES if !agent.is_cpu() && client_is_hip_5() => &[1],
        _ => &[0],
    }
}

fn client_is_hip_5() -> bool {
    // SAFETY: this loads nothing, and gives back the reference that it takes.
    unsafe {
        let hip = libc::dlopen(c"libamdhip64.so.5".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD);
        !hip.is_null() && libc::dlclose(hip) == 0
    }
}
