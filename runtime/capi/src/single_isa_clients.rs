//! The clients that are older than generic targets, and find no GPU if an agent lists one (L2).

use hsa_core::libraries::{Loaded, any_loaded};

/// Whether the process has such a client. One may be loaded at any time, so nothing is remembered.
pub fn is_one_loaded() -> bool {
    any_loaded(|library| is_old_rocclr(library) || is_old_offload(library.file_name()))
}

/// HIP and OpenCL before ROCm 6.4 refuse a second ISA. Neither can be asked for its version while
/// it starts, and OpenCL's file has none, so they are known by the message with which they refuse.
fn is_old_rocclr(library: &Loaded) -> bool {
    (library.may_define(c"hipInit") || library.may_define(c"clIcdGetPlatformIDsKHR"))
        && library.has_constant(b"can only support a single ISA")
}

/// Before LLVM 20, OpenMP takes the last ISA for the GPU's, and then finds no code for it. Until
/// LLVM 19 that was the work of a plug-in.
fn is_old_offload(file_name: &[u8]) -> bool {
    file_name.starts_with(b"libomptarget.rtl.amdgpu")
        || file_name.starts_with(b"libomptarget.so.19")
}
