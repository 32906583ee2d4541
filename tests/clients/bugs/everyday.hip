// Kernels with one everyday mistake each. With -DMENDED, they are their right twins.
//
// A kernel's name starts with the kind of finding that is expected, and each line that it may name ends in "// here".
#include <hip/hip_fp16.h>

#include "cases.h"

#ifdef MENDED
#define BUG(wrong, right) right
#else
#define BUG(wrong, right) wrong
#endif

__global__ void bounds_saxpy(float *y, const float *x, int n) { IDS;
  if (BUG(true, i < n))
    y[i] += 2 * x[i]; // here
}
CASE(bounds_saxpy) { bounds_saxpy<<<4, 256>>>(zeros<float>(), from_one<float>(), N); }

__global__ void bounds_grid_stride(double *out, int n) { IDS;
  for (; BUG(i <= n, i < n); i += gridDim.x * blockDim.x)
    out[i] = i; // here
}
CASE(bounds_grid_stride) { bounds_grid_stride<<<2, 128>>>(zeros<double>(), N); }

__global__ void bounds_transpose(float *out, const float *in, int rows, int columns) {
  int x = blockIdx.x * 16 + threadIdx.x, y = blockIdx.y * 16 + threadIdx.y;
  if (x < columns && y < rows)
    out[x * BUG(columns, rows) + y] = in[y * columns + x]; // here
}
CASE(bounds_transpose) { bounds_transpose<<<dim3(3, 2), dim3(16, 16)>>>(zeros<float>(), from_one<float>(), 25, 40); }

__global__ void bounds_terminator(char *text, int length) { IDS;
  if (i <= length) text[i] = i < length ? 'a' : 0; // here
}
CASE(bounds_terminator) { bounds_terminator<<<1, 64>>>(unwritten<char>(BUG(13, 14)), 13); }

__global__ void bounds_bytes_for_elements(int *out) { IDS;
  out[i] = i; // here
}
CASE(bounds_bytes_for_elements) { bounds_bytes_for_elements<<<4, 256>>>((int *)unwritten<char>(BUG(1024, 4096))); }

__global__ void bounds_vector_tail(float4 *out, const float4 *in, int n) { IDS;
  if (i < BUG(n + 3, n) / 4) out[i] = in[i]; // here
}
CASE(bounds_vector_tail) { bounds_vector_tail<<<1, 256>>>((float4 *)zeros<float>(999), (float4 *)from_one<float>(999), 999); }

__global__ void bounds_half_pairs(__half2 *values, int n) { IDS;
  if (i < BUG(n + 1, n) / 2)
    values[i] = __hadd2(values[i], values[i]); // here
}
CASE(bounds_half_pairs) { bounds_half_pairs<<<2, 256>>>((__half2 *)zeros<__half>(999), 999); }

__global__ void bounds_row_above(float *out, const float *in, int width, int n) { IDS;
  if (i < n && i >= BUG(0, width))
    out[i] = in[i] - in[i - width]; // here
}
CASE(bounds_row_above) { bounds_row_above<<<4, 256>>>(zeros<float>(), from_one<float>(), 100, N); }

__global__ void bounds_signed_key(int *bins, const signed char *keys) { IDS;
  atomicAdd(&bins[BUG(keys[i], (unsigned char)keys[i])], 1); // here
}
CASE(bounds_signed_key) { bounds_signed_key<<<1, 256>>>(zeros(256), from_one<signed char>(256)); }

__global__ void bounds_row_offsets(int *lengths, const int *offsets, int rows) { IDS;
  if (i < rows) lengths[i] = offsets[i + 1] - offsets[i]; // here
}
CASE(bounds_row_offsets) { bounds_row_offsets<<<4, 256>>>(zeros(), from_one(BUG(N, N + 1)), N); }

__global__ void bounds_large_buffer(int *out, int n) { IDS;
  out[n - BUG(0, 1) - i] = i; // here
}
CASE(bounds_large_buffer) { bounds_large_buffer<<<1, 64>>>(unwritten(1 << 20), 1 << 20); }

__global__ void bounds_managed(int *values, int n) { IDS;
  if (BUG(i <= n, i < n)) values[i] = i; // here
}
CASE(bounds_managed) {
  int *values;
  HIP(hipMallocManaged(&values, N * sizeof(int)));
  bounds_managed<<<4, 256>>>(values, N);
}

__global__ void bounds_pinned(int *values, int n) { IDS;
  if (BUG(i <= n, i < n)) values[i] = i; // here
}
CASE(bounds_pinned) {
  bounds_pinned<<<4, 256>>>(pinned(N), N);
}

