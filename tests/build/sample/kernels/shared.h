#include <hip/hip_runtime.h>

// Both HIP files instantiate it.
namespace maths {
template <typename T, int N> __global__ void add(T *x) { x[threadIdx.x] += N; }
template __global__ void add<float, -2>(float *);
}
