// Checks and times a library's matrix products. The program that includes this calls the library.
//
//   program [--repeat COUNT] TYPE:LAYOUT:MxNxK...
//
// TYPE is one of those in `run_case`. LAYOUT has a letter for A and one for B: N, or T if it is
// transposed. Each product is compared with the CPU's, and then timed over COUNT more calls.
#pragma once

#include <string.h>
#include <time.h>

#include <functional>
#include <numeric>
#include <stdfloat>

#include "random_array.h"

// C = ALPHA * A * B + BETA * C. Powers of two keep the results exact.
constexpr int ALPHA = 2, BETA = -4;

// The matrices are in the GPU's memory, column by column.
struct Product {
  int m, n, k;
  bool transposes_a, transposes_b;
  void *a, *b, *c;

  int pitch_a() const { return transposes_a ? k : m; }
  int pitch_b() const { return transposes_b ? n : k; }
};

// Prepares the product, and returns a function that starts it. `Sum` is the type of the sums.
template <class Factor, class Result, class Sum>
std::function<void()> prepare(const Product &product);

template <class Factor, class Result>
std::vector<Result> multiply(const Product &p, const std::vector<Factor> &a,
                             const std::vector<Factor> &b, std::vector<Result> c) {
  std::vector<double> rows(a.size()), column(p.k);
  for (int row = 0; row < p.m; row++)
    for (int k = 0; k < p.k; k++)
      rows[row * p.k + k] = a[p.transposes_a ? row * p.k + k : k * p.m + row];
  for (int n = 0; n < p.n; n++) {
    for (int k = 0; k < p.k; k++) column[k] = b[p.transposes_b ? k * p.n + n : n * p.k + k];
    for (int row = 0; row < p.m; row++) {
      double sum = std::inner_product(column.begin(), column.end(), &rows[row * p.k], 0.0);
      c[n * p.m + row] = Result(ALPHA * sum + BETA * double(c[n * p.m + row]));
    }
  }
  return c;
}

static double seconds(clockid_t clock) {
  timespec now;
  CHECK(!clock_gettime(clock, &now));
  return now.tv_sec + now.tv_nsec * 1e-9;
}

// The elements are whole numbers up to `limit`, which is so small that no sum is rounded, in
// whatever order it is taken.
template <class Factor, class Result, class Sum>
void run(const char *name, Product product, int limit, int repeats) {
  std::minstd_rand random(1);
  RandomArray<Factor> a(product.m * product.k, limit, random);
  RandomArray<Factor> b(product.k * product.n, limit, random);
  RandomArray<Result> c(product.m * product.n, limit, random);
  product.a = a.device, product.b = b.device, product.c = c.device;
  auto start = prepare<Factor, Result, Sum>(product);
  start();
  std::vector<Result> actual = c.read(), expected = multiply(product, a.host, b.host, c.host);
  CHECK_EACH(actual.size(), actual[i], expected[i]);
  printf("%s is right\n", name);
  if (!repeats) return;

  double wall = seconds(CLOCK_MONOTONIC), cpu = seconds(CLOCK_PROCESS_CPUTIME_ID);
  for (int i = 0; i < repeats; i++) start();
  CHECK(!hipDeviceSynchronize());
  wall = seconds(CLOCK_MONOTONIC) - wall, cpu = seconds(CLOCK_PROCESS_CPUTIME_ID) - cpu;
  double work = 2e-9 * product.m * product.n * product.k * repeats;
  printf("%s: %.3f GFLOP/s, and %.3f by CPU time\n", name, work / wall, work / cpu);
}

static void run_case(const char *name, int repeats) {
  char type[16], layout[3] = {};
  Product p = {};
  int fields = sscanf(name, "%15[^:]:%2[NT]:%dx%dx%d", type, layout, &p.m, &p.n, &p.k);
  CHECK(fields == 5 && layout[1] && p.m > 0 && p.n > 0 && p.k > 0);
  p.transposes_a = layout[0] == 'T', p.transposes_b = layout[1] == 'T';
  using std::bfloat16_t, std::float16_t;
  if (!strcmp(type, "f64")) return run<double, double, double>(name, p, 1 << 21, repeats);
  if (!strcmp(type, "f32")) return run<float, float, float>(name, p, 100, repeats);
  if (!strcmp(type, "f16")) return run<float16_t, float16_t, float>(name, p, 3, repeats);
  if (!strcmp(type, "bf16")) return run<bfloat16_t, bfloat16_t, float>(name, p, 2, repeats);
  if (!strcmp(type, "i8")) return run<int8_t, int32_t, int32_t>(name, p, 127, repeats);
  // BLAS's hgemm, whose sums are in half precision too.
  if (!strcmp(type, "f16-sums")) return run<float16_t, float16_t, float16_t>(name, p, 3, repeats);
  printf("%s is not a type\n", type);
  exit(1);
}

int main(int count, char **words) {
  setlinebuf(stdout);
  // A thread that spins while it waits would count as the software GPU's CPU time.
  CHECK(!hipSetDeviceFlags(hipDeviceScheduleBlockingSync));
  bool is_timed = count > 2 && !strcmp(words[1], "--repeat");
  for (int i = is_timed ? 3 : 1; i < count; i++) run_case(words[i], is_timed ? atoi(words[2]) : 0);
  return passed();
}
