// Stands for HIP, which is linked to the runtime, and for RCCL, which opens it by name.
#include <dlfcn.h>

int hsa_init(void);

int start_linked(void) { return hsa_init(); }

int start_by_name(void) {
  void *runtime = dlopen("libhsa-runtime64.so", RTLD_NOW);
  return runtime ? ((int (*)(void))dlsym(runtime, "hsa_init"))() : -1;
}
