// A captured graph that forks and joins, and one built node by node and then updated.
#include "common.h"

const int n = 256;

__global__ void add(int *values, int amount) { values[thread_index()] += amount + thread_index(); }
__global__ void multiply(int *left, const int *right) { left[thread_index()] *= right[thread_index()]; }

void captured(hipStream_t stream) {
  Device<int> left(n), right(n);
  hipStream_t side;
  hipEvent_t fork, join;
  HIP(hipStreamCreate(&side));
  HIP(hipEventCreate(&fork));
  HIP(hipEventCreate(&join));

  hipGraph_t graph;
  HIP(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  HIP(hipMemsetAsync(left.data, 0, n * 4, stream));
  HIP(hipEventRecord(fork, stream));
  HIP(hipStreamWaitEvent(side, fork, 0));
  add<<<n / 64, 64, 0, stream>>>(left.data, 2);
  add<<<n / 64, 64, 0, side>>>(right.data, 5);
  HIP(hipEventRecord(join, side));
  HIP(hipStreamWaitEvent(stream, join, 0));
  multiply<<<n / 64, 64, 0, stream>>>(left.data, right.data);
  HIP(hipStreamEndCapture(stream, &graph));

  hipGraphExec_t executable;
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (int round = 1; round <= 3; round++) {
    HIP(hipGraphLaunch(executable, stream));
    auto products = left.read();
    CHECK_EACH(n, products[i], (2 + i) * (5 + i) * round);
  }
  HIP(hipGraphExecDestroy(executable));
  HIP(hipGraphDestroy(graph));
}

void built(hipStream_t stream) {
  Device<int> values(n);
  int *host, amount = 10;
  HIP(hipHostMalloc(&host, n * 4));
  void *arguments[] = {&values.data, &amount};
  hipKernelNodeParams launch{};
  launch.func = reinterpret_cast<void *>(add);
  launch.gridDim = n / 64;
  launch.blockDim = 64;
  launch.kernelParams = arguments;

  hipGraph_t graph;
  hipGraphNode_t kernel, copy;
  hipGraphExec_t executable;
  HIP(hipGraphCreate(&graph, 0));
  HIP(hipGraphAddKernelNode(&kernel, graph, nullptr, 0, &launch));
  HIP(hipGraphAddMemcpyNode1D(&copy, graph, &kernel, 1, host, values.data, n * 4, hipMemcpyDeviceToHost));
  HIP(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  HIP(hipGraphLaunch(executable, stream));
  HIP(hipStreamSynchronize(stream));
  CHECK_EACH(n, host[i], 10 + i);

  amount = 700;
  HIP(hipGraphExecKernelNodeSetParams(executable, kernel, &launch));
  HIP(hipGraphLaunch(executable, stream));
  HIP(hipStreamSynchronize(stream));
  CHECK_EACH(n, host[i], 710 + 2 * i);
}

int main() {
  hipStream_t stream;
  HIP(hipStreamCreate(&stream));
  captured(stream);
  built(stream);
  return passed();
}
