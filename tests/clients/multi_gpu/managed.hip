// Managed memory follows the work from one GPU to the next and to the host. With XNACK, so does malloc's.
#include "common.h"

const int threads = 64, n = 48 * threads, bytes = n * sizeof(int);

__managed__ int launches = 10;

__global__ void triple(int *values) {
  values[thread_index()] *= 3;
  if (thread_index() == 0) launches++;
}

int attribute(int *values, hipMemRangeAttribute which) {
  int answer = 99;
  HIP(hipMemRangeGetAttribute(&answer, sizeof answer, which, values, bytes));
  return answer;
}

void pass_around(int *values) {
  for (int i = 0; i < n; i++) values[i] = i;
  for (int gpu = 0; gpu < 2; gpu++) {
    HIP(hipSetDevice(gpu));
    HIP(hipMemPrefetchAsync(values, bytes, gpu));
    triple<<<n / threads, threads>>>(values);
    HIP(hipDeviceSynchronize());
    CHECK(attribute(values, hipMemRangeAttributeLastPrefetchLocation) == gpu);
  }
  Device<int> copy(n);
  HIP(hipMemcpy(copy.data, values, bytes, hipMemcpyDefault));
  auto copied = copy.read();
  CHECK_EACH(n, copied[i], 9 * i);
  HIP(hipMemPrefetchAsync(values, bytes, hipCpuDeviceId));
  HIP(hipDeviceSynchronize());
  CHECK(attribute(values, hipMemRangeAttributeLastPrefetchLocation) == hipCpuDeviceId);
  CHECK_EACH(n, values[i], 9 * i);
}

int main(int, char **arguments) {
  hipDeviceProp_t properties;
  HIP(hipGetDeviceProperties(&properties, 0));
  CHECK(properties.managedMemory && properties.pageableMemoryAccess == atoi(arguments[1]));

  int *values;
  HIP(hipMallocManaged(&values, bytes));
  CHECK(attribute(values, hipMemRangeAttributeLastPrefetchLocation) == hipInvalidDeviceId);
  pass_around(values);
  CHECK(launches == 12);
  HIP(hipMemAdvise(values, bytes, hipMemAdviseSetReadMostly, 0));
  HIP(hipMemAdvise(values, bytes, hipMemAdviseSetPreferredLocation, 1));
  CHECK(attribute(values, hipMemRangeAttributeReadMostly) == 1);
  CHECK(attribute(values, hipMemRangeAttributePreferredLocation) == 1);
  HIP(hipFree(values));

  if (properties.pageableMemoryAccess) pass_around(static_cast<int *>(aligned_alloc(4096, bytes)));
  return passed();
}
