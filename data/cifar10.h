// CIFAR-10's binary version: colour pictures of 32 x 32 in ten classes.
#pragma once

#include <reel/data/categories.h>
#include <reel/data/samples.h>

#include <string>

namespace reel::data {

/// x is float32 [N, 3, 32, 32] in 0..1, and y int64 [N]. The six files are read from `folder` or from
/// cifar-10-batches-bin in it; without a folder, from REEL_DATA_DIR, or else the user's cache. Nothing is downloaded.
Split cifar10(const std::string& folder = "");

/// One file in that format, such as test_batch.bin, with x in uint8.
Samples load_cifar10_batch(const std::string& path);

/// The ten classes' names.
Categories cifar10_classes();

}  // namespace reel::data
