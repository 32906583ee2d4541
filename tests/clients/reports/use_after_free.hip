// Frees a buffer of the given size, and then has a kernel write to its middle.
#include <hip/hip_runtime.h>

#include "../check.h"

#define HIP(call) CHECK((call) == hipSuccess)

__global__ void fill(char *byte) { *byte = 1; }
__global__ void stale_write(char *byte) { *byte = 2; }

int main(int count, char **arguments) {
  size_t bytes = strtoull(arguments[1], nullptr, 0);
  bool on_host = count > 2;
  char *buffer, *successor;
  HIP(on_host ? hipHostMalloc(&buffer, bytes) : hipMalloc(&buffer, bytes));
  printf("buffer %p\n", buffer);
  fflush(stdout);
  fill<<<1, 1>>>(buffer);
  HIP(hipDeviceSynchronize());
  HIP(on_host ? hipHostFree(buffer) : hipFree(buffer));
  // An allocator that reuses addresses would hide the mistake behind this one.
  if (getenv("HSA_DEBUG_ALLOCATIONS")) {
    HIP(hipMalloc(&successor, bytes));
  }
  stale_write<<<3, 64>>>(buffer + bytes / 2);
  HIP(hipDeviceSynchronize());
  return passed();
}
