// Data sets, and loaders that cut them into batches.
#pragma once

#include <reel/data/batch.h>
#include <reel/data/categories.h>
#include <reel/data/cifar10.h>
#include <reel/data/dataset.h>
#include <reel/data/image_folder.h>
#include <reel/data/loader.h>
#include <reel/data/mnist.h>
#include <reel/data/samples.h>
#include <reel/data/splits.h>
#include <reel/data/table_encoder.h>
#include <reel/data/tiny_shakespeare.h>
#include <reel/data/transforms.h>
