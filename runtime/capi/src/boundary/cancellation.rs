//! Puts off `pthread_cancel` until our call has returned.
//!
//! The C library cancels a thread by unwinding its stack from inside a call such as `read`, which
//! Rust's frames do not allow. Turning that off in every export would slow the shortest ones. So the
//! linker sends each of our calls of such a function, and each of `std`'s, to a wrapper that does.

use std::ffi::c_int;

const PTHREAD_CANCEL_DISABLE: c_int = 1;

unsafe extern "C" {
    /// With deferred cancellation it never acts on a request, and it leaves `errno` alone.
    safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
}

#[inline]
pub fn put_off<T>(action: impl FnOnce() -> T) -> T {
    let mut state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut state);
    let result = action();
    pthread_setcancelstate(state, &mut 0);
    result
}

/// Each function takes at most six integers or pointers and returns one. Those travel in the same
/// registers whatever their types, so one signature passes on any of the calls.
#[cfg(not(test))]
macro_rules! cancellation_points {
    ($($name:ident)*) => {$(
        const _: () = {
            unsafe extern "C" {
                #[link_name = concat!("__real_", stringify!($name))]
                fn real(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize;
            }

            #[unsafe(export_name = concat!("__wrap_", stringify!($name)))]
            unsafe extern "C" fn wrapper(
                a: usize, b: usize, c: usize, d: usize, e: usize, f: usize,
            ) -> usize {
                // SAFETY: the caller meant these arguments for that function.
                put_off(|| unsafe { real(a, b, c, d, e, f) })
            }
        };
        std::arch::global_asm!(concat!(".hidden __wrap_", stringify!($name)));
    )*};
}

#[cfg(not(test))]
include!("cancellation_points.rs");
