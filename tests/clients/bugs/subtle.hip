// Right kernels that look like mistakes.
#include <hip/hip_cooperative_groups.h>

#include "cases.h"

__global__ void last_wave_unrolled(int *out, const int *in) { IDS;
  __shared__ int sums[256];
  sums[t] = in[t];
  __syncthreads();
  for (int step = 128; step > 16; step /= 2) {
    if (t < step) sums[t] += sums[t + step];
    __syncthreads();
  }
  volatile int *wave = sums;
  if (t < 16)
    for (int step = 16; step; step /= 2) wave[t] += wave[t + step];
  if (t == 0) *out = sums[0];
}
CASE(last_wave_unrolled) {
  int *out = unwritten(1);
  last_wave_unrolled<<<1, 256>>>(out, from_one());
  CHECK(first_of(out) == 256 * 257 / 2);
}

// Each group adds its predecessor's total, which a flag announces.
__global__ void look_back(int *totals, int *flags, int *ticket, const int *in) { IDS;
  __shared__ int place;
  if (t == 0) place = atomicAdd(ticket, 1);
  __syncthreads();
  if (t == 64) {
    int before = 0;
    if (place) {
      while (!__hip_atomic_load(&flags[place - 1], __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {}
      before = totals[place - 1];
    }
    totals[place] = before + in[place];
    __hip_atomic_store(&flags[place], 1, __ATOMIC_RELEASE, __HIP_MEMORY_SCOPE_AGENT);
  }
}
CASE(look_back) {
  int *totals = unwritten(8);
  look_back<<<8, 128>>>(totals, zeros(), zeros(1), from_one());
  CHECK(first_of(totals + 7) == 36);
}

// The total is its own flag.
__global__ void look_back_in_one_word(volatile int *totals, int *ticket) { IDS;
  if (t) return;
  int place = atomicAdd(ticket, 1), before = 0;
  while (place && !(before = totals[place - 1])) {}
  totals[place] = before + place + 1;
}
CASE(look_back_in_one_word) {
  int *totals = zeros(8);
  look_back_in_one_word<<<8, 64>>>(totals, zeros(1));
  CHECK(first_of(totals + 7) == 36);
}

// As in CUDA's manual, the reader has no fence, and reads past the cache.
__global__ void last_group(int *out, volatile int *parts, unsigned *done) { IDS;
  __shared__ bool last;
  if (t == 0) {
    parts[g] = g + 1;
    __threadfence();
    last = atomicInc(done, gridDim.x) == gridDim.x - 1;
  }
  __syncthreads();
  if (last && t >= 64 && t < 64 + gridDim.x) atomicAdd(out, parts[t - 64]);
  if (last && t == 0) *done = 0;
}
CASE(last_group) {
  int *out = zeros(1);
  last_group<<<8, 128>>>(out, unwritten(), zeros<unsigned>(1));
  CHECK(first_of(out) == 36);
}

__global__ void group_lock(int *sums, int *lock) { IDS;
  if (t == 0) {
    while (atomicCAS(lock, 0, 1)) {}
    __threadfence();
  }
  __syncthreads();
  sums[t] += g + 1;
  __syncthreads();
  if (t == 0) {
    __threadfence();
    atomicExch(lock, 0);
  }
}
CASE(group_lock) {
  int *sums = zeros();
  group_lock<<<4, 128>>>(sums, zeros(1));
  CHECK(first_of(sums + 100) == 10);
}

__global__ void lds_lock(int *out) { IDS;
  __shared__ int lock, sum;
  if (t == 0) lock = sum = 0;
  __syncthreads();
  if (t % 64 == 0) {
    while (atomicCAS(&lock, 0, 1)) {}
    __threadfence_block();
    sum += t;
    __threadfence_block();
    atomicExch(&lock, 0);
  }
  __syncthreads();
  if (t == 0) *out = sum;
}
CASE(lds_lock) {
  int *out = unwritten(1);
  lds_lock<<<1, 256>>>(out);
  CHECK(first_of(out) == 384);
}

// Without optimisation, the loop that waits is too long to be known for one.
#ifdef __OPTIMIZE__
__global__ void lds_flag(int *out) { IDS;
  __shared__ int message;
  volatile __shared__ int ready;
  if (t == 0) ready = 0;
  __syncthreads();
  if (t == 64) {
    message = *out + 5;
    __threadfence_block();
    ready = 1;
  }
  __builtin_amdgcn_wave_barrier();
  if (t == 0) {
    while (!ready) {}
    __threadfence_block();
    out[1] = message;
  }
}
CASE(lds_flag) {
  int *out = zeros(2);
  lds_flag<<<1, 128>>>(out);
  CHECK(first_of(out + 1) == 5);
}
#endif

// Clang 19 cannot compile this for gfx12 without optimisation.
#if defined(__OPTIMIZE__) || !defined(FOR_gfx1201)
__global__ void grid_sync(int *out, int *staging) { IDS;
  staging[i] = i;
  cooperative_groups::this_grid().sync();
  out[i] = staging[255 - i];
}
CASE(grid_sync) {
  int *out = unwritten(), *staging = unwritten();
  void *arguments[] = {&out, &staging};
  HIP(hipLaunchCooperativeKernel(grid_sync, 2, 128, arguments, 0, 0));
  CHECK(first_of(out) == 255);
}
#endif

struct Padded { char tag; double value; short count; };
__global__ void write_padded(Padded *out) { IDS;
  out[t].tag = t, out[t].value = t, out[t].count = t;
}
__global__ void padded_copies(int *out, Padded *copies, const Padded *in, const int *order) { IDS;
  __shared__ Padded tile[64];
  Padded own[12];
  tile[t] = in[t];
  __syncthreads();
  for (int k = 0; k < 8; k++) own[k] = tile[(t + k) % 64];
  Padded chosen = own[order[t] % 8];
  chosen.count++;
  copies[t] = chosen;
  out[t] = chosen.tag + chosen.count + int(chosen.value);
}
CASE(padded_copies) {
  Padded *in = unwritten<Padded>(64);
  int *out = unwritten();
  write_padded<<<1, 64>>>(in);
  padded_copies<<<1, 64>>>(out, unwritten<Padded>(64), in, from_one());
  CHECK(first_of(out) == 4);
}

struct Fields { unsigned low : 3, middle : 7, high : 9; };
__global__ void bit_fields(Fields *fields, int *out, int which) { IDS;
  if (which == 0) fields[t].middle = t;
  else if (which == 1) fields[t].low = 5;
  else out[t] = fields[t].low + fields[t].middle;
}
CASE(bit_fields) {
  Fields *fields = unwritten<Fields>(64);
  int *out = unwritten();
  for (int which = 0; which < 3; which++) bit_fields<<<1, 64>>>(fields, out, which);
  CHECK(first_of(out + 2) == 7);
}

__global__ void masked_vector_tail(float *out, const float4 *in, int n) { IDS;
  float4 all = in[t];
  out[t] = (4 * t < n ? all.x : 0) + (4 * t + 1 < n ? all.y : 0) + (4 * t + 2 < n ? all.z : 0) + (4 * t + 3 < n ? all.w : 0);
}
CASE(masked_vector_tail) {
  float *in = unwritten<float>(256), *out = unwritten<float>();
  HIP(hipMemcpy(in, from_one<float>(), 101 * sizeof(float), hipMemcpyDeviceToDevice));
  masked_vector_tail<<<1, 64>>>(out, (float4 *)in, 101);
  CHECK(first_of(out + 25) == 101);
}

__global__ void neighbouring_bytes(char *out) { IDS;
  out[t * gridDim.x + g] = g;
}
CASE(neighbouring_bytes) { neighbouring_bytes<<<4, 128>>>(unwritten<char>()); }

// The compiler reads uniform bytes as whole words.
__global__ void uniform_bytes(int *out, const char *__restrict__ in) { IDS;
  out[t] = in[0] + in[1] + in[2];
}
CASE(uniform_bytes) { uniform_bytes<<<1, 64>>>(unwritten(), from_one<char>(3)); }

__global__ void everyone_sets_the_flag(int *found, const int *in) { IDS;
  __shared__ int any;
  if (t == 0) any = 0;
  __syncthreads();
  if (in[i] % 3 == 0) any = 1;
  __syncthreads();
  if (any) *found = 1;
}
CASE(everyone_sets_the_flag) { everyone_sets_the_flag<<<3, 256>>>(zeros(1), from_one()); }

// The plain read only gives the first guess.
__global__ void compare_and_swap_loop(int *product, float *most, double *sum) { IDS;
  if (t % 32) return;
  int seen = *product, expected;
  do seen = atomicCAS(product, expected = seen, seen * 3 + 1);
  while (seen != expected);
  atomicMax(most, float(i));
  atomicAdd(sum, 1.0);
}
CASE(compare_and_swap_loop) { compare_and_swap_loop<<<4, 128>>>(zeros(1), zeros<float>(1), zeros<double>(1)); }

__global__ void test_before_atomic(int *most, const int *in) { IDS;
  if (in[i] > *most) atomicMax(most, in[i]);
}
CASE(test_before_atomic) { test_before_atomic<<<3, 256>>>(zeros(1), from_one()); }

__global__ void hash_table(int *keys, int *values, const int *in) { IDS;
  for (int slot = in[i] * 7 % 512;; slot = (slot + 1) % 512)
    if (keys[slot] == 0 && atomicCAS(&keys[slot], 0, in[i]) == 0) return void(values[slot] = i);
}
CASE(hash_table) { hash_table<<<3, 128>>>(zeros(), unwritten(), from_one()); }

__global__ void increment(int *values) { IDS;
  values[i]++;
}
CASE(ordered_by_the_host) {
  int *values = zeros(LARGE), *host = pinned();
  for (int round = 0; round < 4; round++) {
    increment<<<2, 64, 0, stream(round % 2)>>>(values);
    HIP(hipMemcpyAsync(host, values, 4 * LARGE, hipMemcpyDeviceToHost, stream(round % 2)));
    HIP(hipMemcpyAsync(values, host, 4 * LARGE, hipMemcpyHostToDevice, stream(round % 2)));
    HIP(hipStreamSynchronize(stream(round % 2)));
  }
  CHECK(first_of(values) == 4);
}

CASE(halves_on_two_streams) {
  int *values = zeros();
  for (int half = 0; half < 2; half++) increment<<<2, 64, 0, stream(half)>>>(values + 128 * half);
}

CASE(pool_reused) {
  for (int count : {64, 256, 128}) {
    int *values;
    HIP(hipMallocAsync((void **)&values, count * sizeof(int), stream(0)));
    HIP(hipMemsetAsync(values, 0, count * sizeof(int), stream(0)));
    increment<<<count / 64, 64, 0, stream(0)>>>(values);
    HIP(hipFreeAsync(values, stream(0)));
  }
}

CASE(registered_twice) {
  int *host = (int *)calloc(2048, sizeof(int)), *values;
  for (int count : {64, 256}) {
    HIP(hipHostRegister(host, count * sizeof(int), hipHostRegisterMapped));
    HIP(hipHostGetDevicePointer((void **)&values, host, 0));
    increment<<<count / 64, 64>>>(values);
    HIP(hipDeviceSynchronize());
    HIP(hipHostUnregister(host));
  }
  CHECK(host[0] == 2);
}
