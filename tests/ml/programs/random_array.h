// Random whole numbers from -limit to limit, on the host and in the GPU's memory.
#pragma once

#include <hip/hip_runtime_api.h>

#include <random>
#include <vector>

#include "../../clients/check.h"

template <class T>
struct RandomArray {
  std::vector<T> host;
  void *device;

  RandomArray(size_t count, int limit, std::minstd_rand &random) : host(count) {
    for (T &element : host) element = T(int(random() % (2 * limit + 1)) - limit);
    CHECK(!hipMalloc(&device, count * sizeof(T)));
    CHECK(!hipMemcpy(device, host.data(), count * sizeof(T), hipMemcpyHostToDevice));
  }
  ~RandomArray() { CHECK(!hipFree(device)); }

  std::vector<T> read() const {
    std::vector<T> values(host.size());
    CHECK(!hipMemcpy(values.data(), device, values.size() * sizeof(T), hipMemcpyDeviceToHost));
    return values;
  }
};
