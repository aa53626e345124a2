#pragma once

#include <reel/core/shape.h>

#include <cstdint>
#include <iosfwd>
#include <string>
#include <vector>

namespace reel::io {

/// What a file holds. Its text is the file's own; `to_string` makes that safe to print.
struct FileSummary {
  /// One line about the file.
  struct Fact {
    std::string name;
    std::string value;
  };
  /// One stored tensor.
  struct Array {
    std::string name;
    std::string type;  ///< As it is stored, also if reel lacks it: "float32", "uint16", "Q4_K", "<U5".
    Shape shape;
  };

  FileSummary();
  FileSummary(const FileSummary& other);
  FileSummary& operator=(const FileSummary& other);
  ~FileSummary();

  std::string path;
  /// "checkpoint", "saved model", "weights", "graph", "safetensors", "npy", "npz", "GGUF", "IDX" or "ONNX".
  std::string format;
  std::int64_t bytes = 0;
  std::vector<Fact> facts;  ///< Metadata, a model's layers, a graph's inputs and outputs. Long lists are cut short.
  std::vector<Array> arrays;
};

/// Tells a file's format by its contents, and reads only its headers. Another format is an IOError.
/// Of an ONNX file it gives only the size, since `load_onnx` is in another library.
FileSummary inspect(const std::string& path);

/// What `reel inspect` prints.
std::string to_string(const FileSummary& summary);
std::ostream& operator<<(std::ostream& out, const FileSummary& summary);

}  // namespace reel::io
