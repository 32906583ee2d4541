//! What the examples share.

use hsa::{Device, Runtime};
use hsa_vgpu::SoftwareGpu;

/// The first GPU, or a software GPU in a test or if the program was given `--emulate`.
pub fn device() -> hsa::Result<Device> {
    let runtime = match cfg!(test) || std::env::args().any(|argument| argument == "--emulate") {
        true => Runtime::with_driver(SoftwareGpu::default())?,
        false => Runtime::new()?,
    };
    runtime.device(0)
}
