//! The system's attributes and extensions.

use hsa_core::machine::{AMD_EXTENSION_VERSION, HSA_VERSION};
use hsa_core::{Session, time};

use super::MACHINE_MODEL_LARGE;
use crate::ffi::{Answer, answer};
use crate::status::Outcome;

pub const IMAGES_EXTENSION: u16 = 1;
const PROFILER_EXTENSION: u16 = 0x200;
pub const LOADER_EXTENSION: u16 = 0x201;

/// The extensions that this runtime has, each at version 1.
pub const EXTENSIONS: [u16; 3] = [IMAGES_EXTENSION, PROFILER_EXTENSION, LOADER_EXTENSION];

const BUILD_VERSION: &str = concat!("hsa-runtime ", env!("CARGO_PKG_VERSION"), "\0");

pub fn mask(extensions: &[u16]) -> [u8; 128] {
    let mut mask = [0; 128];
    for extension in extensions {
        mask[usize::from(extension / 8)] |= 1 << (extension % 8);
    }
    mask
}

pub fn get(session: &Session, attribute: u32, value: &Answer) -> Outcome {
    answer!(attribute, value, {
        0 VERSION_MAJOR => HSA_VERSION[0],
        1 VERSION_MINOR => HSA_VERSION[1],
        2 TIMESTAMP => time::now(),
        3 TIMESTAMP_FREQUENCY => time::FREQUENCY,
        4 SIGNAL_MAX_WAIT => u64::MAX,
        5 ENDIANNESS => u32::from(cfg!(target_endian = "big")),
        6 MACHINE_MODEL => MACHINE_MODEL_LARGE,
        7 EXTENSIONS => mask(&EXTENSIONS),
        0x200 BUILD_VERSION => BUILD_VERSION.as_ptr() as u64,
        0x201 SVM_SUPPORTED => session.locks().svm.is_available(),
        0x202 SVM_ACCESSIBLE_BY_DEFAULT => session.xnack()
            && session.gpus().iter().all(|gpu| gpu.target.processor().supports_xnack()),
        0x203 MWAITX_ENABLED => false,
        0x204 DMABUF_SUPPORTED => session.connection().interface().exports_dmabufs(),
        0x205 VIRTUAL_MEM_API_SUPPORTED | 0x20A HOST_ALLOC_DMA_BUF_SUPPORTED =>
            session.connection().interface().has_virtual_memory(),
        0x206 XNACK_ENABLED => session.xnack(),
        0x207 EXT_VERSION_MAJOR => AMD_EXTENSION_VERSION[0],
        0x208 EXT_VERSION_MINOR => AMD_EXTENSION_VERSION[1],
        0x209 FABRIC_HANDLES_SUPPORTED => false,
    })
}
