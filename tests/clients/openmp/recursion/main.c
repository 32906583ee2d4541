// An unoptimised target region with real calls: to a recursive function and into another file.
// gcc prints: device: 2420
#include "../common.h"
#include "functions.h"

#pragma omp declare target
static int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
#pragma omp end declare target

int main(void) {
  check_offloading();
  const int expected[12] = {0, 1, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89};
  int numbers[12];
  long weight = 0;
#pragma omp target map(from : numbers, weight)
  {
#pragma omp parallel for
    for (int i = 0; i < 12; i++) numbers[i] = fibonacci(i);
    weight = weigh(numbers, 12);
    // Debian's clang has no C library for the GPU.
#ifndef __clang__
    printf("device: %ld\n", weight);
#endif
  }
  CHECK_EACH(12, numbers[i], expected[i]);
  CHECK(weight == weigh(expected, 12));
  return passed();
}
