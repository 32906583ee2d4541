// Every kind of atomic, on device, shared and host memory, and a lock that blocks contend for.
#include "common.h"

struct Totals {
  int sum, difference, low, high;
  unsigned all, any, parity, wrapped, swapped;
  unsigned long long wide, wide_high;
  float single, single_high;
  double twice;
};

__device__ void contribute(Totals *totals, int i) {
  atomicAdd(&totals->sum, i);
  atomicSub(&totals->difference, 2);
  atomicMin(&totals->low, 5 - i);
  atomicMax(&totals->high, i);
  atomicAnd(&totals->all, ~(1u << i % 31));
  atomicOr(&totals->any, 1u << i % 20);
  atomicXor(&totals->parity, i == 9 ? 0 : i);
  atomicInc(&totals->wrapped, 99);
  for (unsigned seen = 0, was; (was = atomicCAS(&totals->swapped, seen, seen + 3)) != seen;) seen = was;
  atomicAdd(&totals->wide, 1ull << 33);
  atomicMax(&totals->wide_high, (unsigned long long)i << 40);
  atomicAdd(&totals->single, 0.5f);
  atomicMax(&totals->single_high, i * 0.25f);
  atomicAdd(&totals->twice, 0.125);
}

const Totals initial = {0, 0, 0, 0, ~0u};

void check(const Totals &totals, int n) {
  CHECK(totals.sum == n * (n - 1) / 2 && totals.difference == -2 * n);
  CHECK(totals.low == 6 - n && totals.high == n - 1);
  CHECK(totals.all == 1u << 31 && totals.any == 0xfffff && totals.parity == 9);
  CHECK(totals.wrapped == n % 100u && totals.swapped == 3u * n);
  CHECK(totals.wide == (unsigned long long)n << 33 && totals.wide_high == (n - 1ull) << 40);
  CHECK(totals.single == n * 0.5f && totals.single_high == (n - 1) * 0.25f && totals.twice == n * 0.125);
}

__global__ void in_memory(Totals *totals) { contribute(totals, thread_index()); }

__global__ void in_shared(Totals *totals) {
  __shared__ Totals shared;
  if (threadIdx.x == 0) shared = *totals;
  __syncthreads();
  contribute(&shared, threadIdx.x);
  __syncthreads();
  if (threadIdx.x == 0) *totals = shared;
}

__global__ void on_host(int *count) { atomicAdd_system(count, 1); }

__global__ void under_lock(int *lock, volatile int *count) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *count += blockIdx.x;
  __threadfence();
  atomicExch(lock, 0);
}

int main() {
  Device<Totals> global(std::vector{initial}), shared(std::vector{initial});
  in_memory<<<8, 128>>>(global.data);
  check(global.read()[0], 1024);
  in_shared<<<1, 256>>>(shared.data);
  check(shared.read()[0], 256);

  int *count;
  HIP(hipHostMalloc(&count, sizeof *count, hipHostMallocCoherent));
  *count = 0;
  on_host<<<16, 64>>>(count);
  for (int i = 0; i < 1000; i++) __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
  HIP(hipDeviceSynchronize());
  CHECK(*count == 2024);

  Device<int> guarded(2);
  under_lock<<<40, 1>>>(guarded.data, guarded.data + 1);
  CHECK(guarded.read()[1] == 780);
  return passed();
}
