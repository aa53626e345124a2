// Layers, losses, metrics and training.
#pragma once

#include <reel/nn/callbacks.h>
#include <reel/nn/checkpoint.h>
#include <reel/nn/history.h>
#include <reel/nn/init.h>
#include <reel/nn/layer.h>
#include <reel/nn/layers/activations.h>
#include <reel/nn/layers/attention.h>
#include <reel/nn/layers/convolution.h>
#include <reel/nn/layers/dense.h>
#include <reel/nn/layers/dropout.h>
#include <reel/nn/layers/embedding.h>
#include <reel/nn/layers/flatten.h>
#include <reel/nn/layers/graph_convolution.h>
#include <reel/nn/layers/normalization.h>
#include <reel/nn/layers/pooling.h>
#include <reel/nn/layers/preparation.h>
#include <reel/nn/layers/recurrent.h>
#include <reel/nn/layers/residual.h>
#include <reel/nn/layers/sequential.h>
#include <reel/nn/layers/upsample.h>
#include <reel/nn/loggers.h>
#include <reel/nn/losses.h>
#include <reel/nn/metrics.h>
#include <reel/nn/options.h>
#include <reel/nn/trace.h>
