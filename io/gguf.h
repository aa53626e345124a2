#pragma once

#include <reel/core/ops/quantization.h>
#include <reel/core/std_handles.h>
#include <reel/core/tensor.h>

#include <string>
#include <vector>

namespace reel::io {

/// A file in the GGUF format, version 2 or 3. Opening reads and checks its header; the rest is read when asked for,
/// onto the CPU. A damaged file is an IOError, and a name that it lacks a ValueError. Threads may share one.
class GgufFile {
 public:
  explicit GgufFile(const std::string& path);
  GgufFile(const GgufFile& other);
  GgufFile& operator=(const GgufFile& other);
  ~GgufFile();

  // Metadata.

  /// The metadata's keys, and whether one is among them.
  std::vector<std::string> keys() const;
  bool has_key(const std::string& key) const;
  /// Whether the value is a string or a list of them.
  bool is_text(const std::string& key) const;
  /// A string, or a list of them.
  std::string text(const std::string& key) const;
  std::vector<std::string> texts(const std::string& key) const;
  /// A number or a bool as a tensor with no axes, or a list of them with one. Integer types that reel lacks are
  /// widened.
  Tensor numbers(const std::string& key) const;

  // Tensors.

  /// The tensors' names.
  std::vector<std::string> names() const;
  /// Outermost axis first, which is the reverse of the file's order.
  Shape shape(const std::string& name) const;
  /// GGUF's name for its type, such as "F16" or "Q4_K".
  std::string type(const std::string& name) const;
  /// The values; float32 if they are in blocks. A type that reel cannot decode is an IOError that names it.
  Tensor tensor(const std::string& name) const;
  /// Whether its type is a Quantization.
  bool is_quantized(const std::string& name) const;
  /// The blocks as they are stored, for `qmatmul`.
  QuantizedTensor quantized(const std::string& name) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace reel::io
