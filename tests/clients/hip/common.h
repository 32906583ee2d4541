#pragma once

#include <hip/hip_runtime.h>

#include <vector>

#include "../check.h"

#define HIP(call)                                                                 \
  if (hipError_t error = (call); error != hipSuccess) {                           \
    printf("%s:%d: %s: %s\n", __FILE__, __LINE__, #call, hipGetErrorName(error)); \
    exit(1);                                                                      \
  }

__device__ inline int thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// `count` values, of which number i is `value(i)`.
template <typename T, typename F> std::vector<T> tabulate(int count, F value) {
  std::vector<T> values;
  for (int i = 0; i < count; i++) values.push_back(value(i));
  return values;
}

// An array in device memory.
template <typename T> struct Device {
  T *data;
  size_t count;

  explicit Device(size_t count) : Device(std::vector<T>(count)) {}
  explicit Device(const std::vector<T> &values) : count(values.size()) {
    HIP(hipMalloc(&data, count * sizeof(T)));
    HIP(hipMemcpy(data, values.data(), count * sizeof(T), hipMemcpyHostToDevice));
  }
  Device(const Device &) = delete;
  ~Device() { HIP(hipFree(data)); }

  // The contents, once all launches so far have succeeded.
  std::vector<T> read() const {
    HIP(hipGetLastError());
    HIP(hipDeviceSynchronize());
    std::vector<T> values(count);
    HIP(hipMemcpy(values.data(), data, count * sizeof(T), hipMemcpyDeviceToHost));
    return values;
  }
};
