#include <reel/data/categories.h>

#include <reel/core/ops/creation.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/io/internal/input_file.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <unordered_map>
#include <unordered_set>

namespace reel::data {
namespace {

// Exact for both int64 and float64, where long double is wider than double.
std::optional<long double> value_of(const std::string& name) {
  if (const std::optional<bool> truth = io::read_bool(name)) return *truth ? 1 : 0;
  io::Number number;
  if (!io::read_plain(name, '.', number) || std::isnan(number.real)) return std::nullopt;
  return number.is_whole ? static_cast<long double>(number.whole) : number.real;
}

}  // namespace

struct Categories::State {
  std::vector<std::string> names;
  std::unordered_map<std::string, std::int64_t> by_name;
  std::map<long double, std::int64_t> by_value;  // -1 for a value that has several spellings
};

Categories::Categories() : Categories(std::vector<std::string>()) {}

Categories::Categories(std::vector<std::string> names) {
  State state;
  for (std::int64_t code = 0; code < std::ssize(names); ++code) {
    if (names[code].empty() || !state.by_name.emplace(names[code], code).second) {
      fail<ValueError>("Categories: the name ", io::excerpt(names[code]),
                       " is empty or repeated; Categories::of takes such");
    }
    const std::optional<long double> value = value_of(names[code]);
    if (value && !state.by_value.emplace(*value, code).second) state.by_value[*value] = -1;
  }
  state.names = std::move(names);
  state_ = std::make_shared<const State>(std::move(state));
}

Categories::Categories(const Categories& other) = default;
Categories& Categories::operator=(const Categories& other) = default;
Categories::~Categories() = default;

Categories Categories::of(const std::vector<std::string>& values) {
  std::unordered_set<std::string_view> distinct(values.begin(), values.end());
  distinct.erase("");
  std::vector<std::string> names(distinct.begin(), distinct.end());
  const bool are_numbers =
      std::ranges::all_of(names, [](const std::string& name) { return value_of(name).has_value(); });
  std::ranges::sort(names, [&](const std::string& a, const std::string& b) {
    return are_numbers && value_of(a) != value_of(b) ? value_of(a) < value_of(b) : a < b;
  });
  return Categories(std::move(names));
}

std::int64_t Categories::size() const { return std::ssize(state_->names); }
const std::vector<std::string>& Categories::names() const { return state_->names; }

std::int64_t Categories::find(const std::string& name) const {
  if (const auto exact = state_->by_name.find(name); exact != state_->by_name.end()) return exact->second;
  const std::optional<long double> value = value_of(name);
  return value && state_->by_value.contains(*value) ? state_->by_value.at(*value) : -1;
}

Tensor Categories::encode(const std::vector<std::string>& values) const {
  std::vector<std::int64_t> codes(values.size());
  for (std::size_t row = 0; row < values.size(); ++row) {
    codes[row] = find(values[row]);
    if (codes[row] >= 0) continue;
    if (values[row].empty())
      fail<ValueError>("Categories: row ", row, " is missing; Table::drop_missing drops such rows");
    fail<ValueError>("Categories: row ", row, ", ", io::excerpt(values[row]), ", is none of the ", size(), " names");
  }
  return tensor(codes);
}

std::vector<std::string> Categories::decode(const Tensor& codes) const {
  if (is_floating(codes.dtype()))
    fail<DTypeError>("Categories: codes are integers, as from argmax, not ", codes.dtype());
  std::vector<std::string> decoded;
  for (const std::int64_t code : codes.to_vector<std::int64_t>()) {
    if (code < 0 || code >= size())
      fail<IndexError>("Categories: there is no code ", code, " among ", size(), " names");
    decoded.push_back(state_->names[code]);
  }
  return decoded;
}

}  // namespace reel::data
