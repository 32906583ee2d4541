// Device variables: initialised, zeroed, constant, and holding addresses that the loader fills in.
#include "common.h"

__device__ int primes[5] = {2, 3, 5, 7, 11};
__device__ int *fourth_prime = &primes[3];
__device__ int zeroed[3000];
__constant__ float weights[4];

__device__ int twice(int x) { return 2 * x; }
__device__ int negated(int x) { return -x; }
__device__ int (*operations[2])(int) = {twice, negated};

__global__ void use_globals() {
  int i = thread_index();
  zeroed[i] += operations[i % 2](primes[i % 5]) + *fourth_prime * weights[i % 4];
}

int main() {
  const float host_weights[4] = {0, 10, 100, 1000};
  const int host_primes[5] = {2, 3, 5, 7, 11};
  HIP(hipMemcpyToSymbol(weights, host_weights, sizeof host_weights));
  use_globals<<<30, 100>>>();
  use_globals<<<30, 100>>>();

  int sums[3000];
  HIP(hipMemcpyFromSymbol(sums, zeroed, sizeof sums));
  CHECK_EACH(3000, sums[i], 2 * ((i % 2 ? -1 : 2) * host_primes[i % 5] + 7 * host_weights[i % 4]));

  size_t size;
  int *address, *stored;
  HIP(hipGetSymbolSize(&size, primes));
  HIP(hipGetSymbolAddress(reinterpret_cast<void **>(&address), primes));
  HIP(hipMemcpyFromSymbol(&stored, fourth_prime, sizeof stored));
  CHECK(size == sizeof host_primes && stored == address + 3);
  return passed();
}
