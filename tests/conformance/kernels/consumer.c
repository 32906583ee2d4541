#include "kernel.h"

// Another code object defines the first, and the host the others.
extern __attribute__((visibility("default"))) GLOBAL unsigned provided, from_host;
extern __attribute__((visibility("default"))) const GLOBAL unsigned read_only;

KERNEL(consume) {
    out[0] = provided;
    out[1] = from_host;
    out[2] = read_only;
}
