#include "kernel.h"

KERNEL(trap) { __builtin_trap(); }

KERNEL(debug_trap) {
    __builtin_debugtrap();
    *out = value;
}

KERNEL(illegal) { __asm__ volatile(".long 0xffffffff, 0xffffffff"); }
