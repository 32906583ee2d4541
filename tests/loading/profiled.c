// Makes one call that a profiler can see, and says which of the profiling libraries are loaded.
#include <dlfcn.h>

#include "../clients/check.h"

int main(void) {
  int (*init)(void) = dlsym(RTLD_DEFAULT, "hsa_init");
  int (*get_info)(int, void *) = dlsym(RTLD_DEFAULT, "hsa_system_get_info");
  short major_version = 0;
  CHECK(!init() && !get_info(0, &major_version) && major_version == 1);
  if (dlopen("librocprofiler-register.so.0", RTLD_LAZY | RTLD_NOLOAD)) puts("register is loaded");
  if (dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD)) puts("C++ is loaded");
  return passed();
}
