//! The answers of the `get_info` calls. Each is written at the size that ROCr writes, which is not
//! always the header's, or at the header's if ROCr 6.3.3 lacks the attribute.

pub mod agent;
pub mod code;
pub mod images;
pub mod isa;
pub mod pool;
pub mod queue;
pub mod system;

/// Values of the headers' enums.
const MACHINE_MODEL_LARGE: u32 = 1;
const ROUND_TO_NEAREST: u32 = 2;
const PROFILE_BASE: u32 = 0;
const PROFILE_FULL: u32 = 1;
