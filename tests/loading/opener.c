// A library that opens its neighbour, which only its own RUNPATH and $ORIGIN lead to.
#include <dlfcn.h>

int open_neighbour(void) {
  const char *names[] = {"libneighbour.so", "$ORIGIN/near/libother.so"};
  for (int i = 0; i < 2; i++)
    if (!dlmopen(LM_ID_NEWLM, names[i], RTLD_NOW) || !dlopen(names[i], RTLD_NOW)) return -1;
  return ((int (*)(void))dlsym(RTLD_DEFAULT, "hsa_init"))();
}
