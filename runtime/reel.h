// The whole of reel.
#pragma once

#include <reel/autograd/functional.h>
#include <reel/autograd/grad.h>
#include <reel/autograd/gradcheck.h>
#include <reel/autograd/recompute.h>
#include <reel/core/autocast.h>
#include <reel/core/core.h>
#include <reel/core/dispatch.h>
#include <reel/core/interrupt.h>
#include <reel/core/terminal.h>
#include <reel/data/data.h>
#include <reel/debug/tools.h>
#include <reel/graph/capture.h>
#include <reel/graph/graph.h>
#include <reel/graph/quantize.h>
#include <reel/graph/session.h>
#include <reel/io/io.h>
#include <reel/ml/ml.h>
#include <reel/nn/nn.h>
#include <reel/optim/optim.h>
#include <reel/plot/plot.h>
#include <reel/runtime/custom_op.h>
#include <reel/runtime/info.h>
