// cuBLASLt's search and product. The descriptors are the real library's, and are read back from it.
#include <cublasLt.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tests/cuda/double/machine.h"

struct cublasLtContext {  // NOLINT(readability-identifier-naming): cublasLt.h declares it
  CUcontext context = nullptr;
};

using namespace reel::test::fake;
using std::int32_t;
using std::int64_t;

namespace {

template <class Value, class Getter, class Descriptor, class Attribute>
Value get(Getter getter, Descriptor descriptor, Attribute attribute) {
  Value value = {};
  std::size_t size = 0;
  require(getter(descriptor, attribute, &value, sizeof value, &size) == CUBLAS_STATUS_SUCCESS, "a descriptor is valid");
  return value;
}

// A column-major matrix, and how it is used.
struct Matrix {
  Matrix(cublasLtMatrixLayout_t layout, int32_t operation) : is_transposed(operation != CUBLAS_OP_N) {
    const auto getter = cublasLtMatrixLayoutGetAttribute;
    require(get<int32_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_ORDER) == CUBLASLT_ORDER_COL,
            "matrices are column-major");
    const std::map<int, reel::DType> dtypes = {{CUDA_R_16F, reel::float16},
                                               {CUDA_R_16BF, reel::bfloat16},
                                               {CUDA_R_32F, reel::float32},
                                               {CUDA_R_64F, reel::float64}};
    dtype = dtypes.at(get<int32_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_TYPE));
    rows = get<int64_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_ROWS);
    columns = get<int64_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_COLS);
    leading = get<int64_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_LD);
    batches = get<int32_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
    batch_stride = get<int64_t>(getter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
    is_valid = rows > 0 && columns > 0 && leading >= rows && batches > 0 && batch_stride >= 0;
    if (is_transposed) std::swap(rows, columns);
  }

  int64_t at(int64_t batch, int64_t i, int64_t j) const {
    return batch * batch_stride + (is_transposed ? j + i * leading : i + j * leading);
  }
  Numbers in(CUcontext context, const void* address) const {
    return {context, address, dtype, at(batches - 1, rows - 1, columns - 1) + 1};
  }

  bool is_transposed;
  bool is_valid = false;
  reel::DType dtype = reel::float32;
  int64_t rows = 0, columns = 0, leading = 0, batches = 0, batch_stride = 0;
};

// d = epilogue(alpha a b)
struct Product {
  Product(cublasLtMatmulDesc_t operation, cublasLtMatrixLayout_t left, cublasLtMatrixLayout_t right,
          cublasLtMatrixLayout_t out)
      : a(left, get<int32_t>(cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSA)),
        b(right, get<int32_t>(cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_TRANSB)),
        d(out, CUBLAS_OP_N),
        compute(get<int32_t>(cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_COMPUTE_TYPE)),
        scale(get<int32_t>(cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_SCALE_TYPE)),
        epilogue(get<int32_t>(cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_EPILOGUE)),
        bias(get<void*>(cublasLtMatmulDescGetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER)) {}

  bool has_bias() const { return (epilogue & CUBLASLT_EPILOGUE_BIAS) != 0; }

  bool is_valid() const {
    const bool types_fit =
        d.dtype == reel::float64
            ? compute == CUBLAS_COMPUTE_64F && scale == CUDA_R_64F
            : scale == CUDA_R_32F && (compute == CUBLAS_COMPUTE_32F ||
                                      (compute == CUBLAS_COMPUTE_32F_FAST_TF32 && d.dtype == reel::float32));
    return types_fit && a.is_valid && b.is_valid && d.is_valid && a.dtype == d.dtype && b.dtype == d.dtype &&
           a.rows == d.rows && b.columns == d.columns && a.columns == b.rows && a.batches == d.batches &&
           b.batches == d.batches && (!has_bias() || bias != nullptr);
  }

  Matrix a, b, d;
  int32_t compute, scale, epilogue;
  const void* bias;
};

// What the search has relied on. It lies in the algorithm's opaque bytes.
struct Algorithm {
  std::uint64_t a_alignment, b_alignment, d_alignment, bias_alignment, workspace_bytes, relu_keeps_nan;
};

