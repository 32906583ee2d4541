// Target regions that run as tasks, ordered only by their dependences.
#include "common.h"

enum { n = 1000 };

static int a[n], b[n], c[n];

int main(void) {
  check_offloading();
#pragma omp target enter data map(alloc : a, b, c)
  for (int round = 1; round <= 3; round++) {
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp target teams distribute parallel for num_teams(2) nowait depend(out : a)
      for (int i = 0; i < n; i++) a[i] = i * round;
#pragma omp target teams distribute parallel for num_teams(2) nowait depend(out : b)
      for (int i = 0; i < n; i++) b[i] = i % 9;
#pragma omp target teams distribute parallel for num_teams(2) nowait depend(in : a, b) depend(out : c)
      for (int i = 0; i < n; i++) c[i] = a[i] - b[i];
#pragma omp target update from(c) nowait depend(inout : c)
#pragma omp taskwait
    }
    CHECK_EACH(n, c[i], i * round - i % 9);
  }
#pragma omp target exit data map(delete : a, b, c)
  return passed();
}
