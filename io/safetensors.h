#pragma once

#include <reel/core/tensor_dict.h>

#include <map>
#include <string>

namespace reel::io {

using Metadata = std::map<std::string, std::string>;

/// Writes through a temporary file and a rename, so that `path` never holds half a file.
void save_safetensors(const std::string& path, const TensorDict& tensors, const Metadata& metadata = {});

/// The file's tensors, on the CPU.
TensorDict load_safetensors(const std::string& path);

/// The file's metadata alone.
Metadata load_safetensors_metadata(const std::string& path);

}  // namespace reel::io
