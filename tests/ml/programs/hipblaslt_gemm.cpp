// hipBLASLt's matrix products, each with the kernel that it recommends. gemm.h has the usage.
#include <hipblaslt/hipblaslt.h>

#include "gemm.h"

template <class T>
constexpr hipDataType TYPE = HIPBLASLT_DATATYPE_INVALID;
template <> constexpr auto TYPE<double> = HIP_R_64F;
template <> constexpr auto TYPE<float> = HIP_R_32F;
template <> constexpr auto TYPE<std::float16_t> = HIP_R_16F;
template <> constexpr auto TYPE<std::bfloat16_t> = HIP_R_16BF;
template <> constexpr auto TYPE<int8_t> = HIP_R_8I;
template <> constexpr auto TYPE<int32_t> = HIP_R_32I;

template <class T>
constexpr hipblasComputeType_t COMPUTATION = HIPBLAS_COMPUTE_16F;
template <> constexpr auto COMPUTATION<double> = HIPBLAS_COMPUTE_64F;
template <> constexpr auto COMPUTATION<float> = HIPBLAS_COMPUTE_32F;
template <> constexpr auto COMPUTATION<int32_t> = HIPBLAS_COMPUTE_32I;

static hipblasLtHandle_t handle;

static hipblasLtMatrixLayout_t layout(hipDataType type, int rows, int columns, bool transposes) {
  if (transposes) std::swap(rows, columns);
  hipblasLtMatrixLayout_t layout;
  CHECK(!hipblasLtMatrixLayoutCreate(&layout, type, rows, columns, rows));
  return layout;
}

static void set_operation(hipblasLtMatmulDesc_t description, hipblasLtMatmulDescAttributes_t factor,
                          bool transposes) {
  hipblasOperation_t operation = transposes ? HIPBLAS_OP_T : HIPBLAS_OP_N;
  CHECK(!hipblasLtMatmulDescSetAttribute(description, factor, &operation, sizeof operation));
}

template <class Factor, class Result, class Sum>
std::function<void()> prepare(const Product &p) {
  if (!handle) CHECK(!hipblasLtCreate(&handle));
  hipblasLtMatmulDesc_t description;
  CHECK(!hipblasLtMatmulDescCreate(&description, COMPUTATION<Sum>, TYPE<Sum>));
  set_operation(description, HIPBLASLT_MATMUL_DESC_TRANSA, p.transposes_a);
  set_operation(description, HIPBLASLT_MATMUL_DESC_TRANSB, p.transposes_b);
  auto a = layout(TYPE<Factor>, p.m, p.k, p.transposes_a);
  auto b = layout(TYPE<Factor>, p.k, p.n, p.transposes_b);
  auto c = layout(TYPE<Result>, p.m, p.n, false);

  hipblasLtMatmulPreference_t preference;
  CHECK(!hipblasLtMatmulPreferenceCreate(&preference));
  hipblasLtMatmulHeuristicResult_t best;
  int kernels = 0;
  CHECK(!hipblasLtMatmulAlgoGetHeuristic(handle, description, a, b, c, c, preference, 1, &best,
                                         &kernels));
  CHECK(kernels == 1);
  return [=] {
    Sum alpha = ALPHA, beta = BETA;
    CHECK(!hipblasLtMatmul(handle, description, &alpha, p.a, a, p.b, b, &beta, p.c, c, p.c, c,
                           &best.algo, nullptr, 0, nullptr));
  };
}
