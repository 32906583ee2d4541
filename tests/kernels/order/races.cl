// Kernels that lack one barrier or atomic, and must give a wrong result without the checker. -DMENDED gives their
// right twins. Groups have 256 work-items. `out` starts as zeros, and it and `in` have an element for each work-item.

#include "../bugs/opencl.h"

#ifdef MENDED
#define MISSING_BARRIER SYNC
#define ADD(place, value) atomic_add(&place, value)
#define RAISE(place, value) atomic_max(&place, value)
#else
#define MISSING_BARRIER __asm__ volatile("" ::: "memory")
#define ADD(place, value) place += value
#define RAISE(place, value) if (value > place) place = value
#endif

#define KERNEL(name) kernel void name(global unsigned *out, global const unsigned *in)
#define START \
    int t = get_local_id(0), g = get_group_id(0), i = 256 * g + t; \
    local unsigned s[256]
#define SYNC barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

#define EXCHANGE(name, from) KERNEL(name) { START; \
    s[t] = in[i]; \
    MISSING_BARRIER; \
    out[i] = s[from]; \
}
EXCHANGE(reverse, 255 - t)
EXCHANGE(shift_up, t > 0 ? t - 1 : 0)
EXCHANGE(shift_down, t < 255 ? t + 1 : 255)

#define BROADCAST(name, from) KERNEL(name) { START; \
    if (t == from) s[0] = in[i]; \
    MISSING_BARRIER; \
    out[i] = s[0]; \
}
BROADCAST(broadcast_first, 0)
BROADCAST(broadcast_last, 255)

// `u` counts from the end at which the sum arrives.
#define REDUCE(u, after_filling, after_step) \
    s[u] = in[i]; \
    after_filling; \
    for (int step = 128; step > 0; step /= 2) { \
        if (u < step) s[u] += s[u + step]; \
        after_step; \
    }
KERNEL(reduce_unfilled) { START;
    REDUCE(t, MISSING_BARRIER, SYNC)
    if (t == 0) out[i] = s[0];
}
KERNEL(reduce_to_first) { START;
    REDUCE(t, SYNC, MISSING_BARRIER)
    if (t == 0) out[i] = s[0];
}
KERNEL(reduce_to_last) { START;
    REDUCE((255 - t), SYNC, MISSING_BARRIER)
    if (t == 255) out[i - t] = s[0];
}
KERNEL(reuse_after_reducing) { START;
    REDUCE(t, SYNC, SYNC)
    unsigned sum = s[0];
    MISSING_BARRIER;
    s[t] = in[i];
    SYNC;
    out[i] = sum + s[255 - t];
}
KERNEL(scan) { START;
    s[t] = in[i];
    for (int step = 1; step < 256; step *= 2) {
        SYNC;
        unsigned before = t >= step ? s[t - step] : 0;
        MISSING_BARRIER;
        s[t] += before;
    }
    out[i] = s[t];
}

// The sum of (A + k) times (A + 2 k), over four k, for the group's 16 by 16 matrix A.
#define PRODUCT(name, after_filling, after_using) KERNEL(name) { START; \
    local unsigned right[256]; \
    unsigned sum = 0; \
    for (int k = 0; k < 4; k++) { \
        s[t] = in[i] + k; \
        right[t] = in[i] + 2 * k; \
        after_filling; \
        for (int term = 0; term < 16; term++) sum += s[t / 16 * 16 + term] * right[16 * term + t % 16]; \
        after_using; \
    } \
    out[i] = sum; \
}
PRODUCT(product_unfilled, MISSING_BARRIER, SYNC)
PRODUCT(product_overwritten, SYNC, MISSING_BARRIER)

KERNEL(count_in_lds) { START;
    s[t] = 0;
    SYNC;
    if (t % 64 == 0) ADD(s[0], in[i]);
    SYNC;
    out[i] = s[t];
}
KERNEL(histogram_in_lds) { START;
    s[t] = 0;
    SYNC;
    ADD(s[t % 64], in[i]);
    SYNC;
    out[i] = s[t];
}
// No two lanes of a wave share a word in these, since that loses an update in any order.
KERNEL(count_of_waves) { START;
    if (t % 64 == 0) ADD(out[256 * g], in[i]);
    (void)s;
}
KERNEL(histogram_of_waves) { START;
    ADD(out[256 * g + t % 64], in[i]);
    (void)s;
}
KERNEL(count_of_groups) { START;
    REDUCE(t, SYNC, SYNC)
    if (t == 0) ADD(out[0], s[0]);
}
KERNEL(histogram_of_groups) { START;
    ADD(out[t], in[i]);
    (void)s;
}
KERNEL(maximum_of_groups) { START;
    RAISE(out[t], in[i]);
    (void)s;
}
