// The functions of the C library that may act on `pthread_cancel`, of those that this library or
// `std` has a use for. `build.rs` includes this file too, and a test holds the imports to it.
cancellation_points! {
    accept4 clock_nanosleep close connect dlopen fcntl fsync getrandom ioctl msync nanosleep open
    open64 openat openat64 pause poll ppoll pread pread64 pthread_join pwrite pwrite64 read readv
    recv recvfrom recvmsg send sendmsg sendto write writev
}
