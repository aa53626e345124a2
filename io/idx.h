#pragma once

#include <reel/core/tensor.h>

#include <cstdint>
#include <string>

namespace reel::io {

/// Options of `load_idx`.
struct IdxOptions {
  /// A file that declares more data than this is refused before it is unpacked.
  std::int64_t max_bytes = std::int64_t{4} << 30;
};

/// Reads an IDX file, the format of MNIST, whether gzipped or not. 16-bit integers become int32.
Tensor load_idx(const std::string& path, const IdxOptions& options = {});

}  // namespace reel::io
