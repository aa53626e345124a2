// How an op is declared: once, with everything that the dispatcher, the tape and the back ends need to know.
#pragma once

#include <reel/core/tensor.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <type_traits>
#include <vector>

namespace reel {

struct Op;

/// A list that is borrowed for the length of a call.
template <class T>
class Borrowed {
 public:
  constexpr Borrowed() = default;
  constexpr Borrowed(const T* items, int count) : items_(items), size_(count) {}
  constexpr Borrowed(std::initializer_list<T> items) : Borrowed(items.begin(), static_cast<int>(items.size())) {}
  Borrowed(const std::vector<T>& items) : Borrowed(items.data(), static_cast<int>(items.size())) {}

  /// As for a vector.
  constexpr int size() const { return size_; }
  constexpr const T* begin() const { return items_; }
  constexpr const T* end() const { return items_ + size_; }
  constexpr const T& operator[](int i) const { return items_[i]; }

 private:
  const T* items_ = nullptr;
  int size_ = 0;
};

/// An op's input, passed without touching its reference count.
class TensorRef {
 public:
  TensorRef(const Tensor& tensor) : tensor_(&tensor) {}
  const Tensor& operator*() const { return *tensor_; }
  const Tensor* operator->() const { return tensor_; }

 private:
  const Tensor* tensor_;
};

/// A plain argument of an op. Lists are borrowed.
class Attr {
 public:
  /// What it holds. A flag is an integer.
  enum class Kind : std::uint8_t { integer, real, dtype, device, ints, shape };

  /// One for each kind.
  template <std::integral Integer>
  Attr(Integer value) : Attr(Dim(value)) {}
  Attr(Dim value) : kind_(Kind::integer), dim_(value) {}
  Attr(double value) : kind_(Kind::real), real_(value) {}
  Attr(DType value) : kind_(Kind::dtype), dtype_(value) {}
  Attr(Device value) : kind_(Kind::device), device_(value) {}
  Attr(const Strides& value) : kind_(Kind::ints), ints_(&value) {}
  Attr(const Shape& value) : kind_(Kind::shape), shape_(&value) {}

  /// The value. The dispatcher has checked the kind against the op's schema.
  Kind kind() const { return kind_; }
  Dim dim() const { return dim_; }
  std::int64_t integer() const { return dim_; }
  bool flag() const { return dim_ != 0; }
  double real() const { return real_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const Strides& ints() const { return *ints_; }
  const Shape& shape() const { return *shape_; }

 private:
  Kind kind_;
  union {
    Dim dim_;
    double real_;
    DType dtype_;
    Device device_;
    const Strides* ints_;
    const Shape* shape_;
  };
};

/// One attribute in an op's schema.
struct AttrSpec {
  const char* name;
  Attr::Kind kind;
};

/// The tensors and the attributes of a call.
using Inputs = Borrowed<TensorRef>;
using Attrs = Borrowed<Attr>;

/// One use of an op.
struct Call {
  const Op& op;
  Inputs inputs;
  Attrs attrs;

  /// Input `i`, which may be undefined if it is optional.
  const Tensor& input(int i) const { return *inputs[i]; }
};

/// An order of the elements in memory.
enum class Layout : std::uint8_t {
  any,
  contiguous,
  channels_last,  ///< [N, C, H, W] stored as N, H, W, C.
  filters_last,   ///< A weight [O, I, ...] stored as ..., I, O.
};

/// The most outputs that an op can have.
inline constexpr int kMaxOutputs = 4;

/// An op's results. The shape rule declares them, and the dispatcher then gives them memory.
class Outputs {
 public:
  Outputs() = default;
  Outputs(Tensor only) : size_(1) { tensors_[0] = std::move(only); }
  Outputs(std::initializer_list<Tensor> tensors);

  /// Declares the next output.
  void add(const Shape& shape, DType dtype, Layout layout = Layout::contiguous);
  /// An output with `model`'s shape, and its axes in the same order in memory.
  void add_like(const Tensor& model, DType dtype);
  /// For a decomposition: an output that other ops have computed.
  void push_back(const Tensor& computed);
  /// Puts the outputs on a device other than the inputs'.
  void place_on(Device device) { device_ = device; }
  Device device() const { return device_; }

  /// As for a vector.
  int size() const { return size_; }
  Tensor& operator[](int i) { return tensors_[i]; }
  const Tensor& operator[](int i) const { return tensors_[i]; }
  const Tensor* begin() const { return tensors_; }
  const Tensor* end() const { return tensors_ + size_; }

 private:
  detail::TensorImpl& next();

