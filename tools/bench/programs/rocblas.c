// Preloaded into a program that uses rocBLAS. It ends the program once its first product is done.
#include <dlfcn.h>
#include <unistd.h>

#include "meter.h"

// All 24 arguments are integers or pointers.
#define EIGHT(type, name)                                                                          \
    type name##0, type name##1, type name##2, type name##3, type name##4, type name##5,            \
        type name##6, type name##7
#define ARGUMENTS(type) EIGHT(type, a), EIGHT(type, b), EIGHT(type, c)

int rocblas_gemm_ex(ARGUMENTS(long)) {
    int (*next)(ARGUMENTS(long)) = dlsym(RTLD_NEXT, "rocblas_gemm_ex");
    int (*synchronize)(void) = dlsym(RTLD_NEXT, "hipDeviceSynchronize");
    if (next(ARGUMENTS()) || synchronize())
        _exit(1);
    meter_stop_since_exec();
    meter_report();
    _exit(0);
}
