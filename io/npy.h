// NumPy's files.
#pragma once

#include <reel/core/tensor_dict.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace reel::io {

/// The file's array, on the CPU and in row-major order. Integer types that reel lacks are widened.
Tensor load_npy(const std::string& path);

/// Writes atomically. NumPy has no bfloat16, so that is written as float32.
void save_npy(const std::string& path, const Tensor& tensor);

/// Options of `load_npz`.
struct NpzOptions {
  /// The arrays to read; all of them if empty.
  std::vector<std::string> names = {};
  /// The most that they may unpack to. By default, the greater of 1 GiB and 250 times the file's size.
  std::optional<std::int64_t> max_bytes = std::nullopt;
};

/// The arrays of an archive from `numpy.savez` or `numpy.savez_compressed`, in its order. Needs libzip.
TensorDict load_npz(const std::string& path, const NpzOptions& options = {});

/// Options of `save_npz`.
struct SaveNpzOptions {
  bool compress = false;
};

/// Writes an archive that `numpy.load` reads, atomically. Needs libzip.
void save_npz(const std::string& path, const TensorDict& tensors, const SaveNpzOptions& options = {});

}  // namespace reel::io
