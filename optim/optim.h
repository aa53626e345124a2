// Optimizers, and what goes round them: schedules, clipping, accumulation and loss scaling.
#pragma once

#include <reel/optim/accumulator.h>
#include <reel/optim/adagrad.h>
#include <reel/optim/adam.h>
#include <reel/optim/clipping.h>
#include <reel/optim/lbfgs.h>
#include <reel/optim/muon.h>
#include <reel/optim/optimizer.h>
#include <reel/optim/rmsprop.h>
#include <reel/optim/rule.h>
#include <reel/optim/scaler.h>
#include <reel/optim/schedules.h>
#include <reel/optim/sgd.h>
