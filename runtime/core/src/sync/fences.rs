//! Orders the CPU's accesses as a device sees them.

/// Orders earlier stores before later ones as a device sees them. A release fence does not: it
/// emits nothing on x86-64, where stores to a doorbell or to VRAM are write-combined (D4).
#[inline]
pub fn device_store_fence() {
    cfg_select! {
        // SAFETY: SSE is part of x86-64.
        target_arch = "x86_64" => unsafe { std::arch::x86_64::_mm_sfence() },
        // SAFETY: a barrier touches neither memory nor registers.
        target_arch = "aarch64" => unsafe {
            std::arch::asm!("dmb oshst", options(nostack, preserves_flags))
        },
        _ => std::sync::atomic::fence(Ordering::SeqCst),
    }
}

/// Sends earlier stores to a device before a later load from it (D7). A sequentially consistent
/// fence binds only the other processors: on arm64 the load could be served from the store buffer.
fn device_fence() {
    cfg_select! {
        // SAFETY: SSE2 is part of x86-64.
        target_arch = "x86_64" => unsafe { std::arch::x86_64::_mm_mfence() },
        // SAFETY: a barrier touches neither memory nor registers.
        target_arch = "aarch64" => unsafe {
            std::arch::asm!("dsb sy", options(nostack, preserves_flags))
        },
        _ => std::sync::atomic::fence(Ordering::SeqCst),
    }
}

/// Has the CPU's earlier stores to a GPU's VRAM arrive there: a read cannot pass them (D7).
///
/// # Safety
///
/// `address` is that of an aligned word in that VRAM, which is mapped for the CPU.
#[cold]
pub unsafe fn flush_device_writes(address: u64) {
    device_fence();
    // SAFETY: the caller says that the word is mapped and aligned.
    unsafe { (address as *const u32).read_volatile() };
    // Later stores wait for the answer.
    device_fence();
}

/// Starts to fetch the cache line of `address`, for a store that comes soon. A ring's lines are
/// cold by the time it wraps, and the next fence or atomic operation would wait for them.
#[inline(always)]
pub fn prepare_to_store(address: u64) {
    cfg_select! {
        // SAFETY: a prefetch changes nothing, and never faults.
        target_arch = "x86_64" => unsafe {
            std::arch::asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
        },
        // SAFETY: a prefetch changes nothing, and never faults.
        target_arch = "aarch64" => unsafe {
            std::arch::asm!("prfm pstl1keep, [{}]", in(reg) address, options(nomem, nostack, preserves_flags))
        },
        _ => _ = address,
    }
}

/// Waits until the CPU's writes have reached VRAM. A read cannot pass them on the bus (D7).
pub(crate) fn flush_vram_writes(written: &mut [u8]) {
    let Some(last) = written.last_mut().map(std::ptr::from_mut) else { return };
    device_store_fence();
    // SAFETY: it points into the slice. Volatile, since only the bus traffic matters.
    unsafe {
        last.write_volatile(last.read_volatile());
        device_fence();
        last.read_volatile();
    }
}
