// The real cuDNN checks each descriptor, suggests engines and makes plans: in place of a handle, it is given the
// properties of an H100. Only running a plan is done here, from the attributes that were seen going by.
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>

#include "tests/cuda/double/machine.h"

struct cudnnContext {  // NOLINT(readability-identifier-naming): cudnn.h declares it
  CUcontext context = nullptr;
  CUstream stream = nullptr;
};

using namespace reel::test::fake;
using std::int64_t;
using Descriptor = cudnnBackendDescriptor_t;

namespace {

constexpr std::string_view kH100 = R"({
  "deviceName": "NVIDIA H100", "deviceVer": 900, "driverVer": 13000, "cudaDeviceId": 0, "pciDeviceId": 0,
  "multiProcessorCount": 132, "warpSize": 32, "maxCtasPerSM": 32, "maxThreadsPerBlock": 1024, "maxThreadsPerSM": 2048,
  "maxGridSize": [2147483647, 65535, 65535], "maxBlockSize": [1024, 1024, 64], "regsPerBlock": 65536,
  "maxRegistersPerSM": 65536, "maxSharedMemoryPerBlock": 49152, "maxSharedMemoryPerBlockOptin": 232448,
  "reservedSharedMemoryPerBlock": 1024, "totalGlobalMem": 85000000000, "l2CacheSize": 52428800,
  "smClockRateKHz": 1980000, "memClockRateKHz": 2619000, "isTccDriver": 0, "supportCoopLaunch": 1})";

// Null if this version of cuDNN writes a device's properties differently.
Descriptor properties() {
  static const auto made = []() -> Descriptor {
    Descriptor device = nullptr;
    const bool failed = REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, &device) ||
                        REAL(cudnnBackendSetAttribute)(device, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                                       CUDNN_TYPE_CHAR, kH100.size(), kH100.data()) ||
                        REAL(cudnnBackendFinalize)(device);
    return failed ? nullptr : device;
  }();
  return made;
}

[[maybe_unused]] const bool kAnnounced = (controls().can_plan_convolutions = [] { return properties() != nullptr; });

cudnnStatus_t give_properties(Descriptor descriptor, cudnnBackendAttributeName_t name) {
  Descriptor device = properties();
  return REAL(cudnnBackendSetAttribute)(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &device);
}

struct Record {
  cudnnBackendDescriptorType_t type = {};
  std::map<int, std::vector<char>> attributes = {};

  template <class T>
  std::vector<T> all(int name) const {
    require(attributes.contains(name), "a descriptor has all of its attributes");
    const std::vector<char>& bytes = attributes.at(name);
    std::vector<T> values(bytes.size() / sizeof(T));  // NOLINT(bugprone-sizeof-expression): T may be a handle
    std::memcpy(values.data(), bytes.data(), bytes.size());
    return values;
  }
  template <class T>
  T one(int name) const {
    return all<T>(name).at(0);
  }
  const Record& part(int name) const;
};

auto& records = *new std::map<Descriptor, Record>;

const Record& Record::part(int name) const {
  require(records.contains(one<Descriptor>(name)), "a descriptor outlives those that refer to it");
  return records.at(one<Descriptor>(name));
}

std::size_t size_of(cudnnBackendAttributeType_t type) {
  const bool is_wide = type == CUDNN_TYPE_HANDLE || type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE ||
                       type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
  return is_wide ? 8 : 4;
}

std::vector<cudnnBackendNumericalNote_t> notes_of(Descriptor configuration) {
  Descriptor engine = nullptr;
  int64_t count = 0;
  std::vector<cudnnBackendNumericalNote_t> notes(CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const auto get = REAL(cudnnBackendGetAttribute);
  const bool failed =
      REAL(cudnnBackendCreateDescriptor)(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) ||
      get(configuration, CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine) ||
      get(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), &count, notes.data()) ||
      REAL(cudnnBackendDestroyDescriptor)(engine);
  require(!failed, "a plan's engine is known");
  notes.resize(count);
  return notes;
}

