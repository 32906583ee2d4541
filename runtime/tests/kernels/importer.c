// Uses a variable that globals.c defines.

extern __attribute__((visibility("default"))) volatile unsigned steps;

#define KERNEL __attribute__((amdgpu_kernel, visibility("protected")))

KERNEL void set(unsigned value) { steps = value; }

__attribute__((destructor)) static void leave(void) { steps = steps * 10 + 5; }
