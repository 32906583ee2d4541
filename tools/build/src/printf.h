// Clang turns OpenCL's printf into calls of this only after it has taken what a file needs from the
// device libraries. So every file asks for it.
extern __global char *__printf_alloc(unsigned bytes);

__attribute__((weak)) __global char *__keep_printf_alloc(unsigned bytes) {
    return __printf_alloc(bytes);
}