struct Operand {
  Operand(const Record& tensor, const Record& pack)
      : size(tensor.all<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS)),
        stride(tensor.all<int64_t>(CUDNN_ATTR_TENSOR_STRIDES)) {
    const std::map<int, reel::DType> dtypes = {{CUDNN_DATA_HALF, reel::float16},
                                               {CUDNN_DATA_BFLOAT16, reel::bfloat16},
                                               {CUDNN_DATA_FLOAT, reel::float32},
                                               {CUDNN_DATA_DOUBLE, reel::float64}};
    dtype = dtypes.at(tensor.one<int>(CUDNN_ATTR_TENSOR_DATA_TYPE));
    const auto ids = pack.all<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
    const auto id = std::ranges::find(ids, tensor.one<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
    address = pack.all<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS).at(id - ids.begin());
    require(is_aligned(address, tensor.one<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT)),
            "a tensor is as aligned as it says");
    const std::vector<int64_t> first = {size[1] * size[2] * size[3], size[2] * size[3], size[3], 1};
    const std::vector<int64_t> last = {first[0], 1, size[1] * size[3], size[1]};
    require(stride == first || stride == last, "a convolution's tensors have their channels first or last");
  }

  int64_t at(int64_t n, int64_t c, int64_t h, int64_t w) const {
    return n * stride[0] + c * stride[1] + h * stride[2] + w * stride[3];
  }
  int64_t count() const { return size[0] * size[1] * size[2] * size[3]; }

  std::vector<int64_t> size;
  std::vector<int64_t> stride;
  reel::DType dtype = reel::float32;
  void* address = nullptr;
};

struct Convolution {
  std::vector<Operand> operands;  // x, w and y
  int written = 0;
  std::vector<int64_t> stride, padding, dilation;
  bool flips = false;
};

Convolution interpret(const Record& operation, const Record& pack) {
  // The attributes of x, w, y, the window, alpha and beta.
  std::array<int, 6> names = {
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA};
  Convolution c;
  c.written = 2;
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    names = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA};
    c.written = 0;
  } else if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR) {
    names = {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
             CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA};
    c.written = 1;
  }
  for (const int i : {0, 1, 2}) c.operands.emplace_back(operation.part(names[i]), pack);
  const auto number = [&](int name) {
    return c.operands[0].dtype == reel::float64 ? operation.one<double>(name) : operation.one<float>(name);
  };
  require(number(names[4]) == 1 && number(names[5]) == 0, "a convolution ignores what its output held");
  const Record& window = operation.part(names[3]);
  c.stride = window.all<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  c.padding = window.all<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  c.dilation = window.all<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
  c.flips = window.one<int>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) != CUDNN_CROSS_CORRELATION;
  return c;
}

