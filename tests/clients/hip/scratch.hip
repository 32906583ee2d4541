// Kernels that need ever more private memory on one queue, then less again, then a call stack.
#include "common.h"

template <int words> __host__ __device__ unsigned walk(unsigned seed) {
  volatile unsigned cells[words];
  for (int i = 0; i < words; i++) cells[i] = seed * 31 + i * i;
  unsigned sum = 0;
  for (int i = 0; i < 20; i++) sum = sum * 7 + cells[(seed + sum + i) % words];
  return sum + cells[words - 1];
}

template <int words> __global__ void walker(unsigned *out) { out[thread_index()] = walk<words>(thread_index()); }

template <int words> void check_walk(int blocks) {
  Device<unsigned> out(blocks * 96);
  walker<words><<<blocks, 96>>>(out.data);
  auto sums = out.read();
  CHECK_EACH(sums.size(), sums[i], walk<words>(i));
}

__host__ __device__ __attribute__((noinline)) int ackermann(int m, int n) {
  volatile int kept = m;
  if (m == 0) return n + 1;
  return ackermann(m - 1, n == 0 ? 1 : ackermann(m, n - 1)) + kept - m;
}

__global__ void recurse(int *out) { out[thread_index()] = ackermann(2, thread_index() % 12); }

int main() {
  check_walk<16>(50);
  check_walk<300>(10);
  check_walk<4000>(3);
  check_walk<40>(50);

  HIP(hipDeviceSetLimit(hipLimitStackSize, 8192));
  Device<int> out(128);
  recurse<<<2, 64>>>(out.data);
  auto values = out.read();
  CHECK_EACH(128, values[i], ackermann(2, i % 12));
  return passed();
}
