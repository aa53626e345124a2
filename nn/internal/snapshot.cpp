#include <reel/nn/internal/snapshot.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/allocator.h>
#include <reel/nn/internal/layer_state.h>

namespace reel::nn::detail {
namespace {

std::uint64_t version_of(const Tensor& tensor) { return reel::detail::version_of(tensor.impl().storage); }

}  // namespace

void Snapshot::add(const Tensor& tensor) { saved_.push_back({tensor, tensor.detach().clone(), version_of(tensor)}); }

void Snapshot::add_buffers(const Layer& layer) {
  const LayerState& state = layer.layer_state();
  for (const auto& [name, buffer] : state.buffers) add(buffer);
  for (const Child& child : state.children) add_buffers(*child.layer);
}

void Snapshot::refresh() {
  for (Saved& saved : saved_) {
    if (saved.version == version_of(saved.tensor)) continue;
    saved.copy = saved.tensor.detach().clone();
    saved.version = version_of(saved.tensor);
  }
}

void Snapshot::restore() {
  const NoGrad no_grad;
  for (Saved& saved : saved_) {
    if (saved.version == version_of(saved.tensor)) continue;
    saved.tensor.copy_(saved.copy);
    saved.version = version_of(saved.tensor);
  }
}

}  // namespace reel::nn::detail
