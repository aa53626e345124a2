// Convolution and its gradients through cuDNN's graph API.
#include <reel/core/internal/fail.h>
#include <reel/cuda/libraries.h>

#ifdef REEL_WITH_CUDNN

#include <cudnn.h>
#include <reel/core/internal/log.h>
#include <reel/gpu/elementwise.h>

#include <algorithm>
#include <array>
#include <limits>
#include <map>
#include <span>
#include <vector>

namespace reel::cuda {
namespace {

using gpu::Convolution;
using std::int64_t;
using Sizes = std::array<int64_t, 4>;
using Pair = std::array<int64_t, 2>;

struct CudnnGraph : Library {
  CudnnGraph() : Library("cuDNN", message("libcudnn.so.", CUDNN_MAJOR)) {}

  REEL_FUNCTION(cudnnGetVersion);
  REEL_FUNCTION(cudnnGetErrorString);
  REEL_FUNCTION(cudnnCreate);
  REEL_FUNCTION(cudnnSetStream);
  REEL_FUNCTION(cudnnBackendCreateDescriptor);
  REEL_FUNCTION(cudnnBackendDestroyDescriptor);
  REEL_FUNCTION(cudnnBackendSetAttribute);
  REEL_FUNCTION(cudnnBackendGetAttribute);
  REEL_FUNCTION(cudnnBackendFinalize);
  REEL_FUNCTION(cudnnBackendExecute);
};

const CudnnGraph& dnn() { return loaded<CudnnGraph>(); }

bool is_out_of_memory(cudnnStatus_t status) {
  return status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
}

void check(cudnnStatus_t status, const char* action = "describe a convolution") {
  if (status == CUDNN_STATUS_SUCCESS) return;
  const std::string text = message("cuda: cuDNN cannot ", action, ": ", dnn().cudnnGetErrorString(status));
  if (is_out_of_memory(status)) throw MemoryError(text);
  throw DeviceError(text);
}

using Raw = cudnnBackendDescriptor_t;

// Copies share the descriptor.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    Raw raw = nullptr;
    check(dnn().cudnnBackendCreateDescriptor(type, &raw));
    raw_.reset(raw, dnn().cudnnBackendDestroyDescriptor);
  }

  Raw get() const { return raw_.get(); }

  template <class T>
  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const T& value) {
    check(dnn().cudnnBackendSetAttribute(get(), name, type, 1, &value));
  }
  template <class T, std::size_t kCount>
  void set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, const std::array<T, kCount>& values) {
    check(dnn().cudnnBackendSetAttribute(get(), name, type, kCount, values.data()));
  }
  void set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, part.get());
  }

  // Returns how many values it gave; or, given no room, how many there are.
  template <class T>
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T* values, int64_t room) const {
    int64_t count = 0;
    check(dnn().cudnnBackendGetAttribute(get(), name, type, room, &count, values));
    return count;
  }

  cudnnStatus_t finalize() { return dnn().cudnnBackendFinalize(get()); }

 private:
  std::shared_ptr<void> raw_;
};

// False if cuDNN does not support what is described.
bool finalize(Descriptor& descriptor) {
  const cudnnStatus_t status = descriptor.finalize();
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status);
  return true;
}

// All that a plan depends on. The tensors are x, the weight and y, each with its channels last.
struct Problem {
  Convolution::Pass pass = Convolution::Pass::forward;
  DType dtype = float32;
  std::array<Sizes, 3> sizes = {};
  std::array<int64_t, 3> alignments = {};
  Pair stride = {};
  Pair padding = {};
  Pair dilation = {};

  auto operator<=>(const Problem&) const = default;
};

constexpr std::array<int64_t, 3> kTensorIds = {1, 2, 3};

Sizes sizes_of(const gpu::View& x) { return {x.shape[0], x.shape[1], x.shape[2], x.shape[3]}; }
Sizes channels_last(const Sizes& size) { return {size[1] * size[2] * size[3], 1, size[1] * size[3], size[1]}; }
int64_t count_of(const Sizes& size) { return size[0] * size[1] * size[2] * size[3]; }

// cuDNN finds the number of groups from the sizes.
Problem problem_of(const Convolution& c) {
  return {c.pass,
          c.x.dtype,
          {sizes_of(c.x), sizes_of(c.weight), sizes_of(c.y)},
          {alignment_of(c.x.data.offset), alignment_of(0), alignment_of(c.y.data.offset)},
          c.stride,
          c.padding,
          c.dilation};
}