// Each triple of elements that meet adds the product of two to the third.
void compute(const Convolution& c, CUcontext context, bool tf32) {
  std::vector<Numbers> memory;
  std::array<std::vector<double>, 3> values;
  for (const int i : {0, 1, 2}) {
    values[i] =
        memory.emplace_back(context, c.operands[i].address, c.operands[i].dtype, c.operands[i].count()).read(tf32);
  }
  std::ranges::fill(values[c.written], 0);
  const Operand& x = c.operands[0];
  const Operand& w = c.operands[1];
  const Operand& y = c.operands[2];
  const int64_t filters_in_group = w.size[0] / (x.size[1] / w.size[1]);
  const std::array steps = {x.stride[1], w.stride[1], int64_t{0}};
  const int out = c.written;
  const int left = (out + 1) % 3;
  const int right = (out + 2) % 3;
  for (int64_t cell = 0; cell < y.count(); ++cell) {
    const int64_t o = cell % y.size[1];
    const int64_t column = cell / y.size[1] % y.size[3];
    const int64_t row = cell / y.size[1] / y.size[3] % y.size[2];
    const int64_t n = cell / y.size[1] / y.size[3] / y.size[2];
    for (int64_t r = 0; r < w.size[2]; ++r) {
      for (int64_t s = 0; s < w.size[3]; ++s) {
        const int64_t i = row * c.stride[0] - c.padding[0] + (c.flips ? w.size[2] - 1 - r : r) * c.dilation[0];
        const int64_t j = column * c.stride[1] - c.padding[1] + (c.flips ? w.size[3] - 1 - s : s) * c.dilation[1];
        if (i < 0 || i >= x.size[2] || j < 0 || j >= x.size[3]) continue;
        const std::array at = {x.at(n, o / filters_in_group * w.size[1], i, j), w.at(o, 0, r, s),
                               y.at(n, o, row, column)};
        for (int64_t k = 0; k < w.size[1]; ++k) {
          values[out][at[out] + k * steps[out]] +=
              values[left][at[left] + k * steps[left]] * values[right][at[right] + k * steps[right]];
        }
      }
    }
  }
  for (int64_t i = 0; i < c.operands[out].count(); ++i) memory[out].write(i, values[out][i]);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's names

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  ENTER(cudnnStatus_t);
  if (current_context() == nullptr || properties() == nullptr) return CUDNN_STATUS_NOT_INITIALIZED;
  static auto& handles = *new std::deque<cudnnContext>;
  *handle = &handles.emplace_back(cudnnContext{current_context()});
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  ENTER(cudnnStatus_t);
  handle->stream = stream;
  return stream->context == handle->context ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type, Descriptor* descriptor) {
  ENTER(cudnnStatus_t);
  if (const cudnnStatus_t status = REAL(cudnnBackendCreateDescriptor)(type, descriptor)) return status;
  records[*descriptor] = {type};
  if (type != CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR) return CUDNN_STATUS_SUCCESS;
  return give_properties(*descriptor, CUDNN_ATTR_ENGINEHEUR_DEVICEPROP);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(Descriptor descriptor) {
  ENTER(cudnnStatus_t);
  require(records.erase(descriptor) == 1, "a descriptor is destroyed once");
  return REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

cudnnStatus_t cudnnBackendSetAttribute(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  ENTER(cudnnStatus_t);
  const char* bytes = static_cast<const char*>(values);
  records.at(descriptor).attributes[name].assign(bytes, bytes + count * size_of(type));
  if (name != CUDNN_ATTR_OPERATIONGRAPH_HANDLE && name != CUDNN_ATTR_EXECUTION_PLAN_HANDLE) {
    return REAL(cudnnBackendSetAttribute)(descriptor, name, type, count, values);
  }
  if (type != CUDNN_TYPE_HANDLE || count != 1) return CUDNN_STATUS_BAD_PARAM;
  require(records.at(descriptor).one<cudnnHandle_t>(name)->context == current_context(),
          "a handle of cuDNN is used on its own device");
  if (name == CUDNN_ATTR_OPERATIONGRAPH_HANDLE) return CUDNN_STATUS_SUCCESS;
  return give_properties(descriptor, CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP);
}

cudnnStatus_t cudnnBackendFinalize(Descriptor descriptor) {
  ENTER(cudnnStatus_t);
  if (records.at(descriptor).type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    if (const int status = enter("cudnnBackendFinalize of a plan")) return static_cast<cudnnStatus_t>(status);
  }
  return REAL(cudnnBackendFinalize)(descriptor);
}

cudnnStatus_t cudnnBackendGetAttribute(Descriptor descriptor, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t room, int64_t* count, void* values) {
  ENTER(cudnnStatus_t);
  // A configuration is of the graph that its search was given.
  for (int64_t i = 0; name == CUDNN_ATTR_ENGINEHEUR_RESULTS && i < room; ++i) {
    records.at(static_cast<Descriptor*>(values)[i]).attributes = records.at(descriptor).attributes;
  }
  return REAL(cudnnBackendGetAttribute)(descriptor, name, type, room, count, values);
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, Descriptor plan, Descriptor memory) {
  ENTER(cudnnStatus_t);
  const Record& pack = records.at(memory);
  const Record& record = records.at(plan);
  CUcontext context = handle->context;
  require(is_current(handle->stream) && record.one<cudnnHandle_t>(CUDNN_ATTR_EXECUTION_PLAN_HANDLE)->context == context,
          "a plan runs on its own device");
  const Record& graph =
      record.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  const Convolution convolution = interpret(graph.part(CUDNN_ATTR_OPERATIONGRAPH_OPS), pack);

  const auto notes = notes_of(record.one<Descriptor>(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG));
  controls().numerical_notes.insert(notes.begin(), notes.end());
  const bool tf32 = std::ranges::count(notes, CUDNN_NUMERICAL_NOTE_TENSOR_CORE) != 0;

  int64_t bytes = 0;
  int64_t count = 0;
  if (const cudnnStatus_t status = REAL(cudnnBackendGetAttribute)(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                                                                  CUDNN_TYPE_INT64, 1, &count, &bytes)) {
    return status;
  }
  void* workspace = pack.one<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  require(is_aligned(workspace, 128), "a workspace is aligned");
  handle->stream->work.emplace_back([=] {
    require(records.contains(plan), "a plan outlives its queued work");
    if (bytes != 0) std::memset(resolve(context, workspace, bytes), 0xff, bytes);
    compute(convolution, context, tf32);
  });
  return CUDNN_STATUS_SUCCESS;
}

// NOLINTEND(readability-identifier-naming)