  Tensor tensors_[kMaxOutputs];
  int size_ = 0;
  Device device_;
};

/// Where a view's elements lie in its storage.
struct ViewGeometry {
  Strides& strides;
  std::int64_t& offset;
};

/// What a gradient rule sees of a recorded call.
class Backward {
 public:
  /// The gradient that reached an output; undefined if none reached that one of several.
  virtual const Tensor& grad(int output = 0) const = 0;
  /// Whether the gradient of an input is wanted.
  virtual bool needs(int input) const = 0;
  /// Hands over an input's gradient. It is cast to the input's dtype, and for a pointwise op summed to its shape.
  virtual void set(int input, Tensor gradient) = 0;

  /// A value that the op saves. One that has been overwritten since is a GradientError.
  virtual const Tensor& input(int i) = 0;
  virtual const Tensor& output(int i = 0) = 0;

  /// What is known of the call, whether or not it saved its inputs.
  virtual int input_count() const = 0;
  virtual const Shape& input_shape(int i) const = 0;
  virtual Device input_device(int i) const = 0;
  virtual Attrs attrs() const = 0;

 protected:
  ~Backward() = default;
};

/// A call with memory behind its outputs.
struct KernelCall : Call {
  const Outputs& outputs;
  void* scratch = nullptr;  ///< A handle on the device, as large as `Kernel::scratch` asked.
};

/// One op on one type of device. It fills the outputs, and neither allocates nor dispatches.
/// It is not run when the op has outputs and all are empty.
struct Kernel {
  void (*run)(const KernelCall&) = nullptr;
  /// Bytes of working memory needed.
  std::size_t (*scratch)(const Call&) = nullptr;
  /// The layouts needed of the first inputs. The dispatcher copies those that have another.
  Layout layouts[4] = {};
  /// Has the dispatcher run half-precision calls in float32.
  bool widen_half = false;
  /// The kernel's own, for one `run` that serves several ops.
  const void* context = nullptr;
};

/// The bit that stands for input or output `i` in an op's masks. The last bit stands for all later ones too.
constexpr std::uint32_t bit(int i) { return std::uint32_t{1} << (i < 31 ? i : 31); }

/// Some of a call's inputs and outputs, as masks.
struct SavedValues {
  std::uint32_t inputs = 0;
  std::uint32_t outputs = 0;
};

/// One element of a pointwise op's result, as a C expression in its inputs x, y and z. reel's own ops get their
/// GPU kernels from it; `declare_op` ignores it. gpu/kernels/pointwise.cl has the functions that it may call.
struct Formula {
  const char* real = nullptr;     ///< For floats and doubles alike.
  const char* integer = nullptr;  ///< For 64-bit integers. Without it, they are computed as floats.
};

/// An op's declaration. For an op of your own, `declare_custom_op` and `declare_pointwise_op` fill one in.
struct Op {
  std::string name;
  int inputs = 0;  ///< How many; the least, if `variadic`.
  bool variadic = false;
  std::uint32_t optional = 0;  ///< Inputs that may be undefined.
  std::vector<AttrSpec> attrs = {};

  /// The shape rule. It does all validation, and declares the outputs.
  void (*infer)(const Call&, Outputs&) = nullptr;
  /// Makes the output a view of input 0, whose strides and offset come in; such an op needs no kernel.
  void (*view)(const Call&, const Shape& shape, ViewGeometry) = nullptr;
  /// Whether the op overwrites input `i`. Such an op cannot be recorded.
  bool (*mutates)(int i) = nullptr;
  /// Inputs broadcast, each element is computed alone, and a 0-d CPU tensor goes with any device.
  bool pointwise = false;
  Formula formula = {};
  /// The output is input 0 with some elements replaced, and the kernel can write it over that input.
  bool updates_first = false;
  /// Its input may be on another device than its output.
  bool transfers = false;

  /// The gradient rule, written in public ops so that it can be differentiated in turn.
  void (*gradient)(Backward&) = nullptr;
  std::uint32_t saves_inputs = 0;
  std::uint32_t saves_outputs = 0;
  std::uint32_t constant_outputs = 0;  ///< Floating-point outputs that only serve the gradient rule.
  /// For a rule that does not always read all that the op saves: what it will read of this call. Only that is kept.
  SavedValues (*reads)(const Call&) = nullptr;

  /// The op in terms of others: used on a device that has no kernel, and on the tape if there is no gradient rule.
  Outputs (*decompose)(const Call&) = nullptr;

  /// For each type of device; see `set_kernel`.
  Kernel kernels[kDeviceTypes] = {};
};

/// Adds an op to the catalogue. A name that is taken is a ValueError.
const Op& declare_op(Op op);
/// An unknown name is a ValueError.
const Op& find_op(const std::string& name);
/// The whole catalogue.
std::vector<const Op*> all_ops();

/// Fills one cell of the [op][device] table. Do so before other threads use the op.
void set_kernel(const std::string& op, DeviceType device, const Kernel& kernel);

}  // namespace reel
