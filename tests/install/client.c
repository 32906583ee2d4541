// Finds the runtime as libgomp does, and prints the status of its start and the file that it is in.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>

int main(void) {
    void *library = dlopen("libhsa-runtime64.so.1", RTLD_NOW);
    if (!library) {
        puts(dlerror());
        return 1;
    }
#ifdef __GLIBC__
    int (*start)(void) = dlvsym(library, "hsa_init", "ROCR_1");
#else
    int (*start)(void) = dlsym(library, "hsa_init");
#endif
    Dl_info found;
    dladdr(start, &found);
    int status = start();
    printf("%d %s\n", status, found.dli_fname);
    return status != 0;
}
