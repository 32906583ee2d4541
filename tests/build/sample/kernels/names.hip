#include "shared.h"

extern "C" __device__ int triple(int);

__global__ void fill(int *x) { *x = triple(5); }
__global__ void fill(float *x) { *x = 0.5f; }
__global__ void same(long) {}
__global__ void same(long long) {}
static __global__ void match(int) {}
extern "C" __global__ void self() {}

struct u128 { unsigned long low, type; };
extern "C" __global__ void BUNDLE(u128) {}

template <typename... T> __global__ void many(T...) {}
template __global__ void many(int, float);

#define FIVE int, int, int, int, int
extern "C" __global__ void long_list(FIVE, FIVE, FIVE, FIVE, FIVE) {}

#ifdef __gfx906__
extern "C" __global__ void only_gfx906() {}
#endif

// Host code is left out, and its launch makes a kernel.
int main() { maths::add<int, 7><<<1, 1>>>(nullptr); }
