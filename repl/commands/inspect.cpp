#include <reel/io/inspect.h>
#include <reel/repl/commands/internal/commands.h>
#include <reel/repl/internal/installation.h>

#include <iostream>

namespace reel::repl {

int inspect_file(const std::string& file) {
  constexpr const char* kOnnxReader = "reel-inspect-onnx";
  io::FileSummary summary = io::inspect(file);
  if (summary.format == "ONNX") {
    if (std::filesystem::exists(installation().companions / kOnnxReader)) become_companion(kOnnxReader, {file});
    summary.facts.push_back({"not read", "this reel has no ONNX library"});
  }
  std::cout << summary << std::flush;
  return std::cout && summary.format != "ONNX" ? 0 : 1;
}

}  // namespace reel::repl
