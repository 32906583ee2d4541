// rocBLAS's matrix products. gemm.h has the usage.
#include <rocblas/rocblas.h>

#include "gemm.h"

template <class T>
constexpr rocblas_datatype TYPE = rocblas_datatype_invalid;
template <> constexpr auto TYPE<double> = rocblas_datatype_f64_r;
template <> constexpr auto TYPE<float> = rocblas_datatype_f32_r;
template <> constexpr auto TYPE<std::float16_t> = rocblas_datatype_f16_r;
template <> constexpr auto TYPE<std::bfloat16_t> = rocblas_datatype_bf16_r;
template <> constexpr auto TYPE<int8_t> = rocblas_datatype_i8_r;
template <> constexpr auto TYPE<int32_t> = rocblas_datatype_i32_r;

static rocblas_handle handle;

static rocblas_operation operation(bool transposes) {
  return transposes ? rocblas_operation_transpose : rocblas_operation_none;
}

// Where all three types are one, this runs the kernel that sgemm, dgemm or hgemm would.
template <class Factor, class Result, class Sum>
std::function<void()> prepare(const Product &p) {
  if (!handle) CHECK(!rocblas_create_handle(&handle));
  return [p] {
    Sum alpha = ALPHA, beta = BETA;
    CHECK(!rocblas_gemm_ex(handle, operation(p.transposes_a), operation(p.transposes_b), p.m, p.n,
                           p.k, &alpha, p.a, TYPE<Factor>, p.pitch_a(), p.b, TYPE<Factor>,
                           p.pitch_b(), &beta, p.c, TYPE<Result>, p.m, p.c, TYPE<Result>, p.m,
                           TYPE<Sum>, rocblas_gemm_algo_standard, 0, 0));
  };
}