__global__ void bounds_stream_ordered(int *values, int n) { IDS;
  if (BUG(i <= n, i < n)) values[i] = i; // here
}
CASE(bounds_stream_ordered) {
  int *values;
  HIP(hipMallocAsync((void **)&values, N * sizeof(int), stream(0)));
  bounds_stream_ordered<<<4, 256, 0, stream(0)>>>(values, N);
}

__global__ void bounds_dynamic_lds(float *out) { IDS;
  extern __shared__ float row[];
  row[t] = i; // here
  __syncthreads();
  out[t] = row[t / 2];
}
CASE(bounds_dynamic_lds) { bounds_dynamic_lds<<<1, 256, BUG(256, 256 * sizeof(float))>>>(zeros<float>()); }

__global__ void bounds_lds_before(int *out) { IDS;
  __shared__ int tile[256];
  tile[t] = i;
  __syncthreads();
  if (BUG(true, t > 0)) out[t] = tile[t - 1]; // here
}
CASE(bounds_lds_before) { bounds_lds_before<<<1, 256>>>(zeros()); }

__global__ void bounds_private_stack(int *out, const int *in, int depth) { IDS;
  int stack[BUG(64, 96)];
  for (int k = 0; k < depth; k++) stack[k] = in[k] + t; // here
  out[t] = stack[in[t] % 64];
}
CASE(bounds_private_stack) { bounds_private_stack<<<1, 64>>>(zeros(), from_one(), 96); }

__global__ void freed_input(int *out, const int *in) { IDS;
  out[t] = in[t] + 1; // here
}
CASE(freed_input) {
  int *in = from_one();
  BUG(HIP(hipFree(in)), );
  freed_input<<<1, 64>>>(zeros(), in);
}

__global__ void freed_pinned(int *out) { IDS;
  out[t] = t; // here
}
CASE(freed_pinned) {
  int *out = pinned(N);
  BUG(HIP(hipHostFree(out)), );
  freed_pinned<<<1, 64>>>(out);
}

__global__ void unwritten_product(float *c, const float *a, int n) { IDS;
  for (int k = 0; k < n; k++)
    c[t] += a[k] * a[t]; // here
}
CASE(unwritten_product) { unwritten_product<<<1, 64>>>(BUG(unwritten, zeros)<float>(), from_one<float>(), 8); }

__global__ void unwritten_float_total(float *total, const float *in) { IDS;
  atomicAdd(total, in[t]); // here
}
CASE(unwritten_float_total) { unwritten_float_total<<<1, 64>>>(BUG(unwritten, zeros)<float>(1), from_one<float>()); }

__global__ void unwritten_maximum(int *most, const int *in) { IDS;
  atomicMax(most, in[t]); // here
}
CASE(unwritten_maximum) { unwritten_maximum<<<1, 64>>>(BUG(unwritten, zeros)(1), from_one()); }

__global__ void unwritten_short_memset(int *counts, int n) { IDS;
  if (i < n) counts[i]++; // here
}
CASE(unwritten_short_memset) {
  int *counts = unwritten();
  HIP(hipMemset(counts, 0, BUG(N, N * sizeof(int))));
  unwritten_short_memset<<<4, 256>>>(counts, N);
}

__global__ void unwritten_short_upload(double *out, const double *in, int n) { IDS;
  if (i < n) out[i] = sqrt(in[i]); // here
}
CASE(unwritten_short_upload) {
  std::vector<double> host(N, 2);
  double *in = unwritten<double>();
  HIP(hipMemcpy(in, host.data(), N * sizeof(BUG(float, double)), hipMemcpyHostToDevice));
  unwritten_short_upload<<<4, 256>>>(zeros<double>(), in, N);
}

__global__ void unwritten_visited(int *out, const bool *visited) { IDS;
  if (!visited[t]) out[t] = t; // here
}
CASE(unwritten_visited) { unwritten_visited<<<1, 64>>>(zeros(), BUG(unwritten, zeros)<bool>()); }

__global__ void unwritten_sentinel(int *out, const int *parent) { IDS;
  if (parent[t] == -1) out[t] = t; // here
}
CASE(unwritten_sentinel) { unwritten_sentinel<<<1, 64>>>(zeros(), BUG(unwritten, zeros)()); }

__global__ void unwritten_label(int *out, const int *labels, int wanted) { IDS;
  if (labels[t] == wanted) out[t] = t; // here
}
CASE(unwritten_label) { unwritten_label<<<1, 64>>>(zeros(), BUG(unwritten, zeros)(), 42); }

