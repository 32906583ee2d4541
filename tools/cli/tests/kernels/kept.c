// A constructor, a kernel and a destructor, which each append a digit to the same number.

#define GLOBAL __attribute__((address_space(1)))

// Volatile, or the compiler would run the constructor itself.
static volatile unsigned steps;
static volatile unsigned should_trap;
static GLOBAL unsigned *volatile kept;

__attribute__((constructor)) static void first(void) { steps = 1; }

__attribute__((amdgpu_kernel, visibility("protected"))) void keep(GLOBAL unsigned *result, unsigned trap) {
    steps = steps * 10 + 2;
    kept = result;
    should_trap = trap;
}

__attribute__((destructor)) static void last(void) {
    if (should_trap)
        __builtin_trap();
    if (kept)
        *kept = steps * 10 + 3;
}
