#include <reel/io/graph_file.h>

#include <reel/core/grad_mode.h>
#include <reel/core/internal/fail.h>
#include <reel/io/internal/graph_text.h>
#include <reel/io/safetensors.h>
#include <zlib.h>

#include <charconv>

namespace reel::io {
namespace {

constexpr const char* kFormat = "reel.graph";
constexpr int kVersion = 1;

// Of the text, and then of each constant's dtype, shape and values, in the order of their names.
std::string checksum_of(const detail::GraphText& text) {
  const NoGrad no_grad;
  uLong sum = 0;
  const auto add = [&](const void* bytes, std::size_t size) {
    if (size > 0) sum = crc32_z(sum, static_cast<const Bytef*>(bytes), size);
  };
  add(text.json.data(), text.json.size());
  for (const auto& [name, constant] : std::map<std::string, Tensor>(text.constants.begin(), text.constants.end())) {
    const std::string type = message(constant.dtype(), " ", constant.shape());
    const Tensor values = constant.to(Device()).contiguous();
    add(type.data(), type.size());
    add(values.raw_data(), values.numel() * size_of(values.dtype()));
  }
  return std::to_string(sum);
}

void check_format(const std::string& path, Metadata& metadata) {
  if (metadata["format"] != kFormat) {
    fail<IOError>("load_graph: '", path, "' is not a graph: expected the format '", kFormat,
                  "' in its metadata, but found '", metadata["format"],
                  "'\n  weights alone are read by load_weights or load_safetensors");
  }
  const std::string& text = metadata["version"];
  int version = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), version);
  if (end != text.data() + text.size() || version < 1 || version > kVersion) {
    fail<IOError>("load_graph: '", path, "' has format version '", text, "', and this reel reads up to version ",
                  kVersion, version > kVersion ? "\n  use a newer reel" : "\n  the file is damaged");
  }
}

}  // namespace

void save_graph(const std::string& path, const graph::Graph& graph) {
  detail::GraphText text;
  try {
    text = detail::write_graph_text(graph);
  } catch (const ValueError& error) {
    fail<ValueError>("save_graph: ", error.what());
  }
  save_safetensors(
      path, text.constants,
      {{"format", kFormat}, {"version", std::to_string(kVersion)}, {"graph", text.json}, {"crc32", checksum_of(text)}});
}

graph::Graph load_graph(const std::string& path) {
  Metadata metadata = load_safetensors_metadata(path);
  check_format(path, metadata);
  const detail::GraphText text{std::move(metadata["graph"]), load_safetensors(path)};
  if (const std::string found = checksum_of(text); found != metadata["crc32"]) {
    fail<IOError>("load_graph: '", path, "' is damaged: expected the checksum ", metadata["crc32"],
                  ", but its contents give ", found);
  }
  try {
    return detail::read_graph_text(text);
  } catch (const ValueError& error) {
    fail<IOError>("load_graph: '", path, "': ", error.what());
  }
}

}  // namespace reel::io
