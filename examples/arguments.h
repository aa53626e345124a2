// The command line that the examples share.
#pragma once

#include <reel/core/device.h>

#include <cstdint>
#include <string>

namespace example {

struct Arguments {
  std::int64_t epochs = 0;
  reel::Device device = {};
  std::string data = {};    ///< Empty if not given.
  std::string output = {};  ///< Likewise.
};

struct Description {
  const char* name;
  const char* summary;
  std::int64_t epochs;                ///< The default.
  const char* data_help = nullptr;    ///< None if the example makes its own data.
  const char* output_help = nullptr;  ///< None if it saves nothing.
};

/// Reads the command line, seeds the generator and calls `body`. Returns the exit status: 1 after an error, and 2 for
/// a bad command line.
int run(int argc, char** argv, const Description& description, void (*body)(const Arguments&));

}  // namespace example
