//! Replaces the file that `dlmopen` is given, if that is a runtime.
//!
//! The loader takes the search path and `$ORIGIN` from the library that its return address lies in.
//! So the wrapper jumps to it, and does not call it.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_int, c_void};

use crate::runtime;

/// It is returned in two registers.
#[repr(C)]
struct Call {
    file: *const c_char,
    function: *const c_void,
}

/// # Safety
///
/// `file` is null or a C string.
unsafe extern "C" fn prepare(file: *const c_char) -> Call {
    // SAFETY: the caller passes a C string where it passes one at all.
    let is_runtime = !file.is_null() && runtime::is_meant_by(unsafe { CStr::from_ptr(file) });
    Call {
        file: runtime::chosen().filter(|_| is_runtime).map_or(file, CStr::as_ptr),
        // SAFETY: the name is a C string.
        function: unsafe { libc::dlsym(libc::RTLD_NEXT, c"dlmopen".as_ptr()) },
    }
}

#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlmopen(_: libc::Lmid_t, _file: *const c_char, _flags: c_int) -> *mut c_void {
    naked_asm!(
        "push rdi",
        "push rdx",
        "push rdx", // Aligns the stack.
        "mov rdi, rsi",
        "call {prepare}",
        "mov rsi, rax",
        "mov rax, rdx",
        "pop rdx",
        "pop rdx",
        "pop rdi",
        "jmp rax",
        prepare = sym prepare,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlmopen(_: libc::Lmid_t, _file: *const c_char, _flags: c_int) -> *mut c_void {
    naked_asm!(
        "stp x0, x2, [sp, #-32]!",
        "str x30, [sp, #16]",
        "mov x0, x1",
        "bl {prepare}",
        "mov x16, x1",
        "mov x1, x0",
        "ldr x30, [sp, #16]",
        "ldp x0, x2, [sp], #32",
        "br x16",
        prepare = sym prepare,
    )
}
