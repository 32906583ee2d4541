// Plain launches: a partial last block, a 3-D grid and a struct passed by value.
#include "common.h"

__global__ void saxpy(int n, float a, const float *x, float *y) {
  if (int i = thread_index(); i < n) y[i] = a * x[i] + y[i];
}

struct Weights {
  char x;
  double y;
  short z[5];
};

__global__ void coordinates(Weights weights, int *out) {
  int x = thread_index(), y = blockIdx.y * blockDim.y + threadIdx.y;
  int z = blockIdx.z * blockDim.z + threadIdx.z;
  int width = gridDim.x * blockDim.x, height = gridDim.y * blockDim.y;
  out[(z * height + y) * width + x] = weights.x * x + weights.y * y + weights.z[4] * z;
}

int main() {
  const int n = 10007;
  Device<float> x(tabulate<float>(n, [](int i) { return i; }));
  Device<float> y(tabulate<float>(n + 1, [](int i) { return i % 7; }));
  saxpy<<<(n + 255) / 256, 256>>>(n, 2.5f, x.data, y.data);
  auto sums = y.read();
  CHECK_EACH(n + 1, sums[i], (i < n ? 2.5f * i : 0) + i % 7);

  Device<int> cells(10 * 9 * 8);
  coordinates<<<dim3(2, 3, 4), dim3(5, 3, 2)>>>({1, 100, {0, 0, 0, 0, 10000}}, cells.data);
  auto found = cells.read();
  CHECK_EACH(found.size(), found[i], i % 10 + i / 10 % 9 * 100 + i / 90 * 10000);
  return passed();
}
