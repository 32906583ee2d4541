// Blocks that wait for each other within one launch, and host threads that launch at once.
#include <hip/hip_runtime.h>

#include <hip/hip_cooperative_groups.h>

#include <thread>

#include "common.h"

const int blocks = 4, threads = 64, n = blocks * threads;

__global__ void rotate(int *values, int rounds) {
  auto grid = cooperative_groups::this_grid();
  for (int round = 0; round < rounds; round++) {
    int neighbour = values[(thread_index() + threads) % n];
    grid.sync();
    values[thread_index()] = neighbour + 1000;
    grid.sync();
  }
}

__global__ void add(int *values, int amount) { values[thread_index()] += amount; }

int main() {
  Device<int> values(tabulate<int>(n, [](int i) { return i; }));
  int rounds = 3;
  void *arguments[] = {&values.data, &rounds};
  HIP(hipLaunchCooperativeKernel(rotate, blocks, threads, arguments, 0, nullptr));
  auto rotated = values.read();
  CHECK_EACH(n, rotated[i], (i + 3 * threads) % n + 3000);

  std::vector<std::thread> workers;
  for (int block = 0; block < blocks; block++)
    workers.emplace_back([&, block] {
      for (int i = 0; i < 50; i++) add<<<1, threads, 0, hipStreamPerThread>>>(values.data + block * threads, block);
      HIP(hipStreamSynchronize(hipStreamPerThread));
    });
  for (auto &worker : workers) worker.join();
  auto sums = values.read();
  CHECK_EACH(n, sums[i], rotated[i] + i / threads * 50);
  return passed();
}