__global__ void unwritten_after_copy(int *out, const int *in) { IDS;
  out[t] = in[t] * 3; // here
}
CASE(unwritten_after_copy) {
  int *copy = zeros();
  HIP(hipMemcpy(copy, BUG(unwritten, from_one)(), N * sizeof(int), hipMemcpyDeviceToDevice));
  unwritten_after_copy<<<1, 64>>>(zeros(), copy);
}

__global__ void unwritten_lds_bins(int *out, const int *in) { IDS;
  __shared__ int bins[256];
  for (int k = t; k < BUG(128, 256); k += 128) bins[k] = 0;
  __syncthreads();
  atomicAdd(&bins[in[t] * 7 % 256], 1); // here
  __syncthreads();
  out[t] = bins[t] + bins[t + 128]; // here
}
CASE(unwritten_lds_bins) { unwritten_lds_bins<<<1, 128>>>(zeros(), from_one()); }

__global__ void unwritten_tile_edge(float *c, const float *a, int n) {
  __shared__ float tile[16][16];
  int x = threadIdx.x, y = threadIdx.y;
  if (BUG(x < n, true)) tile[y][x] = x < n ? a[y * n + x] : 0;
  __syncthreads();
  float sum = 0;
  for (int k = 0; k < 16; k++) sum += tile[y][k] * a[k]; // here
  c[y * 16 + x] = sum; // here
}
CASE(unwritten_tile_edge) { unwritten_tile_edge<<<1, dim3(16, 16)>>>(zeros<float>(), from_one<float>(), 13); }

__global__ void unwritten_wave_sums(int *out, const int *in) { IDS;
  __shared__ int sums[32];
  if (t % warpSize == 0) sums[t / warpSize] = in[t];
  __syncthreads();
  int sum = t < BUG(32, blockDim.x / warpSize) ? sums[t] : 0; // here
  for (int step = 16; step; step /= 2) sum += __shfl_down(sum, step);
  if (t == 0) *out = sum;
}
CASE(unwritten_wave_sums) { unwritten_wave_sums<<<1, 256>>>(zeros(), from_one()); }

__global__ void unwritten_private_bins(int *out, const int *in, int n) { IDS;
  int bins[100] BUG(, = {});
  for (int k = 0; k < n; k++) bins[in[k + t] % 100]++; // here
  out[t] = bins[in[t] % 100]; // here
}
CASE(unwritten_private_bins) { unwritten_private_bins<<<1, 64>>>(zeros(), from_one(), 10); }

__global__ void unwritten_private_tail(float *out, const float *in, int n) { IDS;
  float window[80], sum = 0;
  for (int k = 0; k < n; k++) window[k] = in[t + k];
  for (int k = 0; k < BUG(n + 1, n); k++) sum += window[k] * window[n - 1 - k / 2]; // here
  out[t] = sum;
}
CASE(unwritten_private_tail) { unwritten_private_tail<<<1, 64>>>(zeros<float>(), from_one<float>(), 9); }

__global__ void race_transposed_tile(float *out, const float *in) {
  __shared__ float tile[16][17];
  int x = threadIdx.x, y = threadIdx.y;
  tile[y][x] = in[y * 16 + x]; // here
  BUG(, __syncthreads());
  out[y * 16 + x] = tile[x][y]; // here
}
CASE(race_transposed_tile) { race_transposed_tile<<<1, dim3(16, 16)>>>(zeros<float>(), from_one<float>()); }

__global__ void race_softmax(float *out, const float *in) { IDS;
  __shared__ float shared[128];
  shared[t] = in[t];
  __syncthreads();
  for (int step = 64; step; step /= 2) {
    if (t < step) shared[t] = fmaxf(shared[t], shared[t + step]);
    __syncthreads();
  }
  float most = shared[0]; // here
  BUG(, __syncthreads());
  shared[t] = in[t] - most; // here
  __syncthreads();
  out[t] = shared[127 - t];
}
CASE(race_softmax) { race_softmax<<<1, 128>>>(zeros<float>(), from_one<float>()); }

__global__ void race_lds_bytes(char *out, const char *in) { IDS;
  __shared__ char text[256];
  text[t] = in[t]; // here
  BUG(, __syncthreads());
  out[t] = text[255 - t]; // here
}
CASE(race_lds_bytes) { race_lds_bytes<<<1, 256>>>(zeros<char>(), from_one<char>()); }

