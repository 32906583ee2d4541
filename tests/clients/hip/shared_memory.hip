// A tiled matrix product, a scan in dynamic shared memory, and barriers that vote.
#include "common.h"

const int size = 48, tile = 16;

__global__ void product(const float *a, const float *b, float *c) {
  __shared__ float left[tile][tile], right[tile][tile];
  int x = threadIdx.x, y = threadIdx.y, column = thread_index(), row = blockIdx.y * tile + y;
  float sum = 0;
  for (int base = 0; base < size; base += tile) {
    left[y][x] = a[row * size + base + x];
    right[y][x] = b[(base + y) * size + column];
    __syncthreads();
    for (int k = 0; k < tile; k++) sum += left[y][k] * right[k][x];
    __syncthreads();
  }
  c[row * size + column] = sum;
}

// The scan works at the far end of the 64 KiB that a block may have.
__global__ void scan(long long *out, int offset) {
  extern __shared__ long long dynamic[];
  long long *sums = dynamic + offset;
  unsigned i = threadIdx.x;
  sums[i] = (long long)i << 30;
  for (unsigned distance = 1; distance < blockDim.x; distance *= 2) {
    __syncthreads();
    long long earlier = i >= distance ? sums[i - distance] : 0;
    __syncthreads();
    sums[i] += earlier;
  }
  out[i] = sums[i];
}

__global__ void vote(int *out) {
  int count = __syncthreads_count(threadIdx.x % 3 == 0);
  int all = __syncthreads_and(threadIdx.x != 170), any = __syncthreads_or(threadIdx.x == 170);
  out[threadIdx.x] = count * 100 + (all != 0) * 10 + (any != 0);
}

int main() {
  auto a = tabulate<float>(size * size, [](int i) { return i % 13 - 6; });
  auto b = tabulate<float>(size * size, [](int i) { return i % 5 * 0.5f; });
  auto dot = [&](int i) {
    float sum = 0;
    for (int k = 0; k < size; k++) sum += a[i / size * size + k] * b[k * size + i % size];
    return sum;
  };
  Device<float> left(a), right(b), result(size * size);
  product<<<dim3(size / tile, size / tile), dim3(tile, tile)>>>(left.data, right.data, result.data);
  auto c = result.read();
  CHECK_EACH(c.size(), c[i], dot(i));

  Device<long long> prefixes(1024);
  scan<<<1, 1024, 65536>>>(prefixes.data, 8192 - 1024);
  auto sums = prefixes.read();
  CHECK_EACH(1024, sums[i], (i * (i + 1ll) / 2) << 30);

  Device<int> ballots(200);
  vote<<<1, 200>>>(ballots.data);
  auto votes = ballots.read();
  CHECK_EACH(200, votes[i], 6701);
  return passed();
}
