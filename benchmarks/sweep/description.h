// What both libraries build a case from: its name, and numbers that depend only on a seed.
#pragma once

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

namespace sweep {

using Sizes = std::vector<std::int64_t>;

inline std::vector<std::string> fields(const std::string& text, char separator) {
  std::vector<std::string> found;
  std::istringstream stream(text);
  for (std::string field; std::getline(stream, field, separator);) found.push_back(field);
  return found;
}

/// Of text such as "3x28x28".
inline Sizes sizes_in(const std::string& text) {
  Sizes sizes;
  for (const std::string& field : fields(text, 'x')) sizes.push_back(std::stoll(field));
  return sizes;
}

/// As in "relu" or "conv=16x3x1x1". Each side's `Model` says what the settings are.
struct Layer {
  explicit Layer(const std::string& text) : kind(text.substr(0, text.find('='))) {
    if (kind != text) settings = sizes_in(text.substr(kind.size() + 1));
  }

  std::string kind;
  Sizes settings;
};

/// As in "adam:64x784:dense=128,relu,dense=10": the optimizer, the shape of a batch, and the layers.
struct Network {
  explicit Network(const std::string& text) {
    const std::vector<std::string> parts = fields(text, ':');
    uses_adam = parts.at(0) == "adam";
    input = sizes_in(parts.at(1));
    for (const std::string& layer : fields(parts.at(2), ',')) layers.emplace_back(layer);
  }

  double learning_rate() const { return uses_adam ? 1e-3 : 0.01; }

  bool uses_adam;
  Sizes input;
  std::vector<Layer> layers;
};

/// In [0, 1), from the high bits of a linear congruential generator.
inline void fill_uniform(float* values, std::int64_t count, std::uint64_t seed) {
  std::uint64_t state = (seed + 1) * 0x9E3779B97F4A7C15;
  for (std::int64_t i = 0; i < count; ++i) {
    state = state * 6364136223846793005 + 1442695040888963407;
    values[i] = static_cast<float>(state >> 40) * 0x1p-24F;
  }
}

}  // namespace sweep
