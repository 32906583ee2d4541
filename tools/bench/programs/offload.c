// The time until a target region's result is on the host.
#include <stdio.h>

#include "meter.h"

int main(void) {
    float x = 3, y = 1;
#pragma omp target map(to : x) map(tofrom : y)
    y += 2 * x;
    meter_stop_since_exec();
    printf("result %g\n", y);
    meter_report();
}
