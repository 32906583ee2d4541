// Global constructors and destructors. Each step appends its digit to `steps`.

#define EXPORT __attribute__((visibility("protected")))
#define GLOBAL __attribute__((address_space(1)))

// Volatile, or the compiler would run the constructors itself.
EXPORT volatile unsigned steps;
// Where the last destructor leaves `steps`.
EXPORT GLOBAL unsigned *volatile report;

static void append(unsigned digit) { steps = steps * 10 + digit; }

__attribute__((constructor(300))) static void third(void) { append(3); }

__attribute__((constructor(101))) static void first(void) { append(1); }

__attribute__((destructor(101))) static void last(void) {
    append(9);
    if (report)
        *report = steps;
}

EXPORT __attribute__((amdgpu_kernel)) void step(unsigned digit) { append(digit); }
