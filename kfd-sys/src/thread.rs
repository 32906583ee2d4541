//! Threads that have as much stack as the program's own.
//!
//! Rust gives a thread 2 MiB, from which glibc takes the program's thread-local data. A client's
//! callback expects what `pthread_create` would have given it.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::Builder;

/// Rust's default, which our own code is tested with. musl's is far smaller.
const LEAST_STACK: usize = 2 << 20;

/// Describes a thread with the process's default stack, and room for thread-local data beside it.
pub fn named(name: &str) -> Builder {
    // What lies on the stack is fixed when the program starts. Measuring it takes a lock of the
    // loader's, which a fork can leave held, so that is done once. A race only repeats it.
    static THREAD_LOCAL: AtomicUsize = AtomicUsize::new(0);
    if THREAD_LOCAL.load(Relaxed) == 0 {
        THREAD_LOCAL.store(thread_local_bytes(), Relaxed);
    }
    let stack = default_stack().max(LEAST_STACK).saturating_add(THREAD_LOCAL.load(Relaxed));
    Builder::new().name(name.to_owned()).stack_size(stack)
}

/// It follows `ulimit -s` and `pthread_setattr_default_np`.
fn default_stack() -> usize {
    let (mut attributes, mut bytes) = (MaybeUninit::uninit(), 0);
    // SAFETY: the attributes are read and destroyed only once they are initialized.
    unsafe {
        if libc::pthread_attr_init(attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstacksize(attributes.as_ptr(), &mut bytes);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    bytes
}

/// The thread-local data of every loaded object, with the most that aligning it can add.
fn thread_local_bytes() -> usize {
    unsafe extern "C" fn add(object: *mut libc::dl_phdr_info, _: usize, sum: *mut c_void) -> c_int {
        // SAFETY: the loader passes a live object with that many headers, and the caller's sum.
        let (headers, sum) = unsafe {
            let libc::dl_phdr_info { dlpi_phdr, dlpi_phnum, .. } = *object;
            (std::slice::from_raw_parts(dlpi_phdr, dlpi_phnum.into()), &mut *sum.cast::<usize>())
        };
        let segments = headers.iter().filter(|header| header.p_type == libc::PT_TLS);
        *sum += segments.map(|it| (it.p_memsz + it.p_align) as usize).sum::<usize>();
        0
    }
    let mut sum = 0_usize;
    // SAFETY: `add` takes its last argument for a `usize`, and keeps nothing.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut sum).cast()) };
    sum
}
