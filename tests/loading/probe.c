// probe [dlopen|dlmopen|linked LIBRARY FUNCTION]...: starts the runtime through each function, and
// prints the memory map.
#include <dlfcn.h>
#include <string.h>

#include "../clients/check.h"

typedef int Function(void);

int main(int count, char **words) {
  Function *shut_down = dlsym(RTLD_DEFAULT, "hsa_shut_down");
  for (int i = 1; i < count; i += 3) {
    void *library = !strcmp(words[i], "dlopen")    ? dlopen(words[i + 1], RTLD_NOW)
                    : !strcmp(words[i], "dlmopen") ? dlmopen(LM_ID_NEWLM, words[i + 1], RTLD_NOW)
                                                   : dlopen(NULL, RTLD_NOW);
    if (!library) puts(dlerror());
    CHECK(library && !((Function *)dlsym(library, words[i + 2]))());
  }
  // Each start has counted in the runtime that the program itself is given.
  for (int i = 1; i < count; i += 3) CHECK(!shut_down());
  CHECK(shut_down());

  FILE *map = fopen("/proc/self/maps", "r");
  for (int letter; (letter = getc(map)) != EOF;) putchar(letter);
  return passed();
}
