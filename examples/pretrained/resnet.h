// ResNet-18, under the names that timm and torchvision give its weights.
#pragma once

#include <reel/nn/layers/sequential.h>

namespace example {

/// From normalised pictures [N, 3, H, W] to features [N, 512]. A Dense layer named "fc" makes it a classifier.
reel::nn::Sequential resnet18_features();

}  // namespace example
