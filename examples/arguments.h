// The command line that the examples share.
#pragma once

#include <reel/core/device.h>

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace example {

struct Arguments {
  std::int64_t epochs = 0;
  reel::Device device = {};
  std::string data = {};    ///< Empty if not given.
  std::string output = {};  ///< Likewise.
  std::map<std::string, std::vector<std::string>> own =
      {};  ///< The values given for each of the example's own options.
};

/// An option that only one example has. It takes a value, and may be repeated.
struct Option {
  const char* name;  ///< With its dashes.
  const char* value;
  const char* help;
};

struct Description {
  const char* name;
  const char* summary;
  std::int64_t epochs;                ///< The default; 0 if the example has none.
  const char* data_help = nullptr;    ///< None if the example makes its own data.
  const char* output_help = nullptr;  ///< None if it saves nothing.
  const char* data_value = "FOLDER";
  std::vector<Option> own = {};
};

/// Reads the command line, seeds the generator and calls `body`. Returns the exit status: 1 after an error, and 2 for
/// a bad command line.
int run(int argc, char** argv, const Description& description, void (*body)(const Arguments&));

}  // namespace example
