// A profiler as rocprofiler-register sees it, with the part of rocprofiler-sdk that takes the table.
#include <stdint.h>
#include <stdio.h>

static int (*get_info)(int, void *);

static int traced_get_info(int attribute, void *value) {
  printf("traced hsa_system_get_info(%d)\n", attribute);
  return get_info(attribute, value);
}

void *rocprofiler_configure(void) { return NULL; }

int rocprofiler_set_api_table(const char *name, uint64_t version, uint64_t instance, void ***tables, uint64_t count) {
  // The root and each part begin with a version of two words. This is the core's third function.
  void **slot = (void **)tables[0][2] + 2 + 2;
  get_info = *slot;
  *slot = traced_get_info;
  printf("got %lu table of %s\n", count, name);
  return 0;
}