void compute(const Product& p, const Algorithm& algorithm, double alpha, const std::vector<double>& a,
             const std::vector<double>& b, const std::vector<double>& bias, const Numbers& d) {
  for (int64_t batch = 0; batch < p.d.batches; ++batch) {
    for (int64_t j = 0; j < p.d.columns; ++j) {
      for (int64_t i = 0; i < p.d.rows; ++i) {
        double sum = 0;
        for (int64_t k = 0; k < p.a.columns; ++k) sum += a[p.a.at(batch, i, k)] * b[p.b.at(batch, k, j)];
        sum = alpha * sum + (bias.empty() ? 0 : bias[i]);
        const bool clips = sum < 0 || (std::isnan(sum) && algorithm.relu_keeps_nan == 0);
        d.write(p.d.at(batch, i, j), (p.epilogue & CUBLASLT_EPILOGUE_RELU) != 0 && clips ? 0 : sum);
      }
    }
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  ENTER(cublasStatus_t);
  if (current_context() == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  static auto& handles = *new std::deque<cublasLtContext>;
  *handle = &handles.emplace_back(cublasLtContext{current_context()});
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[], int* count) {
  ENTER(cublasStatus_t);
  require(handle->context == current_context(), "a handle of cuBLAS is used on its own device");
  const Product product(operation, a, b, d);
  if (wanted <= 0 || !product.is_valid()) return CUBLAS_STATUS_INVALID_VALUE;
  const auto getter = cublasLtMatmulPreferenceGetAttribute;
  const auto bias = reinterpret_cast<std::uintptr_t>(product.bias) | 256;
  const auto room = get<std::uint64_t>(getter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  // Which products want a workspace is arbitrary, so that some do and some do not.
  const std::uint64_t wish = product.epilogue == CUBLASLT_EPILOGUE_BIAS ? 4096 : product.a.columns % 2 * 1024;
  const Algorithm algorithm{get<std::uint32_t>(getter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES),
                            get<std::uint32_t>(getter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES),
                            get<std::uint32_t>(getter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES),
                            bias & -bias,
                            std::min(room, wish),
                            controls().relu_keeps_nan};
  results[0] = {};
  std::memcpy(&results[0].algo, &algorithm, sizeof algorithm);
  results[0].workspaceSize = algorithm.workspace_bytes;
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation, const void* alpha, const void* a,
                              cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
                              const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen, void* workspace,
                              std::size_t workspace_bytes, cudaStream_t stream) {
  ENTER(cublasStatus_t);
  CUcontext context = handle->context;
  require(context == current_context() && is_current(stream), "a handle of cuBLAS is used on its own device");
  const Product p(operation, a_layout, b_layout, d_layout);
  Algorithm algorithm = {};
  std::memcpy(&algorithm, chosen, sizeof algorithm);
  if (!p.is_valid() || workspace_bytes < algorithm.workspace_bytes) return CUBLAS_STATUS_INVALID_VALUE;
  require(is_aligned(a, algorithm.a_alignment) && is_aligned(b, algorithm.b_alignment) &&
              is_aligned(d, algorithm.d_alignment) && is_aligned(p.bias, algorithm.bias_alignment) &&
              is_aligned(workspace, 256),
          "a product's memory is as aligned as the search was told");
  const auto number = [&](const void* value) {
    return p.scale == CUDA_R_64F ? *static_cast<const double*>(value) : *static_cast<const float*>(value);
  };
  require(number(beta) == 0 && c == d && c_layout == d_layout, "a product ignores what its output held");

  stream->work.emplace_back([=, scale = number(alpha)] {
    if (workspace_bytes != 0) std::memset(resolve(context, workspace, workspace_bytes), 0xff, workspace_bytes);
    const bool tf32 = p.compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    const auto bias = p.has_bias() ? Numbers(context, p.bias, p.d.dtype, p.d.rows).read() : std::vector<double>();
    compute(p, algorithm, scale, p.a.in(context, a).read(tf32), p.b.in(context, b).read(tf32), bias,
            p.d.in(context, d));
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
