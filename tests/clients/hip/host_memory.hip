// Kernels and copies on pinned, registered and managed memory, and the stream-ordered allocator.
#include "common.h"

const int n = 3072;

__global__ void triple(int *values) { values[thread_index()] *= 3; }

// Has the GPU change the array in place, twice, and then copies it.
void exercise(int *host, int *device) {
  for (int round = 1; round <= 2; round++) {
    for (int i = 0; i < n; i++) host[i] = i + round;
    triple<<<n / 256, 256>>>(device);
    HIP(hipDeviceSynchronize());
    CHECK_EACH(n, host[i], 3 * (i + round));
  }
  int *pooled;
  HIP(hipMallocAsync(reinterpret_cast<void **>(&pooled), n * 4, nullptr));
  HIP(hipMemcpyAsync(pooled, host, n * 4, hipMemcpyDefault));
  triple<<<n / 256, 256>>>(pooled);
  HIP(hipMemcpyAsync(host, pooled, n * 4, hipMemcpyDefault));
  HIP(hipFreeAsync(pooled, nullptr));
  HIP(hipDeviceSynchronize());
  CHECK_EACH(n, host[i], 9 * (i + 2));
}

int *on_device(int *host) {
  void *device;
  HIP(hipHostGetDevicePointer(&device, host, 0));
  return static_cast<int *>(device);
}

int main() {
  int *memory;
  const unsigned kinds[] = {hipHostMallocDefault, hipHostMallocCoherent, hipHostMallocNonCoherent};
  for (unsigned flags : kinds) {
    HIP(hipHostMalloc(&memory, n * 4, flags));
    exercise(memory, on_device(memory));
    HIP(hipHostFree(memory));
  }

  std::vector<int> ordinary(n + 2, -1);
  HIP(hipHostRegister(&ordinary[1], n * 4, hipHostRegisterMapped));
  exercise(&ordinary[1], on_device(&ordinary[1]));
  HIP(hipHostUnregister(&ordinary[1]));
  CHECK(ordinary.front() == -1 && ordinary.back() == -1);

  HIP(hipMallocManaged(&memory, n * 4));
  exercise(memory, memory);
  HIP(hipFree(memory));

  size_t available, total;
  HIP(hipMemGetInfo(&available, &total));
  CHECK(available > 0 && available <= total);
  CHECK(hipMalloc(&memory, total * 4) == hipErrorOutOfMemory);
  return passed();
}
