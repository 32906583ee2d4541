// The time until a target region's result is on the host. The kernel is bare, since Debian's
// LLVM 22 lacks OpenMP's device library.
#include <stdio.h>

#include "meter.h"

int main(void) {
    float x = 3, y = 1;
#pragma omp target teams ompx_bare num_teams(1) thread_limit(1) map(to : x) map(tofrom : y)
    y += 2 * x;
    meter_stop_since_exec();
    printf("result %g\n", y);
    meter_report();
}
