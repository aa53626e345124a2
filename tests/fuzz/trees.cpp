#include "tests/fuzz/trees.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "tests/fuzz/harness.h"
#include "tests/onnx/wire.h"

namespace reel::test::fuzz {
namespace {

using Json = nlohmann::json;

struct Spot {
  Json* value;
  Json* parent;
  std::string key;  // of the nearest object, with "[" for each list since
};

void find_spots(Json& value, Json* parent, const std::string& key, std::vector<Spot>& spots) {
  spots.push_back({&value, parent, key});
  for (auto item = value.begin(); value.is_structured() && item != value.end(); ++item)
    find_spots(*item, &value, value.is_object() ? item.key() : key + "[", spots);
}

std::int64_t changed(std::int64_t number, Mutator& mutator) {
  constexpr std::array kBits = {3, 5, 8, 16, 24, 30, 31, 32, 40, 59, 60, 62, 63};
  const std::uint64_t nudge = mutator.below(3) - 1;
  switch (mutator.below(4)) {
    case 0: return static_cast<std::int64_t>(number + nudge);
    case 1: return static_cast<std::int64_t>(((mutator.one_in(4) ? UINT64_MAX : 1) << mutator.pick(kBits)) + nudge);
    default: return static_cast<std::int64_t>(mutator.below(10)) - 2;
  }
}

void change_leaf(Json& leaf, Mutator& mutator) {
  constexpr std::array kReals = {0.0, -1.0, 0.5, 1.0, 2.0, 1e-320, 1e-30, 3e9, 1e19, 1e39, -1e300};
  if (leaf.is_number_integer()) {
    leaf = changed(leaf.get<std::int64_t>(), mutator);
  } else if (leaf.is_number()) {
    leaf = mutator.pick(kReals);
  } else if (leaf.is_string()) {
    auto& text = leaf.get_ref<std::string&>();
    if (text.empty() || text.size() % 8 != 0 || mutator.one_in(4)) return mutator.blindly(text);
    text.replace(mutator.below(text.size() / 8) * 8, 8, little_endian(changed(0, mutator)));  // a tensor's raw int64
  } else if (leaf.is_boolean()) {
    leaf = !leaf.get<bool>();
  } else {
    leaf = mutator.below(8);
  }
}

void mutate_tree(Json& tree, Mutator& mutator) {
  constexpr std::size_t kMostRemembered = 512;
  static std::map<std::string, std::vector<Json>> remembered;
  std::vector<Spot> spots;
  find_spots(tree, nullptr, "", spots);
  for (int i = 0; i < 3; ++i) {
    const Spot& sample = mutator.pick(spots);
    if (sample.parent == nullptr || (sample.parent == &tree && tree.is_object())) continue;
    std::vector<Json>& kept = remembered[sample.key];
    (kept.size() < kMostRemembered ? kept.emplace_back() : mutator.pick(kept)) = *sample.value;
  }

  // A changed name or structure is mostly refused at once, so numbers get more turns.
  const Spot* spot = &mutator.pick(spots);
  for (int turn = 0; turn < 2 && !spot->value->is_number(); ++turn) spot = &mutator.pick(spots);
  Json* const value = spot->value;
  const std::string& key = spot->key;
  const auto recalled = [&](const std::string& under) {
    const auto found = remembered.find(under);
    return found == remembered.end() || mutator.one_in(40) ? *mutator.pick(spots).value : mutator.pick(found->second);
  };
  if (value->is_primitive()) {
    const Json old = *value;
    Json replacement = old;
    if (mutator.one_in(old.is_number() ? 6 : 2)) {
      replacement = recalled(key);
    } else {
      change_leaf(replacement, mutator);
    }
    // A size or a dtype often has to agree with others.
    const bool everywhere = mutator.one_in(2);
    for (const Spot& each : spots) {
      if (each.value == value || (everywhere && each.key == key && *each.value == old)) *each.value = replacement;
    }
  } else if (mutator.one_in(4)) {
    *value = recalled(key);
  } else if (!value->empty() && mutator.one_in(value->is_array() ? 3 : 2)) {
    value->erase(std::next(value->begin(), static_cast<std::ptrdiff_t>(mutator.below(value->size()))));
  } else if (value->is_array()) {
    const Json item = !value->empty() && mutator.one_in(2) ? mutator.pick(*value) : recalled(key + "[");
    value->insert(value->begin() + static_cast<std::ptrdiff_t>(mutator.below(value->size() + 1)), item);
  } else if (const Json other = recalled(key); other.is_object() && !other.empty()) {
    const auto member = std::next(other.begin(), static_cast<std::ptrdiff_t>(mutator.below(other.size())));
    (*value)[member.key()] = *member;
  }
}

// A message is an object with a list for each field, under a letter for the message's type and the field's number.
// These are the fields of onnx.proto that hold messages: graphs, opsets, nodes, tensors, values, attributes and so on.
const std::map<std::string, char> kMessageFields = {{"M7", 'G'},  {"M8", 'O'}, {"G1", 'N'}, {"G5", 'T'},  {"G11", 'V'},
                                                    {"G12", 'V'}, {"N5", 'A'}, {"A5", 'T'}, {"T13", 'E'}, {"V2", 'Y'},
                                                    {"Y1", 'Z'},  {"Z2", 'S'}, {"S1", 'D'}};

std::string_view take(std::string_view& rest, std::uint64_t count) {
  if (count > rest.size()) throw std::out_of_range("cut off");
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

std::uint64_t take_varint(std::string_view& rest) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const char byte = take(rest, 1)[0];
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if ((byte & 0x80) == 0) break;
  }
  return value;
}

Json decoded(std::string_view rest, char type) {
  Json message = Json::object();
  while (!rest.empty()) {
    const std::uint64_t tag = take_varint(rest);
    const std::string key = type + std::to_string((tag >> 3) % 1000);
    if (tag % 8 == 0) {
      message[key].push_back(static_cast<std::int64_t>(take_varint(rest)));
    } else if (tag % 8 == 5) {
      float real = 0;
      std::memcpy(&real, take(rest, sizeof real).data(), sizeof real);  // NOLINT(*-stringview-data-usage)
      message[key].push_back(real);
    } else {
      const std::string_view bytes = take(rest, take_varint(rest));
      const auto inner = kMessageFields.find(key);
      message[key].push_back(inner != kMessageFields.end() ? decoded(bytes, inner->second) : Json(bytes));
    }
  }
  return message;
}

Bytes encoded(const Json& message) {
  Bytes bytes;
  for (auto list = message.begin(); message.is_object() && list != message.end(); ++list) {
    const int number = std::stoi(list.key().substr(1));
    for (const Json& item : *list) {
      if (item.is_number_integer()) {
        bytes += field(number, item.get<std::int64_t>());
      } else if (item.is_number()) {
        bytes += varint(number << 3 | 5) + little_endian(item.get<float>());
      } else {
        bytes += field(number, item.is_string() ? item.get<std::string>() : encoded(item));
      }
    }
  }
  return bytes;
}

}  // namespace

void mutate_json(Bytes& text, Mutator& mutator) {
  Json tree = Json::parse(text, nullptr, false);
  if (tree.is_discarded() || mutator.one_in(20)) return mutator.blindly(text);
  mutate_tree(tree, mutator);
  text = tree.dump(-1, ' ', false, Json::error_handler_t::ignore);
}

void mutate_onnx(Bytes& model, Mutator& mutator) try {
  if (mutator.one_in(20)) return mutator.blindly(model);
  Json tree = decoded(model, 'M');
  mutate_tree(tree, mutator);
  model = encoded(tree);
} catch (const std::out_of_range&) {
  mutator.blindly(model);
}

}  // namespace reel::test::fuzz
