#include "kernel.h"

// Its stack cannot be sized at compile time (S10).
static unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }

KERNEL(recurse) { out[work_item()] = fibonacci(value); }
