// Two streams, the second of which waits for the first halfway. An argument chooses how it ends.
#include <hip/hip_runtime.h>

#include <csignal>
#include <cstring>

#include "../check.h"

#define HIP(call) CHECK((call) == hipSuccess)

__device__ int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <int factor> __global__ void scale(int *values) { values[thread_index()] *= factor; }
__global__ void add(int *values, const int *others) { values[thread_index()] += others[thread_index()]; }
namespace demo {
__global__ void negate(int *values) { values[thread_index()] = -values[thread_index()]; }
}

// Large enough for HIP to give it to a copy engine.
const int n = 1 << 18, used = 256;

int main(int count, char **arguments) {
  const char *ending = count > 1 ? arguments[1] : "";
  hipStream_t first, second;
  hipEvent_t start, scaled;
  int *host, *a, *b;
  HIP(hipStreamCreateWithFlags(&first, hipStreamNonBlocking));
  HIP(hipStreamCreateWithFlags(&second, hipStreamNonBlocking));
  HIP(hipEventCreate(&start));
  HIP(hipEventCreate(&scaled));
  HIP(hipHostMalloc(&host, n * 4));
  HIP(hipMalloc(&a, n * 4));
  HIP(hipMalloc(&b, n * 4));
  for (int i = 0; i < n; i++) host[i] = i;

  HIP(hipMemcpyAsync(a, host, n * 4, hipMemcpyHostToDevice, first));
  HIP(hipMemcpyAsync(b, host, n * 2, hipMemcpyHostToDevice, second));
  HIP(hipEventRecord(start, first));
  for (int round = 0; round < 3; round++) {
    scale<2><<<used / 64, 64, 0, first>>>(a);
    demo::negate<<<used / 128, 128, 0, second>>>(b);
  }
  scale<5><<<used / 64, 64, 0, first>>>(a);
  HIP(hipEventRecord(scaled, first));
  HIP(hipStreamWaitEvent(second, scaled, 0));
  add<<<used / 64, 64, 0, second>>>(b, a);
  HIP(hipMemcpyAsync(host, b, n, hipMemcpyDeviceToHost, second));
  HIP(hipStreamSynchronize(second));
  CHECK_EACH(used, host[i], 39 * i);

  // The program's own timing still works.
  float milliseconds = 0;
  HIP(hipEventElapsedTime(&milliseconds, start, scaled));
  CHECK(milliseconds > 0);
  printf("elapsed %f\n", milliseconds * 1000);

  if (!strcmp(ending, "kill")) raise(SIGKILL);
  if (!strcmp(ending, "fault")) scale<7><<<1, 1, 0, first>>>(reinterpret_cast<int *>(0x1234567000));
  HIP(hipDeviceSynchronize());
  return passed();
}
