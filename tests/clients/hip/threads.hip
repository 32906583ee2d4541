// Threads that allocate, copy, launch and wait, and that give up in good order when HIP refuses.
#include <atomic>
#include <thread>

#include "common.h"

__global__ void twice(int *values) { values[thread_index()] *= 2; }

const int n = 256, threads = 4, rounds = 3;
std::atomic<int> refusals, wrong_results;

#define TRY(call) \
  if ((call) != hipSuccess) return false

bool work(int seed) {
  hipStream_t stream;
  hipEvent_t done;
  TRY(hipStreamCreate(&stream));
  TRY(hipEventCreate(&done));
  for (int round = 0; round < rounds; round++) {
    int *device, *host;
    std::vector<int> values = tabulate<int>(n, [=](int i) { return seed + round + i; });
    TRY(hipMalloc(&device, n * sizeof(int) << 6 * round));
    TRY(hipHostMalloc(&host, n * sizeof(int)));
    TRY(hipMemcpyAsync(device, values.data(), n * sizeof(int), hipMemcpyHostToDevice, stream));
    twice<<<n / 64, 64, 0, stream>>>(device);
    TRY(hipGetLastError());
    TRY(hipMemcpyAsync(host, device, n * sizeof(int), hipMemcpyDeviceToHost, stream));
    TRY(hipEventRecord(done, stream));
    TRY(hipEventSynchronize(done));
    for (int i = 0; i < n; i++) wrong_results += host[i] != 2 * values[i];
    TRY(hipFree(device));
    TRY(hipHostFree(host));
  }
  TRY(hipEventDestroy(done));
  TRY(hipStreamDestroy(stream));
  return true;
}

int main() {
  std::vector<std::thread> all;
  for (int i = 0; i < threads; i++) all.emplace_back([i] { refusals += !work(1000 * i); });
  for (std::thread &thread : all) thread.join();
  CHECK(!wrong_results);
  return refusals ? puts("refused") < 0 : passed();
}
