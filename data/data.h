// Data sets.
#pragma once

#include <reel/data/mnist.h>
#include <reel/data/samples.h>