__global__ void race_volatile_reduction(int *out, const int *in) { IDS;
  volatile __shared__ int sums[256];
  sums[t] = in[t];
  __syncthreads();
  for (int step = 128; step; step /= 2) {
    if (t < step) sums[t] += sums[t + step]; // here
    BUG(, __syncthreads());
  }
  if (t == 0) *out = sums[0];
}
CASE(race_volatile_reduction) { race_volatile_reduction<<<1, 256>>>(zeros(), from_one()); }

__global__ void race_lds_queue(int *out, const int *in) { IDS;
  __shared__ int queue[256], length;
  if (t == 0) length = 0;
  __syncthreads();
  queue[atomicAdd(&length, 1)] = in[t]; // here
  BUG(, __syncthreads());
  out[t] = queue[255 - t]; // here
}
CASE(race_lds_queue) { race_lds_queue<<<1, 256>>>(zeros(), from_one()); }

__global__ void race_lds_total_read_early(int *out, const int *in) { IDS;
  __shared__ int total;
  if (t == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, in[t]); // here
  BUG(, __syncthreads());
  if (t == 0) *out = total; // here
}
CASE(race_lds_total_read_early) { race_lds_total_read_early<<<1, 256>>>(zeros(), from_one()); }

__global__ void race_group_offset(int *out, int *next) { IDS;
  __shared__ int base;
  if (t == 0) base = atomicAdd(next, 128); // here
  BUG(, __syncthreads());
  out[(base + t) & 511] = i; // here
}
CASE(race_group_offset) { race_group_offset<<<4, 128>>>(zeros(), zeros(1)); }

__global__ void race_beside_compaction(int *out, int *length, int *sum, const int *in) { IDS;
  if (t == 0) {
    out[atomicAdd(length, 1)] = in[i];
    BUG(*sum += in[i], atomicAdd(sum, in[i])); // here
  }
}
CASE(race_beside_compaction) { race_beside_compaction<<<4, 64>>>(zeros(), zeros(1), zeros(1), from_one()); }

__global__ void race_beside_float_atomic(float *sum, int *count, const float *in) { IDS;
  if (t == 0) {
    atomicAdd(sum, in[i]);
    BUG(++*count, atomicAdd(count, 1)); // here
  }
}
CASE(race_beside_float_atomic) { race_beside_float_atomic<<<4, 64>>>(zeros<float>(1), zeros(1), from_one<float>()); }

__global__ void race_normalised_early(int *out, int *total, const int *in) { IDS;
  if (t == 0) atomicAdd(total, in[i]); // here
  __syncthreads();
  out[i] = in[i] * 100 / (1 + total[BUG(0, 1)]); // here
}
CASE(race_normalised_early) { race_normalised_early<<<4, 64>>>(zeros(), zeros(2), from_one()); }

__global__ void race_last_group(int *out, int *parts, unsigned *done, const int *in) { IDS;
  __shared__ bool last;
  if (t == 0) {
    parts[g] = in[i]; // here
    BUG(, __threadfence());
    last = atomicInc(done, gridDim.x) == gridDim.x - 1;
    BUG(, __threadfence());
  }
  __syncthreads();
  if (last && t < gridDim.x) atomicAdd(out, parts[t]); // here
}
CASE(race_last_group) { race_last_group<<<4, 128>>>(zeros(), zeros(), zeros<unsigned>(1), from_one()); }

__global__ void race_lock_without_fence(int *sum, int *lock) { IDS;
  if (t == 0) {
    while (atomicCAS(lock, 0, 1)) {}
    BUG(, __threadfence());
    *sum += g + 1; // here
    BUG(, __threadfence());
    atomicExch(lock, 0);
  }
}
CASE(race_lock_without_fence) { race_lock_without_fence<<<4, 64>>>(zeros(1), zeros(1)); }

__global__ void race_scatter(short *out, const int *in) { IDS;
  out[BUG(in[i] % 100, i)] = i; // here
}
CASE(race_scatter) { race_scatter<<<4, 64>>>(zeros<short>(), from_one()); }

__global__ void race_bit_set(unsigned *bits, const int *in) { IDS;
  if (t == 0) BUG(bits[0] |= 1 << in[g], atomicOr(bits, 1 << in[g])); // here
}
CASE(race_bit_set) { race_bit_set<<<4, 64>>>(zeros<unsigned>(), from_one()); }

