// A plain matrix product: a kernel for the GPU, and a timed program for the host.

static inline float cell(const float *a, const float *b, unsigned n, unsigned row, unsigned column) {
    float sum = 0;
    for (unsigned k = 0; k < n; k++)
        sum += a[row * n + k] * b[k * n + column];
    return sum;
}

#ifdef __AMDGCN__

#include "../suite/device.h"

KERNEL product(const float *a, const float *b, float *c, unsigned n) {
    unsigned row = global_id(y), column = global_id(x);
    c[row * n + column] = cell(a, b, n, row, column);
}

#else

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

// Takes n and reads a and b from a file. Prints the wall and CPU seconds and c, in binary.
int main(int argc, char **argv) {
    unsigned n = atoi(argv[1]);
    size_t cells = (size_t)n * n;
    float *a = malloc(3 * cells * sizeof(float));
    FILE *file = fopen("inputs.bin", "rb");
    if (!a || !file || fread(a, sizeof(float), 2 * cells, file) != 2 * cells)
        abort();
    float *b = a + cells, *c = b + cells;

    double wall = seconds(CLOCK_MONOTONIC), cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
    for (unsigned row = 0; row < n; row++)
        for (unsigned column = 0; column < n; column++)
            c[row * n + column] = cell(a, b, n, row, column);
    double times[] = {seconds(CLOCK_MONOTONIC) - wall, seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu};

    fwrite(times, sizeof times, 1, stdout);
    fwrite(c, sizeof(float), cells, stdout);
}

#endif
