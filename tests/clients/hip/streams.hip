// Order within a stream, more streams than hardware queues, priorities and host functions.
#include "common.h"

__global__ void step(unsigned *values, unsigned k) { values[thread_index()] = values[thread_index()] * 3 + k; }

const int n = 512, steps = 6, lanes = 6;

struct Lane {
  hipStream_t stream;
  unsigned *host, *device, seen_by_callback;
};

unsigned expected(int lane, int i) {
  unsigned value = lane * 1000 + i;
  for (int k = 0; k < steps; k++) value = value * 3 + k;
  return value;
}

int main() {
  int least, greatest;
  HIP(hipDeviceGetStreamPriorityRange(&least, &greatest));
  Lane all[lanes];
  for (int l = 0; l < lanes; l++) {
    Lane &lane = all[l];
    HIP(hipStreamCreateWithPriority(&lane.stream, hipStreamNonBlocking, l == 0 ? greatest : 0));
    HIP(hipHostMalloc(&lane.host, n * 4));
    HIP(hipMalloc(&lane.device, n * 4));
    for (int i = 0; i < n; i++) lane.host[i] = l * 1000 + i;
    HIP(hipMemcpyAsync(lane.device, lane.host, n * 4, hipMemcpyHostToDevice, lane.stream));
  }
  for (int k = 0; k < steps; k++)
    for (Lane &lane : all) step<<<n / 64, 64, 0, lane.stream>>>(lane.device, k);
  for (Lane &lane : all) {
    HIP(hipMemcpyAsync(lane.host, lane.device, n * 4, hipMemcpyDeviceToHost, lane.stream));
    auto look = [](hipStream_t, hipError_t, void *data) {
      Lane *lane = static_cast<Lane *>(data);
      lane->seen_by_callback = lane->host[n - 1];
    };
    HIP(hipStreamAddCallback(lane.stream, look, &lane, 0));
  }
  for (int l = 0; l < lanes; l++) {
    HIP(hipStreamSynchronize(all[l].stream));
    HIP(hipStreamQuery(all[l].stream));
    CHECK_EACH(n, all[l].host[i], expected(l, i));
    CHECK(all[l].seen_by_callback == expected(l, n - 1));
    HIP(hipStreamDestroy(all[l].stream));
  }
  return passed();
}
