// DLPack's layout, as of its version 1.1. It is fixed within a major version, so the build needs no header of DLPack's,
// of which distributions may have only one from before 1.0. The tests compare it with those that they find.
#pragma once

#include <cstdint>

namespace reel::capi::detail::dlpack {

inline constexpr std::uint32_t kMajor = 1;
inline constexpr std::uint32_t kMinor = 1;
inline constexpr std::uint64_t kReadOnly = 1;

enum class Place : std::int32_t { cpu = 1, cuda_host = 3, rocm_host = 11 };
enum class Code : std::uint8_t { signed_integer = 0, unsigned_integer = 1, real = 2, brain_real = 4, boolean = 6 };

struct Element {
  Code code;
  std::uint8_t bits;
  std::uint16_t lanes;

  bool operator==(const Element&) const = default;
};

/// DLTensor.
struct Array {
  void* data;
  Place place;
  std::int32_t device_index;
  std::int32_t ndim;
  Element element;
  std::int64_t* shape;
  std::int64_t* strides;  ///< In elements. Producers older than 1.2 leave it null for row-major order.
  std::uint64_t byte_offset;
};

/// DLManagedTensor.
struct Legacy {
  Array array;
  void* manager;
  void (*deleter)(Legacy*);
};

/// DLManagedTensorVersioned.
struct Versioned {
  std::uint32_t major;
  std::uint32_t minor;
  void* manager;
  void (*deleter)(Versioned*);
  std::uint64_t flags;
  Array array;
};

}  // namespace reel::capi::detail::dlpack
