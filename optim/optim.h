// Optimizers.
#pragma once

#include <reel/optim/adam.h>
#include <reel/optim/optimizer.h>
#include <reel/optim/sgd.h>
