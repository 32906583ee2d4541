//! Compiles GPU kernels in a build script, and generates a typed binding for each.
//!
//! In `build.rs`:
//!
//! ```no_run
//! hsa_build::Build::new()
//!     .files(["kernels/saxpy.hip", "kernels/sum.cl"])
//!     .targets(["gfx1030", "gfx1100"])
//!     .compile("kernels");
//! ```
//!
//! In the crate, which depends on `hsa-runtime`:
//!
//! ```text
//! mod kernels {
//!     include!(concat!(env!("OUT_DIR"), "/kernels.rs"));
//! }
//!
//! let module = device.load(kernels::BUNDLE)?;
//! let saxpy = kernels::saxpy(&module)?; // Kernel<(u32, f32, In<f32>, Out<f32>)>
//! ```
//!
//! The module has `BUNDLE`, with the code for every target, a function and a type for each kernel,
//! and the structs and enums that the kernels take. `docs/guide/building-kernels.md` teaches the
//! whole job, and `docs/reference/hsa-build.md` has the rules for names and types.
//!
//! # Environment
//!
//! | Variable | Meaning |
//! | --- | --- |
//! | `HSA_BUILD_TARGETS` | Targets, separated by commas, in the place of the script's |
//! | `HSA_BUILD_CLANG` | The clang to use, in the place of a search |
//! | `ROCM_PATH` | A ROCm installation, whose clang is tried first |
//! | `HIP_DEVICE_LIB_PATH` | The folder with AMD's device libraries, such as `ockl.bc` |
//! | `HIP_PATH` | The folder with `include/hip/hip_runtime.h` |

#![warn(missing_debug_implementations)]

mod bindings;
mod builder;
mod bundle;
mod cargo;
mod clang;
mod compiler;
mod dependencies;
mod dwarf;
mod error;
mod jobs;
mod kernels;
mod names;
mod pipeline;
mod search;
mod settings;
mod types;

pub use builder::Build;
pub use error::Error;
pub use settings::Language;
