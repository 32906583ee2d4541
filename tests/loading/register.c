// Stands for rocprofiler-register, which passes the table on to a profiler.
#include <dlfcn.h>
#include <stdint.h>

int rocprofiler_register_library_api_table(const char *name, void *import, uint32_t version, void **tables,
                                           uint64_t count, uint64_t *id) {
  int (*pass_on)(const char *, uint64_t, uint64_t, void **, uint64_t) =
      dlsym(dlopen(PROFILER, RTLD_NOW), "rocprofiler_set_api_table");
  return pass_on(name, version, 0, tables, count);
}
