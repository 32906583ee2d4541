#pragma once

#include <omp.h>

#include "../check.h"

// Both OpenMP runtimes would otherwise run a target region on the host and say nothing.
static inline void check_offloading(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  CHECK(omp_get_num_devices() == 1 && !on_host);
}
