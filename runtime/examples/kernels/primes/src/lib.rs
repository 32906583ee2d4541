//! A GPU kernel in Rust. `../../rust_kernel.rs` runs it, and says how to build it.

#![no_std]
#![feature(abi_gpu_kernel, core_intrinsics, stdarch_amdgpu)]
#![expect(internal_features)]

use core::arch::amdgpu::{workgroup_id_x, workitem_id_x};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // A trap, which the host gets as an error.
    core::intrinsics::abort()
}

/// Sets element `n` to the smallest factor of `n` above 1, or to `n` if it is a prime.
///
/// # Safety
///
/// Groups have 64 work-items, and `factors` has an element for each work-item of the grid.
#[unsafe(no_mangle)]
pub unsafe extern "gpu-kernel" fn smallest_factors(factors: *mut u32) {
    let n = workgroup_id_x() * 64 + workitem_id_x();
    let factor = (2..=n.isqrt()).find(|&factor| n.is_multiple_of(factor)).unwrap_or(n);
    // SAFETY: the caller promises an element for each work-item.
    unsafe { factors.add(n as usize).write(factor) }
}
