#include "tests/fuzz/recipe.h"

#include <reel/core/core.h>
#include <reel/core/internal/fail.h>
#include <reel/io/safetensors.h>
#include <zlib.h>

#include <algorithm>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>

#include "tests/fuzz/harness.h"

namespace reel::test::fuzz {
namespace {

using Json = nlohmann::json;

template <class T>
Json first_values(const Tensor& tensor, std::int64_t most) {
  std::vector<T> values = tensor.to_vector<T>();
  values.resize(std::min(tensor.numel(), most));
  return values;
}

template <class T>
Tensor repeated(const Json& listed, const Shape& shape, DType dtype) {
  std::vector<T> values(numel(shape));
  for (std::size_t i = 0; i < values.size() && !listed.empty(); ++i) {
    const Json& item = listed.at(i % listed.size());
    values[i] = item.is_null() ? std::numeric_limits<T>::quiet_NaN() : item.get<T>();
  }
  return from_blob(values.data(), shape, dtype).clone();
}

Tensor tensor_from(const Json& entry) {
  const auto is_integer = [](const Json& item) { return item.is_number_integer(); };
  const auto integers = [&](const char* key) -> const Json& {
    const Json& list = entry.at(key);
    if (!std::all_of(list.begin(), list.end(), is_integer)) fail<ValueError>("expected integers");
    return list;
  };
  const Shape shape = integers("shape").get<std::vector<std::int64_t>>();
  if (empty(shape, {.device = Device(DeviceType::meta)}).numel() > 0) SmallWorkOnly::check(shape);
  DType dtype = bool_;
  while (dtype != float64 && entry.at("dtype") != to_string(dtype))
    dtype = static_cast<DType>(static_cast<int>(dtype) + 1);
  if (is_floating(dtype)) return repeated<double>(entry.at("values"), shape, float64).to(dtype);
  return repeated<std::int64_t>(integers("values"), shape, int64).to(dtype);
}

// As docs/graphs.md gives it.
std::string checksum_of(Bytes graph, const TensorDict& tensors) {
  for (const auto& [name, tensor] : std::map<std::string, Tensor>(tensors.begin(), tensors.end()))
    graph += message(tensor.dtype(), " ", tensor.shape(), contents_of(tensor));
  return message(crc32_z(0, reinterpret_cast<const Bytef*>(graph.data()), graph.size()));
}

}  // namespace

Bytes recipe_of(const std::string& path) {
  Json recipe = {{"metadata", Json::object()}, {"tensors", Json::object()}};
  for (const auto& [key, text] : io::load_safetensors_metadata(path)) {
    if (key != "crc32") recipe["metadata"][key] = text.find_first_of("[{") == 0 ? Json::parse(text) : Json(text);
  }
  for (const auto& [name, tensor] : io::load_safetensors(path)) {
    const std::vector<std::int64_t> sizes(tensor.shape().begin(), tensor.shape().end());
    // JSON has no infinity.
    const Json values = is_floating(tensor.dtype()) ? first_values<double>(clamp(tensor.to(float64), -1e300, 1e300), 2)
                                                    : first_values<std::int64_t>(tensor, 12);
    recipe["tensors"][name] = {{"dtype", to_string(tensor.dtype())}, {"shape", sizes}, {"values", values}};
  }
  return recipe.dump();
}

std::optional<std::string> file_from(const Bytes& recipe) try {
  const Json parts = Json::parse(recipe);
  io::Metadata metadata;
  for (const auto& [key, value] : parts.at("metadata").get_ref<const Json::object_t&>())
    metadata[key] = value.is_string() ? value.get<std::string>() : value.dump();
  TensorDict tensors;
  for (const auto& [name, entry] : parts.at("tensors").get_ref<const Json::object_t&>())
    tensors.set(name, tensor_from(entry));
  if (metadata.contains("graph")) metadata["crc32"] = checksum_of(metadata["graph"], tensors);
  io::save_safetensors(scratch("input"), tensors, metadata);
  return scratch("input");
} catch (const Json::exception&) {
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

}  // namespace reel::test::fuzz
