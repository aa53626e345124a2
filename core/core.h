// Tensors and all of their ops.
#pragma once

#include <reel/core/error.h>
#include <reel/core/grad_mode.h>
#include <reel/core/indexing.h>
#include <reel/core/memory.h>
#include <reel/core/ops/activations.h>
#include <reel/core/ops/arithmetic.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/convolution.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/joining.h>
#include <reel/core/ops/layout.h>
#include <reel/core/ops/losses.h>
#include <reel/core/ops/math.h>
#include <reel/core/ops/normalization.h>
#include <reel/core/ops/pooling.h>
#include <reel/core/ops/products.h>
#include <reel/core/ops/random.h>
#include <reel/core/ops/reductions.h>
#include <reel/core/ops/selection.h>
#include <reel/core/ops/updates.h>
#include <reel/core/setting.h>
#include <reel/core/tensor.h>
#include <reel/core/tensor_dict.h>
#include <reel/core/threads.h>
