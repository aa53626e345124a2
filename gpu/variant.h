// Kernel source, specialised by macros. The dialect is described in kernels/prelude.cl.
#pragma once

#include <reel/core/dtype.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace reel::gpu {

/// One program to compile: the prelude, some macros, and files from gpu/kernels. It may hold several kernels.
///
///     Variant("softmax").dtype("T", x.dtype()).define("LOG", 1).wide(needs_wide_offsets(x))
class Variant {
 public:
  /// `file` names gpu/kernels/FILE.cl.
  explicit Variant(std::string_view file) { include(file); }

  /// Only the prelude, to be followed by `end_with`.
  Variant() = default;

  /// Adds another file after those so far.
  Variant& include(std::string_view file);
  /// `name` may have parameters, as in "STEP(a, b)". The text is one line.
  Variant& define(std::string_view name, std::string_view text);
  Variant& define(std::string_view name, std::int64_t value);
  /// Defines a dtype for STORED, VALUE, LOAD and STORE.
  Variant& dtype(std::string_view name, DType dtype);
  /// Makes `index_t` 64 bits wide instead of 32.
  Variant& wide(bool is_wide);
  /// Puts a user's source after the files. Nothing may be added after it.
  Variant& end_with(std::string_view text);

  /// Tells variants apart, and names one in a message.
  const std::string& key() const { return key_; }
  bool uses_float64() const { return uses_float64_; }
  /// The whole text, which both compilers take with no options and no headers.
  std::string source() const;

 private:
  std::string key_;  // one line for each file and macro; then an empty one, and a user's source
  bool uses_float64_ = false;
};

/// Variants that between them reach every line of kernel source, with every dtype and both widths of offset.
std::vector<Variant> all_variants();

}  // namespace reel::gpu
