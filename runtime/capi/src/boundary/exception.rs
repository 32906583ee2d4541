//! Catches what unwinds out of a client's code, and throws it again later.
//!
//! `catch_unwind` aborts on an exception that is not Rust's. So the client is called from a frame of
//! a few instructions whose personality routine takes any exception, as `catch (...)` does in C++.
//! That includes the unwinding of `pthread_exit`.

use std::ffi::{CStr, c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::NonNull;

use hsa_core::report::say;

/// An `_Unwind_Exception` that has been caught. Dropping it destroys the thrown object.
#[repr(transparent)]
pub struct Exception(NonNull<c_void>);

unsafe extern "C-unwind" {
    fn _Unwind_Resume_or_Rethrow(exception: *mut c_void) -> c_int;
}

unsafe extern "C" {
    fn _Unwind_DeleteException(exception: *mut c_void);
    fn _Unwind_SetGR(context: *mut c_void, register: c_int, value: usize);
}

type Action = extern "C-unwind" fn(&mut &mut dyn FnMut()) -> Option<Exception>;

pub fn catch<T>(action: impl FnOnce() -> T) -> Result<T, Exception> {
    extern "C-unwind" fn run(action: &mut &mut dyn FnMut()) -> Option<Exception> {
        action();
        None
    }
    let (mut action, mut result) = (Some(action), None);
    let mut once: &mut dyn FnMut() = &mut || result = action.take().map(|it| it());
    match call_and_catch(&mut once, run) {
        Some(exception) => Err(exception),
        None => Ok(result.expect("the action has returned")),
    }
}

#[inline(always)]
pub fn survive_panic<T>(body: impl FnOnce() -> T, instead: impl FnOnce() -> T) -> T {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|_| instead())
}

/// Returns what `action` returns or throws.
#[unsafe(naked)]
extern "C" fn call_and_catch(data: &mut &mut dyn FnMut(), action: Action) -> Option<Exception> {
    // 0x1b says that the routine's address is stored in four bytes, relative to their own.
    cfg_select! {
        target_arch = "x86_64" => std::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_personality 0x1b, {}",
            "push rax",
            ".cfi_def_cfa_offset 16",
            "call rsi",
            "pop rcx",
            ".cfi_def_cfa_offset 8",
            "ret",
            ".cfi_endproc",
            sym personality,
        ),
        target_arch = "aarch64" => std::arch::naked_asm!(
            ".cfi_startproc",
            ".cfi_personality 0x1b, {}",
            "stp x29, x30, [sp, #-16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov x29, sp",
            "blr x1",
            "ldp x29, x30, [sp], #16",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
            sym personality,
        ),
    }
}

/// Resumes the frame after its call, as if that had returned the exception.
unsafe extern "C" fn personality(
    _version: c_int,
    actions: c_int,
    _class: u64,
    exception: usize,
    context: *mut c_void,
) -> c_int {
    const SEARCH_PHASE: c_int = 1;
    const HANDLER_FOUND: c_int = 6;
    const INSTALL_CONTEXT: c_int = 7;
    const RESULT_REGISTER: c_int = 0;
    if actions & SEARCH_PHASE != 0 {
        return HANDLER_FOUND;
    }
    // SAFETY: the context is the unwinder's, which lets a personality routine set this register.
    unsafe { _Unwind_SetGR(context, RESULT_REGISTER, exception) };
    INSTALL_CONTEXT
}

impl Exception {
    /// No `catch_unwind` and no `extern "C"` function of ours may lie between this and the client.
    pub fn throw(self) -> ! {
        let exception = std::mem::ManuallyDrop::new(self).0;
        // SAFETY: it was caught on this thread, and nobody else owns it.
        unsafe { _Unwind_Resume_or_Rethrow(exception.as_ptr()) };
        Self(exception).terminate()
    }

    /// Ends the process as C++ does when nobody catches an exception, which shows what it said.
    pub fn terminate(self) -> ! {
        say("a callback has thrown an exception that nobody catches");
        // SAFETY: the names are C strings.
        let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
        type Step = Option<extern "C" fn(NonNull<c_void>)>;
        for step in [c"__cxa_begin_catch", c"_ZSt9terminatev"].map(find) {
            // SAFETY: the first takes the exception, and the second nothing.
            unsafe { std::mem::transmute::<*mut c_void, Step>(step) }.inspect(|it| it(self.0));
        }
        std::process::abort()
    }
}

impl Drop for Exception {
    fn drop(&mut self) {
        // SAFETY: this owns it.
        unsafe { _Unwind_DeleteException(self.0.as_ptr()) };
    }
}
