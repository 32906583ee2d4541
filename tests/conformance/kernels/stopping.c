#include "kernel.h"

// Each stops with registers that a debugger would show, and that the trap handler must keep.
#define STOP(instruction) __asm__ volatile("s_mov_b32 m0, 0x1234\n s_mov_b32 exec_lo, 0x55\n" instruction)

KERNEL(breakpoint) { STOP("s_trap 1"); }
KERNEL(assertion) { STOP("s_trap 2"); }
KERNEL(debug_trap) { STOP("s_trap 3"); }
KERNEL(illegal) { STOP(".long 0xffffffff, 0xffffffff"); }