// Its kernels index with 32 bits, also within the padded image.
bool fits(const Problem& p) {
  constexpr int64_t kLargest = std::numeric_limits<std::int32_t>::max();
  for (const int i : {0, 1}) {
    if (std::max({p.stride[i], p.dilation[i], p.sizes[0][2 + i] + 2 * p.padding[i]}) > kLargest) return false;
  }
  return std::ranges::all_of(p.sizes, [](const Sizes& size) { return count_of(size) <= kLargest; });
}

// The names that each pass gives to the same attributes.
struct Names {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t window;
  cudnnBackendAttributeName_t alpha;
  cudnnBackendAttributeName_t beta;
  std::array<cudnnBackendAttributeName_t, 3> tensors;
};

constexpr std::array<Names, 3> kNames = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
     {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}},
}};

cudnnDataType_t type_of(DType dtype) {
  if (is_half(dtype)) return dtype == float16 ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
  return dtype == float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_DOUBLE;
}

// The graph of one operation, after the descriptors that it is made of; nothing if it is not supported.
std::vector<Descriptor> describe_graph(const Problem& p, cudnnHandle_t handle) {
  const Names& names = kNames.at(static_cast<std::size_t>(p.pass));
  std::vector<Descriptor> parts;
  Descriptor operation(names.operation);
  for (std::size_t i = 0; i < kTensorIds.size(); ++i) {
    Descriptor& tensor = parts.emplace_back(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
    tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, kTensorIds[i]);
    tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type_of(p.dtype));
    tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, p.sizes[i]);
    tensor.set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, channels_last(p.sizes[i]));
    tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, p.alignments[i]);
    if (!finalize(tensor)) return {};
    operation.set(names.tensors[i], tensor);
  }

  Descriptor window(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  window.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, type_of(p.dtype == float64 ? float64 : float32));
  window.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION);
  window.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2});
  window.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, p.padding);
  window.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, p.padding);
  window.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, p.dilation);
  window.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, p.stride);
  if (!finalize(window)) return {};

  operation.set(names.window, window);
  if (p.dtype == float64) {
    operation.set(names.alpha, CUDNN_TYPE_DOUBLE, 1.0);
    operation.set(names.beta, CUDNN_TYPE_DOUBLE, 0.0);
  } else {
    operation.set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F);
    operation.set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
  }
  if (!finalize(operation)) return {};

  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
  graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  if (!finalize(graph)) return {};
  parts.insert(parts.end(), {window, operation, graph});
  return parts;
}

// Configurations of engines, the best first. Timing them would choose differently from run to run, and change bits.
std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor search(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  search.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
  search.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!finalize(search)) return {};
  std::vector<Raw> raw(search.read<Raw>(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, nullptr, 0));
  if (raw.empty()) return {};
  std::vector<Descriptor> found;
  for (Raw& slot : raw) slot = found.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  const int64_t count =
      search.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, raw.data(), raw.size());
  found.erase(found.begin() + std::min(count, std::ssize(found)), found.end());
  return found;
}

// Whether an engine gives the same bits each time, with the dtype's whole precision. The transforms of FFT and
// Winograd lose digits, and spread a NaN beyond its windows.
bool is_faithful(const Descriptor& configuration, bool allow_tensor_cores) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  Raw raw = engine.get();
  configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, &raw, 1);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes = {};
  const int64_t count =
      engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.data(), notes.size());
  for (const cudnnBackendNumericalNote_t note : std::span(notes).first(std::min(count, std::ssize(notes)))) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE:
        if (allow_tensor_cores) break;
        [[fallthrough]];
      case CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC:
      case CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS:
      case CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION:
      case CUDNN_NUMERICAL_NOTE_FFT:
      case CUDNN_NUMERICAL_NOTE_WINOGRAD: return false;
      default: break;
    }
  }
  return true;
}

struct Plan {
  std::vector<Descriptor> parts;  // what `execution` refers to, and so must outlive it
  Descriptor execution;
  int64_t workspace_bytes = 0;
};

