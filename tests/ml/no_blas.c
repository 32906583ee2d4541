// Stands in for hipBLAS and rocBLAS, to which ggml is linked, for cases that need neither.
// ggml starts rocBLAS 5.5 whatever it will run, and that loads some thousands of kernels.

#include <stdio.h>
#include <stdlib.h>

void rocblas_initialize(void) {}

int rocblas_get_version_string_size(size_t *size) {
    *size = 1;
    return 0;
}

int rocblas_get_version_string(char *text, size_t size) {
    snprintf(text, size, "%s", "");
    return 0;
}

#define ABSENT(name)                                                 \
    void name(void) {                                                \
        fputs("this case needs hipBLAS, for " #name "\n", stderr);   \
        abort();                                                     \
    }

ABSENT(hipblasCreate)
ABSENT(hipblasDestroy)
ABSENT(hipblasGemmBatchedEx)
ABSENT(hipblasGemmEx)
ABSENT(hipblasGemmStridedBatchedEx)
ABSENT(hipblasSetStream)
ABSENT(hipblasSgemm)
ABSENT(hipblasSgemmBatched)
ABSENT(hipblasSgemmStridedBatched)
ABSENT(hipblasStrsmBatched)
