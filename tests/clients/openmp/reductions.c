// Reductions within a team and across teams.
#include "common.h"

enum { n = 5000 };

// GCC gives each thread a whole wave. Sixteen of them, its default, would need more registers
// for this loop than a compute unit of gfx1030 has.
#ifdef __clang__
#define THREADS 256
#else
#define THREADS 8
#endif

int main(void) {
  check_offloading();
  static int values[n];
  for (int i = 0; i < n; i++) values[i] = i * 37 % n - 100;

  long sum = 0;
  double halves = 0;
  int high = -1000, low = 1000;
#pragma omp target teams distribute parallel for num_teams(6) thread_limit(THREADS) map(to : values) \
    reduction(+ : sum, halves) reduction(max : high) reduction(min : low)
  for (int i = 0; i < n; i++) {
    sum += values[i];
    halves += values[i] * 0.5;
    high = values[i] > high ? values[i] : high;
    low = values[i] < low ? values[i] : low;
  }
  CHECK(sum == (long)n * (n - 1) / 2 - 100 * n && halves == sum * 0.5);
  CHECK(high == n - 101 && low == -100);

  unsigned bits = 0;
  float product = 1;
#pragma omp target parallel for reduction(| : bits) reduction(* : product) map(tofrom : bits, product)
  for (int i = 0; i < 100; i++) {
    bits |= 1u << i % 12;
    product *= i % 10 ? 1 : 2;
  }
  CHECK(bits == 0xfff && product == 1024);
  return passed();
}
