// Each GPU of the machine works on an array in turn, and copies it to the next.
#include "../hip/common.h"

__global__ void step(int n, int *values, int digit) {
  if (int i = thread_index(); i < n) values[i] = values[i] * 10 + digit;
}

int main() {
  const int n = 5003;
  int gpus, digits = 0, scale = 1;
  HIP(hipGetDeviceCount(&gpus));
  CHECK(gpus > 1);
  Device<int> first(tabulate<int>(n, [](int i) { return i; }));
  int *previous = first.data;
  for (int turn = 1; turn <= gpus; turn++) {
    int gpu = turn % gpus, *values;
    hipDeviceProp_t properties;
    HIP(hipGetDeviceProperties(&properties, gpu));
    printf("on %s\n", properties.gcnArchName);
    HIP(hipSetDevice(gpu));
    HIP(hipMalloc(&values, n * sizeof(int)));
    HIP(hipMemcpyPeer(values, gpu, previous, turn - 1, n * sizeof(int)));
    step<<<(n + 255) / 256, 256>>>(n, values, turn);
    HIP(hipDeviceSynchronize());
    previous = values, digits = digits * 10 + turn, scale *= 10;
  }
  HIP(hipMemcpy(first.data, previous, n * sizeof(int), hipMemcpyDeviceToDevice));
  auto found = first.read();
  CHECK_EACH(n, found[i], i * scale + digits);
  return passed();
}
