// What the kernel and the GPU count for this process.
#pragma once

enum { IOCTLS, SLEEPS, PAGE_FAULTS, INTERRUPTS, DISPATCHES, COUNTS };

// Fills in all but IOCTLS. Only the software GPU counts dispatches.
__attribute__((visibility("hidden"))) void read_counts(long counts[COUNTS]);
