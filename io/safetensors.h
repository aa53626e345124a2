#pragma once

#include <reel/core/tensor_dict.h>

#include <map>
#include <optional>
#include <string>

namespace reel::io {

/// Text stored beside the tensors, in UTF-8.
using Metadata = std::map<std::string, std::string>;

/// Writes through a temporary file and a rename, so that `path` never holds half a file and a failure leaves the
/// earlier one whole. The tensors may have any strides and lie on any device; tied ones are each written in full.
void save_safetensors(const std::string& path, const TensorDict& tensors, const Metadata& metadata = {});

/// Options of `load_safetensors`.
struct SafetensorsOptions {
  /// Whether the tensors lie in a private mapping of the file, which is read only as they are used. By default, they
  /// do for files of 64 MiB or more. reel may save over a mapped file, but no program may rewrite it in place.
  std::optional<bool> memory_map = std::nullopt;
};

/// The file's tensors, on the CPU and in the header's order. Integer types that reel lacks are widened.
TensorDict load_safetensors(const std::string& path, const SafetensorsOptions& options = {});

/// The file's metadata alone.
Metadata load_safetensors_metadata(const std::string& path);

}  // namespace reel::io
