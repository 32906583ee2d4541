// Each GPU of the machine works on an array in turn, and copies it to the next.
#include <hip/hip_runtime.h>

#include "../check.h"

#define HIP(call) CHECK((call) == hipSuccess)

__global__ void step(int n, int *values, int digit) {
  if (int i = blockIdx.x * blockDim.x + threadIdx.x; i < n) values[i] = values[i] * 10 + digit;
}

int main() {
  const int n = 5003;
  int gpus, digits = 0, scale = 1;
  HIP(hipGetDeviceCount(&gpus));
  CHECK(gpus > 1);
  static int host[n], *previous;
  for (int i = 0; i < n; i++) host[i] = i;
  HIP(hipMalloc(&previous, sizeof host));
  HIP(hipMemcpy(previous, host, sizeof host, hipMemcpyHostToDevice));
  for (int turn = 1; turn <= gpus; turn++) {
    int gpu = turn % gpus, *values;
    hipDeviceProp_t properties;
    HIP(hipGetDeviceProperties(&properties, gpu));
    printf("on %s\n", properties.gcnArchName);
    HIP(hipSetDevice(gpu));
    HIP(hipMalloc(&values, sizeof host));
    HIP(hipMemcpyPeer(values, gpu, previous, turn - 1, sizeof host));
    step<<<(n + 255) / 256, 256>>>(n, values, turn);
    HIP(hipDeviceSynchronize());
    previous = values, digits = digits * 10 + turn, scale *= 10;
  }
  HIP(hipMemcpy(host, previous, sizeof host, hipMemcpyDeviceToHost));
  CHECK_EACH(n, host[i], i * scale + digits);
  return passed();
}
