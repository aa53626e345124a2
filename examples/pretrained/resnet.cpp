#include "resnet.h"

#include <reel/core/core.h>
#include <reel/nn/layers/activations.h>
#include <reel/nn/layers/convolution.h>
#include <reel/nn/layers/normalization.h>
#include <reel/nn/layers/pooling.h>

using namespace reel;

namespace example {
namespace {

nn::Conv2D convolution(std::int64_t filters, std::int64_t size, std::int64_t stride) {
  return {filters, size, {.stride = stride, .padding = size / 2, .bias = false}};
}

class Block : public nn::Layer {
 public:
  Block(std::int64_t filters, std::int64_t stride)
      : conv1_(add("conv1", convolution(filters, 3, stride))),
        bn1_(add("bn1", nn::BatchNorm())),
        conv2_(add("conv2", convolution(filters, 3, 1))),
        bn2_(add("bn2", nn::BatchNorm())) {
    if (stride > 1) shortcut_ = &add("downsample", nn::Sequential{convolution(filters, 1, stride), nn::BatchNorm()});
  }

 protected:
  Tensor forward(const Tensor& x) override {
    return relu(bn2_(conv2_(relu(bn1_(conv1_(x))))) + (shortcut_ != nullptr ? (*shortcut_)(x) : x));
  }

 private:
  nn::Layer& conv1_;
  nn::Layer& bn1_;
  nn::Layer& conv2_;
  nn::Layer& bn2_;
  nn::Layer* shortcut_ = nullptr;
};

struct MeanOverPixels : nn::Layer {
  Tensor forward(const Tensor& x) override { return mean(x, {2, 3}); }
};

}  // namespace

nn::Sequential resnet18_features() {
  nn::Sequential model;
  model.add("conv1", convolution(64, 7, 2));
  model.add("bn1", nn::BatchNorm());
  model.add("relu", nn::ReLU());
  model.add("maxpool", nn::MaxPool2D(3, {.stride = 2, .padding = 1}));
  for (int stage = 0; stage < 4; ++stage) {
    const std::int64_t filters = 64 << stage;
    model.add("layer" + std::to_string(stage + 1),
              nn::Sequential{Block(filters, stage == 0 ? 1 : 2), Block(filters, 1)});
  }
  model.add("pool", MeanOverPixels());
  return model;
}

}  // namespace example
