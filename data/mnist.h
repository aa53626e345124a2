#pragma once

#include <reel/data/samples.h>

#include <string>

namespace reel::data {

/// Handwritten digits, 60,000 to train on and 10,000 to test: x is float32 [N, 1, 28, 28] in 0..1, and y int64 [N].
/// The files are read from `folder`; without one, from REEL_DATA_DIR, or else the user's cache. Missing ones are
/// downloaded there unless REEL_OFFLINE=1. Data that cannot be had is an IOError.
Split mnist(const std::string& folder = "");

/// Pictures of clothing in the same form, found the same way. Without a folder, Debian's dataset-fashion-mnist serves
/// in place of a download.
Split fashion_mnist(const std::string& folder = "");

}  // namespace reel::data
