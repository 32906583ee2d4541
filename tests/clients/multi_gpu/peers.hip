// Two GPUs copy to each other. Where they can, they use each other's memory and wait for each other
// within one launch.
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

#include "common.h"

const int threads = 64, n = 5 * threads, bytes = n * sizeof(int);

__global__ void add(int *to, const int *from, int amount) { to[thread_index()] = from[thread_index()] + amount; }

__global__ void swap(int *own, const int *other) {
  int value = other[thread_index()];
  cooperative_groups::this_multi_grid().sync();
  own[thread_index()] = value;
}

int main(int, char **arguments) {
  int count, has_access;
  HIP(hipGetDeviceCount(&count));
  HIP(hipDeviceCanAccessPeer(&has_access, 1, 0));
  CHECK(count == 2 && has_access == atoi(arguments[1]));

  hipStream_t streams[2];
  HIP(hipStreamCreate(&streams[0]));
  Device<int> first(tabulate<int>(n, [](int i) { return i; }));
  HIP(hipSetDevice(1));
  HIP(hipStreamCreate(&streams[1]));
  Device<int> second(n);

  HIP(hipMemcpyPeer(second.data, 1, first.data, 0, bytes));
  add<<<n / threads, threads, 0, streams[1]>>>(second.data, second.data, 1000);
  HIP(hipMemcpyPeerAsync(first.data, 0, second.data, 1, bytes / 2, streams[1]));
  HIP(hipStreamSynchronize(streams[1]));
  auto copied = first.read();
  CHECK_EACH(n, copied[i], i < n / 2 ? i + 1000 : i);

  if (!has_access) {
    CHECK(hipDeviceEnablePeerAccess(0, 0) != hipSuccess);
    return passed();
  }
  HIP(hipDeviceEnablePeerAccess(0, 0));
  add<<<n / threads, threads>>>(second.data, first.data, 7);
  auto read = second.read();
  CHECK_EACH(n, read[i], copied[i] + 7);

  HIP(hipSetDevice(0));
  HIP(hipDeviceEnablePeerAccess(1, 0));
  void *pointers[2][2] = {{&first.data, &second.data}, {&second.data, &first.data}};
  hipLaunchParams launches[2];
  for (int gpu = 0; gpu < 2; gpu++)
    launches[gpu] = {reinterpret_cast<void *>(swap), n / threads, threads, pointers[gpu], 0, streams[gpu]};
  HIP(hipLaunchCooperativeKernelMultiDevice(launches, 2, 0));
  for (auto stream : streams) HIP(hipStreamSynchronize(stream));
  auto now_first = first.read(), now_second = second.read();
  CHECK_EACH(n, now_first[i], read[i]);
  CHECK_EACH(n, now_second[i], copied[i]);
  return passed();
}
