// A chain of pointwise ops runs chunk by chunk through each op's own loop. So the values in between stay in the
// first-level cache, and have the bits that eager code gives them.
#include <reel/core/internal/fused.h>
#include <reel/cpu/convert.h>
#include <reel/cpu/kernels/kernels.h>

#include <memory>

namespace reel::cpu {
namespace {

using detail::FusedStep;
using detail::kMostFusedInputs;
using detail::kMostFusedSteps;

// An input or an output, as flat chunks of T.
template <class T>
class Operand {
 public:
  Operand() {}  // NOLINT(modernize-use-equals-default): it leaves the union alone

  void open(const Tensor& x, const Tensor& leader) {
    if (x.dtype() == dtype_of<T>() && runs_in_step(x.impl(), leader.impl())) {
      flat_ = data_of<T>(x);
    } else if (x.numel() == 1) {
      single_ = &x;
    } else {
      elements_ = std::construct_at(&room_, x, leader.shape(), detail::memory_order(leader.impl()));
    }
  }

  // A buffer that has been filled with a constant is not filled again.
  const T* read(std::int64_t first, std::int64_t count, T* buffer, bool is_first) const {
    if (flat_ != nullptr) return flat_ + first;
    if (single_ != nullptr) {
      if (is_first) converter(dtype_of<T>(), single_->dtype())(buffer, 1, address_of(*single_), 0, count);
      return buffer;
    }
    if (const T* found = direct(first, count)) return found;
    elements_->copy_to(buffer, dtype_of<T>(), first, count);
    return buffer;
  }

  T* direct(std::int64_t first, std::int64_t count) const {
    if (flat_ != nullptr) return flat_ + first;
    return elements_ != nullptr ? static_cast<T*>(elements_->direct(first, count, dtype_of<T>())) : nullptr;
  }

  void write(const T* values, std::int64_t first, std::int64_t count) const {
    if (flat_ != nullptr) {
      std::copy_n(values, count, flat_ + first);
    } else if (single_ != nullptr) {
      converter(single_->dtype(), dtype_of<T>())(address_of(*single_), 1, values, 1, 1);
    } else {
      elements_->copy_from(values, dtype_of<T>(), first, count);
    }
  }

 private:
  T* flat_ = nullptr;
  const Tensor* single_ = nullptr;
  const Elements* elements_ = nullptr;
  union {
    Elements room_;  // an optional would be cleared, which takes longer than a small chain
  };
};

template <class T>
class Chain {
 public:
  explicit Chain(const KernelCall& call) : call_(call) {
    const Tensor& leader = call.outputs[call.outputs.size() - 1];
    for (int i = 0; i < call.inputs.size(); ++i) inputs_[i].open(call.input(i), leader);
    for (int i = 0; i < call.outputs.size(); ++i) outputs_[i].open(call.outputs[i], leader);
  }

  void operator()(std::int64_t begin, std::int64_t end) const {
    const Op* const* ops = detail::fusable_ops().data();
    const int inputs = call_.inputs.size();
    const int steps = detail::fused_step_count(call_.attrs);
    // Packed as tightly as the chunk allows, so that a small tensor touches few cache lines.
    const std::int64_t pitch = std::min(kLength, ceil_div(end - begin, 16) * 16);
    alignas(64) T buffers[(kMostFusedInputs + kMostFusedSteps) * kLength];
    const T* values[kMostFusedInputs + kMostFusedSteps];
    for (std::int64_t first = begin; first < end; first += kLength) {
      const std::int64_t count = std::min(kLength, end - first);
      for (int i = 0; i < inputs; ++i) values[i] = inputs_[i].read(first, count, buffers + i * pitch, first == begin);
      for (int i = 0; i < steps; ++i) {
        const FusedStep step = detail::fused_step(call_.attrs, i);
        T* const direct = step.output >= 0 ? outputs_[step.output].direct(first, count) : nullptr;
        T* const result = direct != nullptr ? direct : buffers + (inputs + step.slot) * pitch;
        const void* const in[] = {values[step.operands[0]], values[step.operands[1]], values[step.operands[2]]};
        if (step.op == 0) {
          std::copy_n(values[step.operands[0]], count, result);
        } else {
          const Loops& loops = loops_of(*ops[step.op]);
          (std::is_same_v<T, float> ? loops.float32 : loops.float64)(result, in, count);
        }
        if (step.output >= 0 && direct == nullptr) outputs_[step.output].write(result, first, count);
        values[inputs + i] = result;
      }
    }
  }

 private:
  static constexpr std::int64_t kLength = kChunk * sizeof(float) / sizeof(T);

  const KernelCall& call_;
  Operand<T> inputs_[kMostFusedInputs];
  Operand<T> outputs_[kMaxOutputs];
};

template <class T>
void run_chain(const KernelCall& call) {
  parallel_for(call.outputs[0].numel(), kGrain, Chain<T>(call));
}

void fused(const KernelCall& call) {
  (detail::fused_arithmetic(call.attrs) == float64 ? run_chain<double> : run_chain<float>)(call);
}

}  // namespace

void register_fused() { add_kernel("fused", {.run = fused}); }

}  // namespace reel::cpu
