#include "shared.h"

#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>

enum class Mode : short { forward, backward = -3 };
struct Empty {};
struct Base { int first; };
struct Options : Empty, Base {
    static const int absent = 1;
    bool flag;
    double scale;
    const float *table;
    Mode mode;
    unsigned bits : 3;
    union { int whole; float real; } either;
    float3 corners[2];
};
struct __attribute__((packed)) Packed { char tag; int value; };
struct Span { const int *data; };
struct Own { int a, b; };
struct Hidden;
struct alignas(32) Wide { int value; };
struct Bits { unsigned low : 3; };
struct __attribute__((packed)) Tight { char tag; Bits bits; short last; };
namespace narrow { typedef unsigned size_t; }

extern "C" __global__ void layouts(Wide, Tight, Bits *, const narrow::size_t *) {}

extern "C" __global__ void structs(Options o, Packed p, Empty, Span s, Own own, double *out) {
    double all[] = {1.0 * o.first, 1.0 * o.flag, o.scale, o.table[1], 1.0 * (short)o.mode, 1.0 * o.bits,
                    1.0 * o.either.whole, o.corners[1].z, 1.0 * p.value, 1.0 * s.data[0], 1.0 * own.b};
    out[threadIdx.x] = all[threadIdx.x];
}

extern "C" __global__ void numbers(bool, signed char, unsigned short, long long, size_t, Mode, float4, dim3,
                                   __half, _Float16, hip_bfloat16) {}

extern "C" __global__ void pointers(const float3 *, __half2 *, const void *, float *const *, const bool *,
                                    const Own &, const int (*)[2][3], Hidden *, float *__restrict__ const) {}

extern "C" __global__ void cast_away(const int *__restrict__ x) { *const_cast<int *>(x) = 1; }

extern "C" __global__ void reverse(int *x) {
    extern __shared__ int copy[];
    copy[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = copy[blockDim.x - 1 - threadIdx.x];
}

extern "C" __global__ void print_hip(int n) { printf("hip %d\n", n); }