// The workspace starts with the weight in cuDNN's order. cuDNN accepts the strides of reel's order, filters last,
// but documents only channels first and channels last.
int64_t reordered_bytes(const Convolution& c) {
  constexpr int64_t kAlignment = 256;
  const int64_t bytes = count_of(sizes_of(c.weight)) * static_cast<int64_t>(size_of(c.weight.dtype));
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

class Cudnn final : public Vendor<Convolution> {
 public:
  explicit Cudnn(const Setting& setting) : setting_(setting) {
    check(dnn().cudnnCreate(&handle_), "start");
    check(dnn().cudnnSetStream(handle_, setting.stream.get()), "take the stream");
  }

  // The bias and the activation are left to our kernel, whose ReLU is known to keep NaN.
  std::optional<std::size_t> workspace_for(const Convolution& c) override {
    const Shared plan = c.bias.handle == nullptr && !c.relu ? plan_for(c) : nullptr;
    if (plan == nullptr) return std::nullopt;
    return reordered_bytes(c) + plan->workspace_bytes;
  }

  void run(const Convolution& c, gpu::Buffer workspace) override {
    const Shared plan = plan_for(c);
    if (plan == nullptr) fail<DeviceError>("cuda: cuDNN declines a convolution that it had taken");
    gpu::Queue& queue = gpu::queue_of(setting_.device);
    const Sizes stride = channels_last(sizes_of(c.weight));
    const gpu::View weight{workspace, c.weight.dtype, c.weight.shape, {stride[0], stride[1], stride[2], stride[3]}};
    const bool writes_weight = c.pass == Convolution::Pass::weight_gradient;
    if (!writes_weight) gpu::copy(queue, weight, c.weight);

    Descriptor memory(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    memory.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, kTensorIds);
    memory.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
               std::array{pointer_to(c.x.data), pointer_to(weight.data), pointer_to(c.y.data)});
    memory.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
               plan->workspace_bytes != 0 ? pointer_to(workspace + reordered_bytes(c)) : nullptr);
    check(memory.finalize());
    setting_.submit([this, plan, memory](CUstream stream) { execute(*plan, memory, stream); });
    if (writes_weight) gpu::copy(queue, c.weight, weight);
  }

 private:
  using Shared = std::shared_ptr<const Plan>;

  // The handle is never left on a stream that is only there for a capture.
  void execute(const Plan& plan, const Descriptor& memory, CUstream stream) const {
    CUstream usual = setting_.stream.get();
    if (stream != usual) check(dnn().cudnnSetStream(handle_, stream), "take the stream");
    const cudnnStatus_t status = dnn().cudnnBackendExecute(handle_, plan.execution.get(), memory.get());
    if (stream != usual) check(dnn().cudnnSetStream(handle_, usual), "take the stream");
    check(status, "convolve");
  }

  // Null if cuDNN cannot serve.
  Shared plan_for(const Convolution& c) {
    const Problem problem = problem_of(c);
    if (const auto found = plans_.find(problem); found != plans_.end()) return found->second;
    if (plans_.size() == kMostPlans) {
      setting_.stream.synchronize();  // a plan may own the code of a queued kernel
      plans_.clear();
    }
    Shared plan = plans_.emplace(problem, fits(problem) ? make_plan(problem) : nullptr).first->second;
    logging::debug(message("cuda: cuDNN ", plan != nullptr ? "takes" : "declines", " pass ", static_cast<int>(c.pass),
                           " of the ", c.x.dtype, " convolution of ", c.x.shape, " by ", c.weight.shape));
    return plan;
  }

  std::unique_ptr<Plan> make_plan(const Problem& p) const {
    std::vector<Descriptor> parts = describe_graph(p, handle_);
    if (parts.empty()) return nullptr;
    // Room for an engine to copy its tensors into another layout.
    int64_t most_workspace = int64_t{256} << 20;
    for (const Sizes& size : p.sizes) most_workspace += 2 * count_of(size) * static_cast<int64_t>(size_of(p.dtype));

    for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      for (const Descriptor& configuration : suggestions(parts.back(), mode)) {
        if (!is_faithful(configuration, p.dtype != float32 || setting_.allow_tf32)) continue;
        Descriptor execution(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        execution.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_);
        execution.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
        // A suggestion may fail for many reasons of its own. Want of memory must not decide which engine runs.
        const cudnnStatus_t status = execution.finalize();
        if (is_out_of_memory(status)) check(status, "plan a convolution");
        if (status != CUDNN_STATUS_SUCCESS) continue;
        int64_t bytes = 0;
        execution.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, &bytes, 1);
        if (bytes > most_workspace) continue;
        parts.push_back(configuration);
        return std::make_unique<Plan>(Plan{std::move(parts), execution, bytes});
      }
    }
    return nullptr;
  }

  Setting setting_;
  cudnnHandle_t handle_ = nullptr;
  std::map<Problem, Shared> plans_;
};

}  // namespace

std::unique_ptr<Vendor<Convolution>> open_cudnn(const Setting& setting) { return std::make_unique<Cudnn>(setting); }

std::string cudnn_version() {
  const std::size_t version = dnn().cudnnGetVersion();
  return message(version / 10000, ".", version / 100 % 100);
}

}  // namespace reel::cuda

#else

namespace reel::cuda {

constexpr const char* kAbsent = "this build of reel was made without cuDNN's headers";

std::unique_ptr<Vendor<gpu::Convolution>> open_cudnn(const Setting& /*setting*/) { fail<DeviceError>(kAbsent); }
std::string cudnn_version() { fail<DeviceError>(kAbsent); }

}  // namespace reel::cuda

#endif
