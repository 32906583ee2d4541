// Runs kernels on the host. Each work-item is a coroutine, and a barrier passes on to the next.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <ucontext.h>

#include "../suite/types.h"

#define KERNEL static void
#define SHARED static
#define local_id(axis) current.item
#define group_id(axis) current.group
#define global_id(axis) (current.group * current.group_size + current.item)

enum { MAX_GROUP_SIZE = 128, STACK_SIZE = 1 << 17 };

static struct {
    void (*kernel)(void);
    u32 item, group, group_size, finished;
} current;
static ucontext_t scheduler, items[MAX_GROUP_SIZE];

static void group_barrier(void) {
    swapcontext(&items[current.item], &scheduler);
}

static void run_item(void) {
    current.kernel();
    current.finished++;
}

static void run_grid(void (*kernel)(void), u32 groups, u32 group_size) {
    static char stacks[MAX_GROUP_SIZE][STACK_SIZE];
    current.kernel = kernel;
    current.group_size = group_size;
    for (current.group = 0; current.group < groups; current.group++) {
        for (u32 i = 0; i < group_size; i++) {
            getcontext(&items[i]);
            items[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK_SIZE};
            items[i].uc_link = &scheduler;
            makecontext(&items[i], run_item, 0);
        }
        // All work-items meet the same barriers, so they finish in the same round.
        for (current.finished = 0; current.finished == 0;)
            for (current.item = 0; current.item < group_size; current.item++)
                swapcontext(&scheduler, &items[current.item]);
        if (current.finished != group_size)
            abort();
    }
}
