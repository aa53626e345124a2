#include <reel/io/internal/safetensors_header.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <set>

namespace reel::io {
namespace {

using Json = nlohmann::json;
using Entry = SafetensorsHeader::Entry;

constexpr std::int64_t kLengthBytes = 8;
constexpr std::uint64_t kMaxHeaderBytes = 100'000'000;
constexpr std::string_view kMetadataKey = "__metadata__";

// Fills a header from the parser's events. A document tree would hide repeated keys, and would cost many times the
// header's size before the first check.
class HeaderParser final : public Json::json_sax_t {
 public:
  HeaderParser(const InputFile& file, SafetensorsHeader& header) : file_(file), header_(header) {}

  bool key(std::string& text) override {
    if (place_ == Place::tensors) {
      if (!names_.insert(text).second) file_.reject("the name ", excerpt(text), " occurs twice");
      name_ = text;
    } else if (place_ != Place::unknown_field) {
      if (!keys_.insert(text).second) file_.reject(excerpt(name_), " has the key ", excerpt(text), " twice");
      key_ = text;
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    if (place_ == Place::outside) return move_to(Place::tensors);
    if (place_ != Place::tensors) return enter_unknown();
    keys_.clear();
    if (name_ == kMetadataKey) return move_to(Place::metadata);
    header_.entries.emplace_back().name = name_;
    return move_to(Place::entry);
  }

  bool end_object() override {
    if (place_ == Place::unknown_field) return leave_unknown();
    if (place_ == Place::entry) {
      for (const char* field : kFields) {
        if (!keys_.contains(field)) file_.reject("tensor ", excerpt(name_), " has no ", field);
      }
    }
    return move_to(place_ == Place::tensors ? Place::outside : Place::tensors);
  }

  bool start_array(std::size_t /*size*/) override {
    if (at_field("shape")) return move_to(Place::shape);
    if (!at_field("data_offsets")) return enter_unknown();
    offsets_seen_ = 0;
    return move_to(Place::offsets);
  }

  bool end_array() override {
    if (place_ == Place::unknown_field) return leave_unknown();
    if (place_ == Place::offsets && offsets_seen_ != 2) reject_value();
    return move_to(Place::entry);
  }

  bool number_unsigned(std::uint64_t value) override {
    if (value > INT64_MAX || (place_ != Place::shape && place_ != Place::offsets)) return skip_value();
    Entry& entry = header_.entries.back();
    if (place_ == Place::offsets) {
      (offsets_seen_++ == 0 ? entry.begin : entry.end) = static_cast<std::int64_t>(value);
    } else {
      if (entry.shape.size() == kMaxRank) file_.reject("tensor ", excerpt(name_), " has more than ", kMaxRank, " axes");
      entry.shape.push_back(value);
    }
    return true;
  }

  bool string(std::string& text) override {
    if (place_ == Place::metadata) {
      header_.metadata[key_] = text;
    } else if (at_field("dtype")) {
      header_.entries.back().dtype = text;
    } else {
      skip_value();
    }
    return true;
  }

  // Some writers give null for no metadata.
  bool null() override { return (place_ == Place::tensors && name_ == kMetadataKey) || skip_value(); }
  bool boolean(bool /*value*/) override { return skip_value(); }
  bool number_integer(std::int64_t /*value*/) override { return skip_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return skip_value(); }
  bool binary(Json::binary_t& /*value*/) override { return skip_value(); }

  bool parse_error(std::size_t position, const std::string& /*token*/, const Json::exception& /*error*/) override {
    file_.reject("its header is not valid JSON in UTF-8, near byte ", position + kLengthBytes);
  }

 private:
  enum class Place : std::uint8_t { outside, tensors, metadata, entry, shape, offsets, unknown_field };
  static constexpr std::array<const char*, 3> kFields = {"dtype", "shape", "data_offsets"};
  static constexpr int kMaxUnknownDepth = 64;

  bool at_field(std::string_view field) const { return place_ == Place::entry && key_ == field; }

  bool move_to(Place place) {
    place_ = place;
    return true;
  }

  // Other readers pass over fields of an entry that the format does not define. Anywhere else the value is wrong.
  bool skip_value() const {
    if (place_ == Place::unknown_field) return true;
    if (place_ != Place::entry || std::ranges::find(kFields, key_) != kFields.end()) reject_value();
    return true;
  }

  bool enter_unknown() {
    skip_value();
    if (++unknown_depth_ > kMaxUnknownDepth) file_.reject("its header nests deeper than ", kMaxUnknownDepth, " levels");
    return move_to(Place::unknown_field);
  }

  bool leave_unknown() { return move_to(--unknown_depth_ == 0 ? Place::entry : Place::unknown_field); }

  [[noreturn]] void reject_value() const {
    if (place_ == Place::outside) file_.reject("its header is not a JSON object");
    if (place_ == Place::tensors) file_.reject("the entry ", excerpt(name_), " is not a JSON object");
    if (place_ == Place::metadata) file_.reject("the metadata under ", excerpt(key_), " is not a string");
    if (key_ == "dtype") file_.reject("the dtype of tensor ", excerpt(name_), " is not a string");
    file_.reject("the ", key_, " of tensor ", excerpt(name_), " must be a list of ", key_ == "shape" ? "" : "two ",
                 "integers from 0 to 2^63 - 1");
  }

  const InputFile& file_;
  SafetensorsHeader& header_;
  Place place_ = Place::outside;
  std::string name_;  // of the entry being read
  std::string key_;   // within that entry
  std::set<std::string> names_;
  std::set<std::string> keys_;
  int offsets_seen_ = 0;
  int unknown_depth_ = 0;
};

std::string read_json(const InputFile& file) {
  if (file.size() < kLengthBytes) file.reject("at ", file.size(), " bytes it is too short for a safetensors file");
  std::uint64_t length = 0;
  file.read_at(0, &length, kLengthBytes);
  if (length > kMaxHeaderBytes) {
    if (file.has_at(0, "PK\3\4")) file.reject("it is a zip archive, as from torch.save, and not a safetensors file");
    if (file.has_at(0, "version ")) file.reject("it looks like a Git LFS pointer; fetch the file with git lfs pull");
    file.reject("it is not a safetensors file, or its header is past the limit of ", kMaxHeaderBytes, " bytes");
  }
  if (std::cmp_greater(length, file.size() - kLengthBytes)) {
    file.reject("it is cut off: it has ", file.size(), " bytes, and its header alone needs ", length + kLengthBytes);
  }
  std::string json(length, '\0');
  file.read_at(kLengthBytes, json.data(), std::ssize(json));
  // The parser would take a NUL for the end, and miss what follows.
  if (json.find('\0') != std::string::npos) file.reject("its header is not valid JSON: it has a NUL");
  return json;
}

void check_tiling(const InputFile& file, const std::vector<Entry>& entries, std::int64_t data_bytes) {
  std::vector<const Entry*> by_offset;
  by_offset.reserve(entries.size());
  for (const Entry& entry : entries) by_offset.push_back(&entry);
  std::ranges::sort(by_offset, {}, [](const Entry* entry) { return std::pair(entry->begin, entry->end); });

  std::int64_t covered = 0;
  for (const Entry* entry : by_offset) {
    if (entry->end < entry->begin) file.reject("the bytes of tensor ", excerpt(entry->name), " end before they begin");
    if (entry->begin < covered) file.reject("the bytes of tensor ", excerpt(entry->name), " overlap another's");
    if (entry->begin > covered) file.reject("there is a gap before the bytes of tensor ", excerpt(entry->name));
    covered = entry->end;
  }
  if (covered > data_bytes) file.reject("it is cut off: its tensors need ", covered, " bytes, and it has ", data_bytes);
  if (covered < data_bytes) file.reject("its last ", data_bytes - covered, " bytes belong to no tensor");
}

std::string json_string(const std::string& text, const char* role) {
  try {
    return Json(text).dump();
  } catch (const Json::type_error&) {
    const std::string legible = Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
    fail<ValueError>("save_safetensors: the ", role, " ", excerpt(legible.substr(1, legible.size() - 2)),
                     " is not valid UTF-8");
  }
}

}  // namespace

std::int64_t read_header(const InputFile& file, SafetensorsHeader& header) {
  const std::string json = read_json(file);
  HeaderParser parser(file, header);
  Json::sax_parse(json, &parser);
  const std::int64_t data_start = kLengthBytes + std::ssize(json);
  check_tiling(file, header.entries, file.size() - data_start);
  return data_start;
}

std::string encode_header(const SafetensorsHeader& header) {
  const auto add = [](std::string& list, const std::string& item) { list += list.empty() ? item : "," + item; };
  std::string metadata;
  for (const auto& [key, value] : header.metadata) {
    add(metadata, json_string(key, "metadata key") + ":" + json_string(value, "metadata value"));
  }
  std::string members = metadata.empty() ? "" : message("\"", kMetadataKey, "\":{", metadata, "}");
  for (const Entry& entry : header.entries) {
    if (entry.name == kMetadataKey) fail<ValueError>("save_safetensors: the format reserves the name ", kMetadataKey);
    std::string sizes;
    for (const std::int64_t size : entry.shape) add(sizes, message(size));
    add(members, message(json_string(entry.name, "name"), R"(:{"dtype":")", entry.dtype, R"(","shape":[)", sizes,
                         R"(],"data_offsets":[)", entry.begin, ",", entry.end, "]}"));
  }

  std::string bytes = message(std::string(kLengthBytes, '\0'), "{", members, "}");
  bytes.resize((bytes.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = bytes.size() - kLengthBytes;
  if (length > kMaxHeaderBytes) {
    fail<ValueError>("save_safetensors: the names and metadata take ", length, " bytes, and the limit is ",
                     kMaxHeaderBytes);
  }
  std::memcpy(bytes.data(), &length, kLengthBytes);
  return bytes;
}

}  // namespace reel::io
