//! The libc functions that this library replaces.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{io, ptr};

use crate::instance::{EXIT_BROKEN, end_process};

/// Exports each function under its libc names.
///
/// The expression gives the emulated outcome, or `None` to have the next library answer. It may
/// rely on whatever the C function requires of its arguments. An optional last argument is
/// declared as a fixed one, which Linux passes alike.
macro_rules! hooks {
    ($(
        fn [$($name:ident),+] $arguments:tt -> $result:ty = $emulated:expr;
    )*) => { $($(hooks!(@one $name $arguments -> $result = $emulated);)+)* };

    (@one $name:ident ($($argument:ident: $type:ty),*) -> $result:ty = $emulated:expr) => {
        const _: () = {
            use $crate::hooks::{Next, answer};

            static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));

            // `dlsym` takes the loader's lock, which a thread that waits for this one may hold
            // later on. Only calls from earlier constructors are left to look for themselves.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_LOAD: extern "C" fn() = {
                extern "C" fn resolve() {
                    NEXT.resolve();
                }
                resolve
            };

            // Cancelling a thread unwinds through these, from the next library. Panics stop in `answer`.
            #[unsafe(no_mangle)]
            unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the caller keeps the C function's contract, whose signature this is.
                unsafe {
                    answer(|| $emulated).unwrap_or_else(|| {
                        type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
                        let next: Function = std::mem::transmute_copy(&NEXT.address());
                        next($($argument),*)
                    })
                }
            }
        };
    };
}

mod descriptors;
mod folders;
mod open;
mod relative;
mod status;
mod threads;

/// The definition of a function that this library hides.
struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("no final NUL") };
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    fn resolve(&self) -> *mut c_void {
        // Relaxed: every thread finds the same address, of code that is mapped already.
        let mut address = self.address.load(Ordering::Relaxed);
        if address.is_null() {
            // SAFETY: the name is a C string.
            address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) };
            self.address.store(address, Ordering::Relaxed);
        }
        address
    }

    fn address(&self) -> *mut c_void {
        let address = self.resolve();
        if address.is_null() {
            end_process(EXIT_BROKEN, format_args!("the C library has no {:?}", self.name));
        }
        address
    }
}

/// The type of a C function's result.
trait Outcome {
    /// The value that tells the caller to read `errno`.
    const FAILED: Self;
}

macro_rules! outcomes {
    ($($type:ty = $failed:expr),* $(,)?) => {
        $(impl Outcome for $type { const FAILED: Self = $failed; })*
    };
}

outcomes! {
    () = (),
    c_int = -1,
    libc::c_long = -1,
    libc::ssize_t = -1,
    *mut c_void = libc::MAP_FAILED,
    *mut c_char = ptr::null_mut(),
    *mut libc::FILE = ptr::null_mut(),
    *mut libc::DIR = ptr::null_mut(),
    *mut libc::dirent64 = ptr::null_mut(),
}

unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// `PTHREAD_CANCEL_DISABLE`.
const NOT_CANCELLABLE: c_int = 1;

/// Turns an emulated outcome into C's terms. `errno` changes only with a failure.
///
/// The emulation calls functions at which a thread can be cancelled, with locks held and the hooks
/// switched off. So a cancellation waits until it is over, as it would for a system call.
fn answer<T: Outcome>(emulate: impl FnOnce() -> Option<io::Result<T>>) -> Option<T> {
    let mut cancel_state = 0;
    // SAFETY: the pointer is valid for a write.
    unsafe { pthread_setcancelstate(NOT_CANCELLABLE, &mut cancel_state) };
    // SAFETY: libc gives the address of this thread's `errno`.
    let errno = unsafe { libc::__errno_location() };
    // SAFETY: this thread's `errno` can be read for as long as the thread lives.
    let mut code = unsafe { *errno };
    let outcome = panic::catch_unwind(AssertUnwindSafe(emulate))
        .unwrap_or_else(|_| end_process(EXIT_BROKEN, "the software GPU failed"));
    let value = outcome.map(|result| {
        result.unwrap_or_else(|error| {
            code = error.raw_os_error().unwrap_or(libc::EIO);
            T::FAILED
        })
    });
    // SAFETY: this thread's `errno` can be written for as long as the thread lives.
    unsafe { *errno = code };
    // SAFETY: the pointer is valid for a write. If this unwinds, nothing here is left to drop.
    unsafe { pthread_setcancelstate(cancel_state, &mut cancel_state) };
    value
}
