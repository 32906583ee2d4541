// An event holds one stream back until another's kernel ends, which the host decides.
#include <unistd.h>

#include "common.h"

__global__ void produce(int *gate, int *values) {
  while (__hip_atomic_load(gate, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) == 0) __builtin_amdgcn_s_sleep(8);
  values[thread_index()] = thread_index() + 1;
}

__global__ void square(int *values) { values[thread_index()] *= values[thread_index()]; }

int main() {
  int *gate;
  HIP(hipHostMalloc(&gate, sizeof *gate, hipHostMallocCoherent));
  *gate = 0;
  Device<int> values(128);
  hipStream_t first, second;
  HIP(hipStreamCreate(&first));
  HIP(hipStreamCreate(&second));
  hipEvent_t start, produced, squared;
  HIP(hipEventCreate(&start));
  HIP(hipEventCreate(&produced));
  HIP(hipEventCreateWithFlags(&squared, hipEventBlockingSync | hipEventDisableTiming));

  HIP(hipEventRecord(start, first));
  HIP(hipEventSynchronize(start));
  produce<<<2, 64, 0, first>>>(gate, values.data);
  HIP(hipEventRecord(produced, first));
  HIP(hipStreamWaitEvent(second, produced, 0));
  square<<<2, 64, 0, second>>>(values.data);
  HIP(hipEventRecord(squared, second));

  usleep(50'000);
  CHECK(hipEventQuery(produced) == hipErrorNotReady);
  CHECK(hipEventQuery(squared) == hipErrorNotReady);
  (void)hipGetLastError();
  __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
  HIP(hipEventSynchronize(squared));
  HIP(hipEventSynchronize(produced));

  float milliseconds;
  HIP(hipEventElapsedTime(&milliseconds, start, produced));
  CHECK(milliseconds > 45 && milliseconds < 600'000);
  auto squares = values.read();
  CHECK_EACH(128, squares[i], (i + 1) * (i + 1));
  return passed();
}
