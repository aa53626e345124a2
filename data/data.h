// Data sets, and loaders that cut them into batches.
#pragma once

#include <reel/data/batch.h>
#include <reel/data/dataset.h>
#include <reel/data/loader.h>
#include <reel/data/mnist.h>
#include <reel/data/samples.h>