__global__ void race_in_one_wave(int *bins, const int *in) { IDS;
  BUG(bins[in[t] % 4] += in[t], atomicAdd(&bins[in[t] % 4], in[t])); // here
}
CASE(race_in_one_wave) { race_in_one_wave<<<1, 32>>>(zeros(), from_one()); }

__global__ void race_global_in_group(int *out, int *staging) { IDS;
  staging[t] = t + 1; // here
  BUG(, __syncthreads());
  out[t] = staging[255 - t]; // here
}
CASE(race_global_in_group) { race_global_in_group<<<1, 256>>>(zeros(), zeros()); }

__device__ int hits;
__global__ void race_device_variable() { IDS;
  if (t == 0) BUG(hits += g + 1, atomicAdd(&hits, g + 1)); // here
}
CASE(race_device_variable) { race_device_variable<<<4, 64>>>(); }

__global__ void race_managed(int *sum) { IDS;
  if (t == 0) BUG(*sum += g + 1, atomicAdd(sum, g + 1)); // here
}
CASE(race_managed) {
  int *sum;
  HIP(hipMallocManaged(&sum, sizeof(int)));
  *sum = 0;
  race_managed<<<4, 64>>>(sum);
}

// Work on two streams, with an event between that nothing waits for. A busy host can keep one round's apart.
template <class First, class Second> void overlap(First first, Second second) {
  hipEvent_t event;
  HIP(hipEventCreate(&event));
  for (int round = 0; round < 8; round++) {
    first();
    HIP(hipEventRecord(event, stream(0)));
    BUG(, HIP(hipStreamWaitEvent(stream(1), event, 0)));
    second();
    HIP(hipDeviceSynchronize());
  }
}

__global__ void race_streams(int *out, const int *in) { IDS;
  out[t] = in[t] + 1; // here
}
CASE(race_streams) {
  int *first = from_one(), *second = zeros(), *third = zeros();
  overlap([&] { race_streams<<<1, 64, 0, stream(0)>>>(second, first); },
          [&] { race_streams<<<1, 64, 0, stream(1)>>>(third, second); });
}

__global__ void race_upload(int *out, const int *in) { IDS;
  out[t] = in[t] + 1; // here
}
CASE(race_upload) {
  int *host = pinned(), *in = zeros(LARGE), *out = zeros();
  overlap([&] { HIP(hipMemcpyAsync(in, host, 4 * LARGE, hipMemcpyHostToDevice, stream(0))); },
          [&] { race_upload<<<1, 64, 0, stream(1)>>>(out, in); });
}

__global__ void race_download(int *out) { IDS;
  out[t] = t + 1; // here
}
CASE(race_download) {
  int *host = pinned(), *out = zeros(LARGE);
  overlap([&] { race_download<<<1, 64, 0, stream(0)>>>(out); },
          [&] { HIP(hipMemcpyAsync(host, out, 4 * LARGE, hipMemcpyDeviceToHost, stream(1))); });
}

__global__ void barrier_under_the_guard(int *out, const int *in, int n) { IDS;
  __shared__ int tile[256];
  if (BUG(i < n, true)) {
    tile[t] = in[i];
    __syncthreads(); // here
    out[i] = tile[t ^ 1];
  }
}
CASE(barrier_under_the_guard) { barrier_under_the_guard<<<2, 256>>>(zeros(), from_one(), 384); }

__global__ void barrier_in_part_of_a_wave(int *out, const int *in, int n) { IDS;
  __shared__ int tile[256];
  if (BUG(i >= n, false)) return;
  tile[t] = in[i];
  __syncthreads(); // here
  out[i] = tile[t ^ 1];
}
CASE(barrier_in_part_of_a_wave) { barrier_in_part_of_a_wave<<<4, 256>>>(zeros(1024), from_one(1024), N); }

__global__ void barrier_in_a_stride_loop(int *out, const int *in, int n) { IDS;
  __shared__ int tile[128];
  for (int k = t; BUG(k, k - t) < n; k += 128) {
    tile[t] = in[k];
    __syncthreads(); // here
    out[k] = tile[t ^ 1];
    __syncthreads(); // here
  }
}
CASE(barrier_in_a_stride_loop) { barrier_in_a_stride_loop<<<1, 128>>>(zeros(), from_one(), 192); }

__global__ void barrier_after_a_break(int *out, const int *in) { IDS;
  for (int round = 0; round < 8; round++) {
    if (in[BUG(t, 0)] + round > 64) break;
    out[t] += round;
    __syncthreads(); // here
  }
}
CASE(barrier_after_a_break) { barrier_after_a_break<<<1, 128>>>(zeros(), from_one()); }
