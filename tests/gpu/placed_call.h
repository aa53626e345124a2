#pragma once

#include <reel/core/internal/kept_attrs.h>
#include <reel/core/internal/registry.h>
#include <reel/core/ops/creation.h>
#include <reel/gpu/view.h>

#include <functional>
#include <memory>
#include <vector>

namespace reel::test {

/// A kernel's call with an output that the test has placed, as a graph's plan makes it.
class PlacedCall {
 public:
  PlacedCall(const char* op, std::vector<Tensor> inputs, const Tensor& output, Attrs attrs = {})
      : op_(find_op(op)),
        inputs_(std::move(inputs)),
        refs_(inputs_.begin(), inputs_.end()),
        attrs_(attrs),
        outputs_(output) {
    outputs_.place_on(output.device());
    const std::size_t bytes = kernel().scratch != nullptr ? kernel().scratch({op_, refs_, attrs}) : 0;
    scratch_ = empty({bytes + 1}, {.dtype = uint8, .device = output.device()});
  }

  void operator()() const { kernel().run({{op_, refs_, attrs_.list()}, outputs_, gpu::buffer_of(scratch_).handle}); }

 private:
  const Kernel& kernel() const { return op_.kernels[static_cast<int>(outputs_.device().type())]; }

  const Op& op_;
  std::vector<Tensor> inputs_;
  std::vector<TensorRef> refs_;
  detail::KeptAttrs attrs_;
  Outputs outputs_;
  Tensor scratch_;
};

inline std::unique_ptr<LaunchList> keep_launches(Device device, const std::function<void()>& kernels) {
  return detail::backend_of(device).keep_launches(device.index(), kernels);
}

}  // namespace reel::test
