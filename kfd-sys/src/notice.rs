//! What a runtime can tell a checker of kernels, which the system calls do not show.

use std::ffi::{CStr, c_void};

/// Something that a runtime has done. It gives notices only while it debugs its allocations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice<'a> {
    /// It has made a new allocation, and not yet used it. At least a page on each side is not mapped.
    Allocated {
        /// Where it starts.
        address: u64,
        /// The size that was asked for.
        bytes: u64,
    },
    /// It has freed an allocation, whose addresses it will not use again.
    Freed {
        /// Where it started.
        address: u64,
    },
    /// It has put a code object's image in an allocation.
    Loaded {
        /// Where the allocation starts.
        address: u64,
        /// The code object.
        file: &'a [u8],
    },
    /// The program has opened pages of its own to the GPUs as managed memory. That lasts until it unmaps them.
    Managed {
        /// The start of a page.
        address: u64,
        /// The size that was asked for.
        bytes: u64,
    },
}

impl Notice<'_> {
    /// The function that [`Linux`](crate::Linux) passes notices to, if the process has one:
    /// `void f(uint32_t kind, uint64_t address, uint64_t bytes, const void *file)`. The kinds are
    /// numbered from 0, in the order above.
    pub const FUNCTION: &'static CStr = c"hsa_debug_notice";

    pub(crate) fn pass_to_process(self) {
        let (kind, address, bytes, file) = match self {
            Self::Allocated { address, bytes } => (0, address, bytes, std::ptr::null()),
            Self::Freed { address } => (1, address, 0, std::ptr::null()),
            Self::Loaded { address, file } => (2, address, file.len() as u64, file.as_ptr()),
            Self::Managed { address, bytes } => (3, address, bytes, std::ptr::null()),
        };
        type Function = unsafe extern "C" fn(u32, u64, u64, *const u8);
        // SAFETY: the name is a C string, and whoever defines it gives it this signature.
        unsafe {
            let found = libc::dlsym(libc::RTLD_DEFAULT, Self::FUNCTION.as_ptr());
            if let Some(function) = std::mem::transmute::<*mut c_void, Option<Function>>(found) {
                function(kind, address, bytes, file);
            }
        }
    }
}
