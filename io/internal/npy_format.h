// One array as NumPy stores it, alone or in an archive: a magic, a version, a Python dictionary, then the elements.
#pragma once

#include <reel/core/tensor.h>
#include <reel/io/internal/elements.h>
#include <reel/io/internal/input_file.h>

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

namespace reel::io {

struct NpySource {
  const InputFile& file;
  /// What messages call the array, such as "it".
  std::string subject;
  std::int64_t size;
  /// Delivers exactly the next `count` bytes.
  std::function<void(void* destination, std::int64_t count)> read;
};

/// A whole file, which must outlast it.
NpySource npy_source(const InputFile& file);

struct NpyHeader {
  std::string descr;                 ///< NumPy's name for the type, or its list of fields.
  std::optional<Encoding> encoding;  ///< None if a tensor cannot hold that.
  bool fortran_order = false;
  Shape shape;
  std::int64_t bytes_after = 0;
};

/// Also checks that the source is long enough, if it knows the encoding.
NpyHeader read_npy_header(const NpySource& source);
Tensor read_npy(const NpySource& source);

struct NpyBytes {
  std::string header;
  Tensor packed;

  void* data() const { return packed.numel() == 0 ? nullptr : packed.raw_data(); }
  std::size_t data_size() const { return packed.numel() * size_of(packed.dtype()); }
};

/// `subject` names the tensor in errors.
NpyBytes encode_npy(const Tensor& tensor, const std::string& subject);

}  // namespace reel::io
