// What programs of many small cases share. A program runs the cases that its arguments name, or else all of them.
#pragma once

#include <hip/hip_runtime.h>
#include <algorithm>
#include <string>
#include <vector>

#include "../check.h"

#define HIP(call) CHECK((call) == hipSuccess)
#define IDS [[maybe_unused]] int t = threadIdx.x, g = blockIdx.x, i = g * blockDim.x + t

// Four groups of 256 cover this many elements, with some work-items to spare.
constexpr int N = 1000;
// So many go through a copy engine.
constexpr int LARGE = 1 << 16;

inline std::vector<std::pair<std::string, void (*)()>> cases;

#define CASE(name) \
  static void run_##name(); \
  static auto listed_##name = cases.emplace_back(#name, run_##name); \
  static void run_##name()

template <class T = int> T *unwritten(size_t count = N) {
  T *values;
  HIP(hipMalloc(&values, count * sizeof(T)));
  return values;
}

template <class T = int> T *zeros(size_t count = N) {
  T *values = unwritten<T>(count);
  HIP(hipMemset(values, 0, count * sizeof(T)));
  HIP(hipDeviceSynchronize());
  return values;
}

template <class T = int> T *from_one(size_t count = N) {
  std::vector<T> host(count);
  for (size_t k = 0; k < count; k++) host[k] = T(k + 1);
  T *values = unwritten<T>(count);
  HIP(hipMemcpy(values, host.data(), count * sizeof(T), hipMemcpyHostToDevice));
  return values;
}

template <class T> T first_of(const T *values) {
  T first;
  HIP(hipMemcpy(&first, values, sizeof first, hipMemcpyDeviceToHost));
  return first;
}

inline hipStream_t stream(int index) {
  static hipStream_t streams[2];
  if (!streams[index]) HIP(hipStreamCreateWithFlags(&streams[index], hipStreamNonBlocking));
  return streams[index];
}

inline int *pinned(size_t count = LARGE) {
  int *values;
  HIP(hipHostMalloc(&values, count * sizeof(int)));
  return std::fill_n(values, count, 7) - count;
}

int main(int count, char **words) {
  for (auto &[name, run] : cases) {
    if (count > 1 && std::find(words + 1, words + count, name) == words + count) continue;
    run();
    HIP(hipDeviceSynchronize());
  }
  puts("ok");
}
