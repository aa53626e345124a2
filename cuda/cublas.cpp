// Products through cuBLASLt, the interface of cuBLAS that fuses a bias and an activation.
// It is column-major, and sees each of our matrices transposed, so it is asked for c' = b' a'.
#include <cublasLt.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <reel/cuda/libraries.h>
#include <reel/gpu/elementwise.h>

#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <map>

namespace reel::cuda {
namespace {

using gpu::Product;
using std::int64_t;

struct CublasLt : Library {
  CublasLt() : Library("cuBLAS", toolkit_file("cublasLt")) {}

  REEL_FUNCTION(cublasLtGetVersion);
  REEL_FUNCTION(cublasLtGetStatusName);
  REEL_FUNCTION(cublasLtCreate);
  REEL_FUNCTION(cublasLtMatrixLayoutCreate);
  REEL_FUNCTION(cublasLtMatrixLayoutDestroy);
  REEL_FUNCTION(cublasLtMatrixLayoutSetAttribute);
  REEL_FUNCTION(cublasLtMatmulDescCreate);
  REEL_FUNCTION(cublasLtMatmulDescDestroy);
  REEL_FUNCTION(cublasLtMatmulDescSetAttribute);
  REEL_FUNCTION(cublasLtMatmulPreferenceCreate);
  REEL_FUNCTION(cublasLtMatmulPreferenceDestroy);
  REEL_FUNCTION(cublasLtMatmulPreferenceSetAttribute);
  REEL_FUNCTION(cublasLtMatmulAlgoGetHeuristic);
  REEL_FUNCTION(cublasLtMatmul);
};

const CublasLt& lt() { return loaded<CublasLt>(); }

void check(cublasStatus_t status, const char* action = "describe a product") {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string text = message("cuda: cuBLAS cannot ", action, ": ", lt().cublasLtGetStatusName(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw MemoryError(text);
  throw DeviceError(text);
}

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cublasStatus_t (*)(Handle)>;

template <class Handle, class Create, class... Arguments>
Owned<Handle> make(Create create, cublasStatus_t (*destroy)(Handle), Arguments... arguments) {
  Handle handle = nullptr;
  check(create(&handle, arguments...));
  return {handle, destroy};
}

// Each attribute has a size of its own, so the caller names the type.
template <class Value, class Setter, class Descriptor, class Attribute>
void set(Setter setter, const Descriptor& descriptor, Attribute attribute, std::type_identity_t<Value> value) {
  check(setter(descriptor.get(), attribute, &value, sizeof(Value)));
}

constexpr int64_t kLargest = std::numeric_limits<std::int32_t>::max();

// One of our matrices, as the column-major one that lies in the same memory.
struct Operand {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int64_t batch_stride = 0;
  int64_t alignment = 0;
  cublasOperation_t operation = CUBLAS_OP_N;  // what gives the transpose of ours

  auto operator<=>(const Operand&) const = default;
};

std::optional<Operand> operand_of(const Product& product, const gpu::Matrix& x, int64_t rows, int64_t columns) {
  const int64_t batch_stride = product.batches == 1 ? 0 : x.batch_stride;
  const int64_t alignment = alignment_of(x.data.offset | batch_stride * static_cast<int64_t>(size_of(product.dtype)));
  Operand operand{columns, rows, rows == 1 ? columns : x.row_stride, batch_stride, alignment, CUBLAS_OP_N};
  if ((columns != 1 && x.column_stride != 1) || operand.leading < operand.rows) {
    operand = {rows, columns, columns == 1 ? rows : x.column_stride, batch_stride, alignment, CUBLAS_OP_T};
    if ((rows != 1 && x.row_stride != 1) || operand.leading < operand.rows) return std::nullopt;
  }
  if (batch_stride < 0 || operand.leading > kLargest || operand.columns > kLargest) return std::nullopt;
  return operand;
}

// All that the choice of an algorithm depends on.
struct Problem {
  DType dtype = float32;
  int64_t batches = 1;
  Operand left;                // our b
  Operand right;               // our a
  Operand out;                 // our c
  int64_t bias_alignment = 0;  // 0 without a bias
  bool relu = false;

  auto operator<=>(const Problem&) const = default;
};

std::optional<Problem> problem_of(const Product& p) {
  const auto left = operand_of(p, p.b, p.k, p.n);
  const auto right = operand_of(p, p.a, p.m, p.k);
  const auto out = operand_of(p, p.c, p.m, p.n);
  if (!is_floating(p.dtype) || p.batches > kLargest || !left || !right || !out || out->operation != CUBLAS_OP_N) {
    return std::nullopt;
  }
  const int64_t bias_alignment = p.bias.handle != nullptr ? alignment_of(p.bias.offset) : 0;
  return Problem{p.dtype, p.batches, *left, *right, *out, bias_alignment, p.relu};
}

Owned<cublasLtMatrixLayout_t> layout_of(const Problem& problem, const Operand& x) {
  const cudaDataType_t type = problem.dtype == float16    ? CUDA_R_16F
                              : problem.dtype == bfloat16 ? CUDA_R_16BF
                              : problem.dtype == float32  ? CUDA_R_32F
                                                          : CUDA_R_64F;
  auto layout =
      make(lt().cublasLtMatrixLayoutCreate, lt().cublasLtMatrixLayoutDestroy, type, x.rows, x.columns, x.leading);
  const auto setter = lt().cublasLtMatrixLayoutSetAttribute;
  set<std::int32_t>(setter, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, problem.batches);
  set<int64_t>(setter, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, x.batch_stride);
  return layout;
}

Owned<cublasLtMatmulDesc_t> operation_of(const Problem& problem, bool allow_tf32) {
  const cublasComputeType_t compute = problem.dtype == float64                 ? CUBLAS_COMPUTE_64F
                                      : problem.dtype == float32 && allow_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                               : CUBLAS_COMPUTE_32F;
  auto operation = make(lt().cublasLtMatmulDescCreate, lt().cublasLtMatmulDescDestroy, compute,
                        problem.dtype == float64 ? CUDA_R_64F : CUDA_R_32F);
  const auto setter = lt().cublasLtMatmulDescSetAttribute;
  set<std::int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSA, problem.left.operation);
  set<std::int32_t>(setter, operation, CUBLASLT_MATMUL_DESC_TRANSB, problem.right.operation);
  const cublasLtEpilogue_t with_bias = problem.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
  const cublasLtEpilogue_t without = problem.relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
  set<std::uint32_t>(setter, operation, CUBLASLT_MATMUL_DESC_EPILOGUE,
                     problem.bias_alignment != 0 ? with_bias : without);
  // The search for an algorithm reads no more of this pointer than its alignment.
  set<void*>(setter, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, pointer_to(problem.bias_alignment));
  return operation;
}

Owned<cublasLtMatmulPreference_t> preference_of(const Problem& problem) {
  constexpr std::uint64_t kMostWorkspace = 32 << 20;  // what cuBLAS recommends from Hopper on
  auto preference = make(lt().cublasLtMatmulPreferenceCreate, lt().cublasLtMatmulPreferenceDestroy);
  const auto setter = lt().cublasLtMatmulPreferenceSetAttribute;
  set<std::uint64_t>(setter, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
  set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, problem.left.alignment);
  set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, problem.right.alignment);
  set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, problem.out.alignment);
  set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, problem.out.alignment);
  if (is_half(problem.dtype)) {
    // The other schemes round partial sums to 16 bits.
    set<std::uint32_t>(setter, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                       CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  }
  return preference;
}

struct Plan {
  Owned<cublasLtMatmulDesc_t> operation;
  Owned<cublasLtMatrixLayout_t> left;
  Owned<cublasLtMatrixLayout_t> right;
  Owned<cublasLtMatrixLayout_t> out;
  cublasLtMatmulHeuristicResult_t choice = {};
};

struct Multiplication {
  cublasLtHandle_t handle;
  std::shared_ptr<const Plan> plan;
  Product p;
  gpu::Buffer workspace;
  double scale;

