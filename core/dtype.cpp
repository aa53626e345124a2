#include <reel/core/dtype.h>

#include <algorithm>
#include <array>
#include <ostream>

namespace reel {

DType promote_types(DType a, DType b) {
  const auto [narrow, wide] = std::minmax(a, b);
  if (narrow == uint8 && wide == int8) return int32;
  if (narrow == float16 && wide == bfloat16) return float32;
  return wide;
}

std::string to_string(DType dtype) {
  static constexpr std::array kNames = {"bool",    "uint8",    "int8",    "int32",  "int64",
                                        "float16", "bfloat16", "float32", "float64"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << to_string(dtype); }

}  // namespace reel
