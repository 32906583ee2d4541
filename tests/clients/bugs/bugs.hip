// Makes the mistake that its argument names. A line that a finding should name ends in that argument.
#include <hip/hip_runtime.h>
#include <string>

constexpr int N = 1000;

template <class T> __global__ void scale(T *values, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) values[i] *= 3; // bounds freed unwritten fault
}

__global__ void count(int *total, int n) {
  atomicAdd(total + n, 1); // atomic
}

__global__ void fill(int *values, int value) {
  values[threadIdx.x] = value; // streams
}

__global__ void insist(int n) {
  if (n) __builtin_trap(); // trap
}

int main(int, char **words) {
  std::string mistake = words[1];
  int *values;
  hipStream_t streams[2];
  if (hipMalloc(&values, N * sizeof(int))) return 1;
  if (mistake != "unwritten" && hipMemset(values, 1, N * sizeof(int))) return 1;
  if (hipStreamCreate(&streams[0]) || hipStreamCreate(&streams[1]) || hipDeviceSynchronize()) return 1;

  if (mistake == "freed" && hipFree(values)) return 1;
  if (mistake == "fault") values = (int *)4096;
  scale<<<4, 256>>>(values, mistake == "bounds" ? N : N - 1);
  count<<<1, 1>>>(values, mistake == "atomic" ? N : 0);
  insist<<<1, 1>>>(mistake == "trap");
  for (int i = 0; i < 2; i++) {
    if ((i == 0 || mistake != "streams") && hipDeviceSynchronize()) return 1;
    fill<<<1, 64, 0, streams[i]>>>(values, i);
  }
  return hipDeviceSynchronize() ? 1 : 0;
}