  void operator()(CUstream stream) const {
    set<void*>(lt().cublasLtMatmulDescSetAttribute, plan->operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
               pointer_to(p.bias));
    const auto narrow_scale = static_cast<float>(scale);
    const void* alpha = p.dtype == float64 ? static_cast<const void*>(&scale) : &narrow_scale;
    const double beta = 0;  // also a float's zero
    const std::size_t bytes = plan->choice.workspaceSize;
    void* c = pointer_to(p.c.data);
    check(lt().cublasLtMatmul(handle, plan->operation.get(), alpha, pointer_to(p.b.data), plan->left.get(),
                              pointer_to(p.a.data), plan->right.get(), &beta, c, plan->out.get(), c, plan->out.get(),
                              &plan->choice.algo, bytes != 0 ? pointer_to(workspace) : nullptr, bytes, stream),
          "multiply");
  }
};

Product without_relu(Product product) {
  product.relu = false;
  return product;
}

// `bits` holds one element, in its lowest bytes.
bool is_nan(std::uint64_t bits, DType dtype) {
  if (dtype == float64) return std::isnan(std::bit_cast<double>(bits));
  if (dtype == float32) return std::isnan(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  return (bits & 0x7fffU) > (dtype == float16 ? 0x7c00U : 0x7f80U);
}

class Cublas final : public Vendor<Product> {
 public:
  explicit Cublas(const Setting& setting) : setting_(setting) { check(lt().cublasLtCreate(&handle_), "start"); }

  std::optional<std::size_t> workspace_for(const Product& product) override {
    const Shared plan = plan_for(product);
    if (plan == nullptr) return std::nullopt;
    const std::size_t bytes = plan->choice.workspaceSize;
    const std::optional<std::size_t> unfused = product.relu ? workspace_for(without_relu(product)) : bytes;
    return unfused ? std::max(bytes, *unfused) : unfused;
  }

  void run(const Product& p, gpu::Buffer workspace) override {
    if (!p.relu || relu_keeps_nan(p, workspace)) {
      setting_.submit(multiplication(p, workspace, 1));
      return;
    }
    setting_.submit(multiplication(without_relu(p), workspace, 1));
    const gpu::View c{p.c.data, p.dtype, {p.batches, p.m, p.n}, {p.c.batch_stride, p.c.row_stride, 1}};
    gpu::add_bias(gpu::queue_of(setting_.device), c, {{}, p.dtype, {}, {}}, true);
  }

 private:
  using Shared = std::shared_ptr<const Plan>;

  // Null if cuBLAS cannot serve.
  Shared plan_for(const Product& product) {
    const std::optional<Problem> problem = problem_of(product);
    if (!problem) return nullptr;
    if (const auto found = plans_.find(*problem); found != plans_.end()) return found->second;
    if (plans_.size() == kMostPlans) plans_.clear();
    Shared plan = plans_.emplace(*problem, make_plan(*problem)).first->second;
    logging::debug(message("cuda: cuBLAS ", plan != nullptr ? "takes" : "declines", " the ", product.dtype, " product ",
                           Shape{product.batches, product.m, product.n, product.k}));
    return plan;
  }

  std::unique_ptr<Plan> make_plan(const Problem& problem) const {
    auto plan =
        std::make_unique<Plan>(Plan{operation_of(problem, setting_.allow_tf32), layout_of(problem, problem.left),
                                    layout_of(problem, problem.right), layout_of(problem, problem.out)});
    int count = 0;
    const cublasStatus_t status = lt().cublasLtMatmulAlgoGetHeuristic(
        handle_, plan->operation.get(), plan->left.get(), plan->right.get(), plan->out.get(), plan->out.get(),
        preference_of(problem).get(), 1, &plan->choice, &count);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return nullptr;
    check(status, "choose an algorithm");
    if (count == 0 || plan->choice.state != CUBLAS_STATUS_SUCCESS) return nullptr;
    return plan;
  }

  Shared accepted(const Product& product) {
    Shared plan = plan_for(product);
    if (plan == nullptr) fail<DeviceError>("cuda: cuBLAS declines a product that it had taken");
    return plan;
  }

  Multiplication multiplication(const Product& p, gpu::Buffer workspace, double scale) {
    return {handle_, accepted(p), p, workspace, scale};
  }

  // reel's relu(NaN) is NaN, and cuBLAS does not say what its own gives. So each algorithm is tried once, scaled by
  // NaN.
  bool relu_keeps_nan(Product p, gpu::Buffer workspace) {
    const std::pair key(p.dtype, std::to_array(accepted(p)->choice.algo.data));
    if (const auto found = keeps_nan_.find(key); found != keeps_nan_.end()) return found->second;
    const auto release = [&](void* block) { setting_.runtime.free(block); };
    std::unique_ptr<void, decltype(release)> spare(nullptr, release);
    if (gpu::Keeper::of(setting_.runtime) != nullptr) {
      // Until the kept launches run, the output's memory may hold something else that they need.
      const int64_t offset = p.c.data.offset % 256;
      spare.reset(setting_.runtime.allocate(offset + p.batches * p.m * p.n * size_of(p.dtype)));
      if (spare == nullptr) return false;
      p.c.data = {spare.get(), offset};
    }
    multiplication(p, workspace, std::numeric_limits<double>::quiet_NaN())(setting_.stream.get());
    std::uint64_t first = 0;
    setting_.stream.download(&first, p.c.data, size_of(p.dtype));
    return keeps_nan_[key] = is_nan(first, p.dtype);
  }

  Setting setting_;
  cublasLtHandle_t handle_ = nullptr;
  std::map<Problem, Shared> plans_;
  std::map<std::pair<DType, std::array<std::uint64_t, 8>>, bool> keeps_nan_;
};

}  // namespace

std::unique_ptr<Vendor<Product>> open_cublas(const Setting& setting) { return std::make_unique<Cublas>(setting); }

std::string cublas_version() {
  const std::size_t version = lt().cublasLtGetVersion();
  return message(version / 10000, ".", version / 100 % 100);
}

}  // namespace reel::cuda
