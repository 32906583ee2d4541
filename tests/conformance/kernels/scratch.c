#include "kernel.h"

KERNEL(spill) {
    volatile unsigned words[48];
    for (unsigned i = 0; i < 48; i++)
        words[i] = work_item() * 1000 + i;
    out[work_item()] = words[(work_item() + value) % 48];
}
