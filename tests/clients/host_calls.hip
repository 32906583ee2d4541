// Kernels that call the host, for `hsa launch`.
#include <hip/hip_runtime.h>

#include <cassert>

#define FIVE "long long long long long "

extern "C" __global__ void report(int *lengths) {
  int lane = threadIdx.x;
  if (lane % 69 == 0)
    lengths[lane / 69] = printf("lane %d: %#x %6.2f %s%lld\n", lane, 255, lane + 0.5,
                                FIVE FIVE FIVE FIVE, (1ll << 40) + lane);
}

extern "C" __global__ void bounded(unsigned limit, int *out) {
  assert(threadIdx.x < limit);
  out[threadIdx.x] = 1;
}

// From one word, which comes from a slab, to 64 KiB, which comes straight from the host.
extern "C" __global__ void allocate(int *sums) {
  int count = 1 << 2 * threadIdx.x, sum = 0;
  volatile int *cells = static_cast<int *>(malloc(count * sizeof(int)));
  for (int i = 0; i < count; i++) cells[i] = i;
  for (int i = 0; i < count; i++) sum += cells[i];
  free(const_cast<int *>(cells));
  sums[threadIdx.x] = sum;
}
