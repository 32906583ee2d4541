//! Linker options of the shared library.

fn main() {
    // glibc takes the loader's lock to register a thread-local destructor. A library that uses the
    // GPU in its constructor, as OpenMP's do, holds that lock under `dlopen` while it waits for our
    // threads. Renamed, the weak import stays null and `std` keeps its own list of destructors,
    // which is sound as long as the library is never unloaded.
    println!("cargo::rustc-link-arg-cdylib=-Wl,--wrap=__cxa_thread_atexit_impl,-z,nodelete");
}
