// The device's math library, in both precisions, against the host's.
#include <cmath>
#include <limits>

#include "common.h"

// The arguments are x in (0, 1) and y in (1, 90).
#define FUNCTIONS(F)                                                                                    \
  F(sin(y)) F(cos(y)) F(tan(x)) F(sin(y * 1048576)) F(asin(x)) F(acos(x)) F(atan(y)) F(atan2(x, -y))    \
  F(sinh(x)) F(cosh(x)) F(tanh(x)) F(asinh(y)) F(acosh(y)) F(atanh(x)) F(exp(-y / 2)) F(exp2(y))        \
  F(expm1(x)) F(log(y)) F(log2(x)) F(log10(y)) F(log1p(x)) F(pow(y, x)) F(sqrt(y)) F(cbrt(-y))          \
  F(hypot(x, y)) F(erf(x)) F(erfc(x)) F(tgamma(x)) F(lgamma(y * 4)) F(fmod(y, x)) F(remainder(y, x))    \
  F(floor(-y)) F(ceil(y)) F(round(y)) F(rint(y)) F(trunc(-y)) F(fma(x, y, x)) F(ldexp(x, int(y)))       \
  F(nextafter(x, y)) F(copysign(x, -y)) F(fmin(x, y)) F(fdim(y, x)) F(logb(y)) F(x / y)

#define NAME(expression) #expression,
#define STORE(expression) *out++ = expression;
const char *const names[] = {FUNCTIONS(NAME)};
const int functions = sizeof names / sizeof *names, n = 128;

template <typename T> __host__ __device__ void evaluate(T x, T y, T *out) {
  using namespace std;
  FUNCTIONS(STORE)
}

template <typename T> __global__ void on_device(const T *x, const T *y, T *out) {
  int i = thread_index();
  evaluate(x[i], y[i], out + i * functions);
}

template <typename T> void compare() {
  auto x = tabulate<T>(n, [](int i) { return (i + 0.7) / (n + 1); });
  auto y = tabulate<T>(n, [](int i) { return 1.1 + i * 37 % n * 0.69; });
  Device<T> device_x(x), device_y(y), out(n * functions);
  on_device<<<n / 64, 64>>>(device_x.data, device_y.data, out.data);
  auto found = out.read();
  for (int i = 0; i < n; i++) {
    T expected[functions];
    evaluate(x[i], y[i], expected);
    for (int f = 0; f < functions; f++) {
      // The device library promises 16 units in the last place at worst.
      T actual = found[i * functions + f], allowed = 16 * std::numeric_limits<T>::epsilon() * std::abs(expected[f]);
      if (std::abs(actual - expected[f]) <= allowed) continue;
      printf("%zu-byte %s at x = %a, y = %a is %a, not %a\n", sizeof(T), names[f], x[i], y[i], actual, expected[f]);
      exit(1);
    }
  }
}

int main() {
  compare<float>();
  compare<double>();
  return passed();
}
