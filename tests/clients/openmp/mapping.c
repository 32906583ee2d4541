// The device has its own copy of the data, which changes only when the program says so.
#include "common.h"

enum { n = 300000, part = 100 };

#pragma omp declare target
int offsets[3] = {10, 20, 30};
#pragma omp end declare target

struct Span {
  int count;
  int *items;
};

int main(void) {
  check_offloading();
  int *values = malloc(n * sizeof *values);
  for (int i = 0; i < n; i++) values[i] = i;

#pragma omp target data map(tofrom : values[0 : n])
  {
    values[0] = values[1] = -5;
    offsets[2] = 70;
#pragma omp target update to(values[1 : 1], offsets[2 : 1])
#pragma omp target parallel for
    for (int i = 0; i < part; i++) values[i] += offsets[i % 3];
    CHECK(values[2] == 2);
#pragma omp target update from(values[2 : 1])
    CHECK(values[2] == 72 && values[3] == 3);
  }
  CHECK(values[0] == 10 && values[1] == 15 && values[3] == 13);
  CHECK_EACH(n - part, values[part + i], part + i);
  int device = omp_get_default_device(), host = omp_get_initial_device();
  CHECK(!omp_target_is_present(values, device));

  struct Span span = {part, values + 1000};
  int *copy = omp_target_alloc(part * sizeof *copy, device);
#pragma omp target map(to : span, span.items[0 : part]) is_device_ptr(copy)
  for (int i = 0; i < span.count; i++) copy[i] = span.items[i] *= 2;
  CHECK(omp_target_memcpy(values, copy, (part - 1) * sizeof *copy, 0, sizeof *copy, host, device) == 0);
  omp_target_free(copy, device);
  CHECK_EACH(part - 1, values[i], 2 * (1001 + i));
  CHECK(span.items[1] == 1001);
  return passed();
}
