#include <hip/hip_runtime.h>

#include <cassert>

__device__ unsigned counts[8];

extern "C" __global__ void count(const unsigned *values) {
  unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  assert(values[i] < 8);
  atomicAdd(&counts[values[i]], 1);
  if (i == 0) printf("the GPU counts in %u blocks\n", (unsigned)gridDim.x);
}
