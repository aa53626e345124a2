#include <reel/runtime/info.h>

#include <reel/core/backend.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/text_table.h>
#include <reel/core/threads.h>
#include <reel/cpu/blas.h>
#include <reel/data/internal/download.h>
#include <reel/io/internal/zip.h>

namespace reel {
namespace {

struct BuiltPart {
  std::string_view name;
  const char* why_not;  // empty if it was built
};

// From cmake/Info.cmake.
constexpr BuiltPart kBuiltParts[] = {
#include <optional_parts.inc>
};

std::string device_obstacle(DeviceType type) {
  const Backend* backend = find_backend(type);
  return backend->device_count() > 0 ? "" : backend->why_no_devices();
}

// For a part that was built: what this machine lacks for it.
std::string obstacle_to(std::string_view part) {
  if (part == "CUDA" || part == "cuDNN" || part == "NCCL") return device_obstacle(DeviceType::cuda);
  if (part == "OpenCL" || part == "CLBlast") return device_obstacle(DeviceType::opencl);
  if (part == "npz files") return io::zip_obstacle();
  if (part == "downloads") return data::download_obstacle();
  return "";
}

}  // namespace

const char* version() { return REEL_VERSION_TEXT; }

std::vector<OptionalPart> optional_parts() {
  std::vector<OptionalPart> parts;
  for (const auto& [name, why_not] : kBuiltParts) {
    std::string note = *why_not != '\0' ? message("not built: ", why_not) : obstacle_to(name);
    if (*why_not == '\0' && !note.empty()) note = "built, but " + note.substr(0, note.find('\n'));
    parts.push_back({std::string(name), note.empty(), note});
  }
  return parts;
}

std::string info() {
  using detail::format_rows;
  std::vector<detail::TextRow> found;
  for (const Device device : devices()) found.push_back({message("  ", device), describe(device)});  // loads the SIMD
  std::vector<detail::TextRow> parts;
  for (const auto& [name, present, note] : optional_parts())
    parts.push_back({"  " + name, present ? "present" : "missing", note});
  return message("reel ", version(), "\n",
                 format_rows("ll", {{"  Built with", REEL_BUILD_TEXT},
                                    {"  SIMD", cpu::simd::loaded->target},
                                    {"  BLAS", cpu::blas_description()},
                                    {"  Threads", message(num_threads())}}),
                 "\nDevices, the best first\n", format_rows("ll", found), "\nOptional parts\n",
                 format_rows("lll", parts));
}

}  // namespace reel
