// Atomics across teams; barriers, single and critical sections and dynamic schedules within one.
#include "common.h"

int main(void) {
  check_offloading();
  int histogram[7] = {0};
  double total = 0;
#pragma omp target teams distribute parallel for num_teams(4) map(tofrom : histogram, total)
  for (int i = 0; i < 700; i++) {
#pragma omp atomic
    histogram[i % 7] += i % 7;
#pragma omp atomic
    total += 0.25;
  }
  CHECK_EACH(7, histogram[i], 100 * i);
  CHECK(total == 175);

  int threads = 0, entered = 0, saw_all = 0, squares[50];
#pragma omp target parallel num_threads(8) map(tofrom : threads, entered, saw_all) map(from : squares)
  {
#pragma omp single
    threads = omp_get_num_threads();
#pragma omp critical
    entered++;
#pragma omp barrier
#pragma omp atomic
    saw_all += entered == threads;
#pragma omp for schedule(dynamic, 2)
    for (int i = 0; i < 50; i++) squares[i] = i * i;
  }
  CHECK(threads > 1 && entered == threads && saw_all == threads);
  CHECK_EACH(50, squares[i], i * i);
  return passed();
}
