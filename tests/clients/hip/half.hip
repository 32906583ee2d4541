// Half precision, alone and in pairs, and packed integers. The inputs make every result exact.
#include <hip/hip_fp16.h>

#include <algorithm>

#include "common.h"

typedef short Shorts __attribute__((ext_vector_type(2)));
typedef _Float16 Halves __attribute__((ext_vector_type(2)));

struct Results {
  float sum, quotient, root, low, high, swapped, dot, mixed, rounded;
  int less, truncated, low_short, high_short, byte_dot;
};

__global__ void compute(const float *inputs, Results *out) {
  int i = thread_index();
  float x = inputs[i];
  __half a = __float2half(x), b = __int2half_rn(i % 5 + 1);
  __half2 pair = __halves2half2(a, b), fused = __hfma2(pair, __floats2half2_rn(2, -3), __half2half2(b));
  Shorts shorts = {short(i * 100), short(-i)};
  shorts = __builtin_elementwise_max(shorts * Shorts{3, 7} + Shorts{1, 2}, Shorts{500, -300}) >> Shorts{1, 0};
  Halves halves = {_Float16(x), _Float16(i % 5)};

  Results &r = out[i];
  r.sum = __half2float(__hadd(__hmul(a, b), b));
  r.quotient = __half2float(__hdiv(__hmul(a, b), b));
  r.root = __half2float(hsqrt(__hmul(b, b)));
  r.low = __low2float(fused);
  r.high = __high2float(fused);
  r.swapped = __low2float(__hsub2(__lowhigh2highlow(pair), pair));
  r.dot = __ockl_fdot2(halves, Halves{4, 0.5}, 1, false);
  r.mixed = fmaf(halves.x, halves.y, 0.001f);
  r.rounded = __half2float(__float2half(2048 + i));
  r.less = __hlt(a, b);
  r.truncated = __half2int_rz(a);
  r.low_short = shorts.x;
  r.high_short = shorts.y;
  r.byte_dot = amd_mixed_dot(make_uchar4(i, 2, 3, 200), make_uchar4(5, i, 7, 200), 9, false);
}

int main() {
  const int n = 96;
  auto x = tabulate<float>(n, [](int i) { return (i - 40) * 0.25f; });
  auto b = tabulate<float>(n, [](int i) { return i % 5 + 1; });
  Device<float> inputs(x);
  Device<Results> out(n);
  compute<<<1, n>>>(inputs.data, out.data);
  auto r = out.read();
  CHECK_EACH(n, r[i].sum, x[i] * b[i] + b[i]);
  CHECK_EACH(n, r[i].quotient, x[i]);
  CHECK_EACH(n, r[i].root, b[i]);
  CHECK_EACH(n, r[i].low, 2 * x[i] + b[i]);
  CHECK_EACH(n, r[i].high, -2 * b[i]);
  CHECK_EACH(n, r[i].swapped, b[i] - x[i]);
  CHECK_EACH(n, r[i].dot, 4 * x[i] + i % 5 * 0.5f + 1);
  CHECK_EACH(n, r[i].mixed, x[i] * (i % 5) + 0.001f);
  // Halves from 2048 on are two apart, and a tie goes to the even one.
  CHECK_EACH(n, r[i].rounded, 2048 + i + (i % 4 == 3) - (i % 4 == 1));
  CHECK_EACH(n, r[i].less, x[i] < b[i]);
  CHECK_EACH(n, r[i].truncated, int(x[i]));
  CHECK_EACH(n, r[i].low_short, std::max(i * 300 + 1, 500) >> 1);
  CHECK_EACH(n, r[i].high_short, std::max(2 - 7 * i, -300));
  CHECK_EACH(n, r[i].byte_dot, 7 * i + 21 + 40000 + 9);
  return passed();
}
