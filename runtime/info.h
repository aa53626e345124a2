// What this build of reel is, and what it finds on this machine.
#pragma once

#include <string>
#include <vector>

namespace reel {

/// Such as "1.2.0".
const char* version();

/// A part that a build or a machine may lack.
struct OptionalPart {
  std::string name;      ///< Such as "CUDA" or "npz files".
  bool present = false;  ///< It was built, and finds the library or the device that it needs.
  std::string note;      ///< If it is missing, why.
};

/// This loads each back end, and the libraries that are otherwise loaded on first use.
std::vector<OptionalPart> optional_parts();

/// What `reel info` prints: the version, SIMD target, BLAS kernel, threads, devices and optional parts.
std::string info();

}  // namespace reel
