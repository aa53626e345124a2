#include <reel/io/table.h>

#include <reel/core/internal/text_table.h>
#include <reel/core/ops/comparison.h>
#include <reel/core/ops/creation.h>
#include <reel/core/ops/selection.h>
#include <reel/io/internal/column.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/io/internal/elements.h>
#include <reel/io/internal/input_file.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <ostream>
#include <unordered_map>
#include <unordered_set>

namespace reel::io {

using detail::Column;
using reel::detail::characters_in;

struct Table::State {
  std::vector<std::shared_ptr<const Column>> columns;
  std::unordered_map<std::string, std::size_t> positions;

  // Null if there is none.
  std::shared_ptr<const Column> find(const std::string& name) const {
    if (const auto exact = positions.find(name); exact != positions.end()) return columns[exact->second];
    std::shared_ptr<const Column> found;
    for (const auto& column : columns) {
      const std::string_view own = column->name;
      if (!equal_ignoring_case(name, own) &&
          !(own.starts_with('#') && equal_ignoring_case(name, trimmed(own.substr(1))))) {
        continue;
      }
      if (found != nullptr) return nullptr;
      found = column;
    }
    return found;
  }

  std::shared_ptr<const Column> at(const std::string& name) const {
    if (auto found = find(name)) return found;
    constexpr std::size_t kMostListed = 30;
    std::string listed;
    for (std::size_t i = 0; i < std::min(columns.size(), kMostListed); ++i) {
      listed += message(i == 0 ? "" : ", ", excerpt(columns[i]->name));
    }
    fail<ValueError>("the table has no column ", excerpt(name), "; it has ", columns.empty() ? "none" : listed,
                     columns.size() > kMostListed ? ", ..." : "");
  }

  void set(const std::shared_ptr<const Column>& column) {
    const bool replaces = positions.contains(column->name);
    if (columns.size() > (replaces ? 1 : 0) && column->size() != columns[0]->size()) {
      fail<ShapeError>("column ", excerpt(column->name), " has ", column->size(), " rows, but the table has ",
                       columns[0]->size());
    }
    if (replaces) {
      columns[positions.at(column->name)] = column;
    } else {
      positions.emplace(column->name, columns.size());
      columns.push_back(column);
    }
  }
};

namespace {

bool holds_numbers(const Column& column) {
  if (column.undecided) throw IOError(column.doubt);
  return column.numbers.defined();
}

const Tensor& numbers_of(const Column& column) {
  if (holds_numbers(column)) return column.numbers;
  const auto first = std::ranges::find_if_not(column.text, &std::string::empty);
  const std::string example = first == column.text.end() ? "" : message(" such as ", excerpt(*first));
  fail<ValueError>("column ", excerpt(column.name), " holds text", example, ", not numbers; ",
                   column.doubt.empty() ? "data::Categories encodes text" : column.doubt);
}

// Whether converting to the dtype would do no worse than round a float.
bool fits(double value, DType dtype) {
  const auto whole_within = [&](double low, double end) {
    return value >= low && value < end && value == std::trunc(value);
  };
  switch (dtype) {
    case bool_: return whole_within(0, 2);
    case uint8: return whole_within(0, 256);
    case int8: return whole_within(-128, 128);
    case int32: return whole_within(-0x1p31, 0x1p31);
    case int64: return whole_within(-0x1p63, 0x1p63);
    // Each bound is the least magnitude that rounds to infinity.
    case float16: return std::abs(value) < 0x1.ffep15 || !std::isfinite(value);
    case bfloat16: return std::abs(value) < 0x1.ffp127 || !std::isfinite(value);
    case float32: return std::abs(value) < 0x1.ffffffp127 || !std::isfinite(value);
    default: return true;
  }
}

void expect_fits(const Column& column, DType dtype) {
  if (column.numbers.dtype() == dtype || column.size() == 0) return;
  const Tensor wide = column.numbers.to(float64);
  const auto* values = wide.data<double>();
  for (std::int64_t row = 0, rows = column.size(); row < rows; ++row) {
    if (fits(values[row], dtype)) continue;
    fail<ValueError>("to_tensor: row ", row, " of column ", excerpt(column.name), " is ",
                     std::isnan(values[row]) ? "missing" : message(values[row]), ", which ", dtype, " cannot hold");
  }
}

std::string cell_text(const Column& column, std::int64_t row) {
  if (!column.numbers.defined()) return column.text[row];
  std::string text;
  detail::append_number(text, column, row);
  return text;
}

// Short, and on one line.
std::string shown(const std::string& text) {
  constexpr std::size_t kLongest = 20;
  std::string result = excerpt(text);
  result = result.substr(1, result.size() - 2);
  if (characters_in(result) <= kLongest) return result;
  while (characters_in(result) > kLongest - 3) result.pop_back();
  return result + "...";
}

}  // namespace

void detail::append_number(std::string& out, const Column& column, std::int64_t row) {
  char digits[32];
  const auto append = [&](auto value) {
    if (!std::isnan(value)) out.append(digits, std::to_chars(digits, std::end(digits), value).ptr);
  };
  switch (column.numbers.dtype()) {
    case bool_: out += column.numbers.data<bool>()[row] ? "True" : "False"; break;
    case int64: append(column.numbers.data<std::int64_t>()[row]); break;
    case float32: append(column.numbers.data<float>()[row]); break;
    default: append(column.numbers.data<double>()[row]);
  }
}

Table::Table() : state_(std::make_unique<State>()) {}

Table::Table(const std::vector<std::string>& names, const Tensor& matrix) : Table() {
  if (matrix.ndim() != 2 || matrix.size(1) != std::ssize(names)) {
    fail<ShapeError>("Table: ", names.size(), " names need a matrix [rows, ", names.size(), "], not ", matrix.shape());
  }
  const Tensor values = matrix.detach().to(Device());
  for (std::int64_t i = 0; i < std::ssize(names); ++i) {
    if (state_->positions.contains(names[i])) fail<ValueError>("Table: the name ", excerpt(names[i]), " occurs twice");
    set(names[i], values.select(1, i));
  }
}

Table::Table(const Table& other) : state_(std::make_unique<State>(*other.state_)) {}

Table& Table::operator=(const Table& other) {
  if (this != &other) *state_ = *other.state_;
  return *this;
}

Table::~Table() = default;

std::int64_t Table::rows() const { return state_->columns.empty() ? 0 : state_->columns[0]->size(); }

std::vector<std::string> Table::columns() const {
  std::vector<std::string> names;
  names.reserve(state_->columns.size());
  for (const auto& each : state_->columns) names.push_back(each->name);
  return names;
}

std::vector<std::string> Table::numeric_columns() const {
  std::vector<std::string> names = columns();
  std::erase_if(names, [&](const std::string& name) { return !is_numeric(name); });
  return names;
}

std::vector<std::string> Table::text_columns() const {
  std::vector<std::string> names = columns();
  std::erase_if(names, [&](const std::string& name) { return is_numeric(name); });
  return names;
}

bool Table::contains(const std::string& name) const { return state_->find(name) != nullptr; }
bool Table::is_numeric(const std::string& name) const { return holds_numbers(column(name)); }
const Column& Table::column(const std::string& name) const { return *state_->at(name); }

Tensor Table::to_tensor(const std::vector<std::string>& names, DType dtype) const {
  std::vector<Tensor> sources;
  sources.reserve(names.size());
  for (const std::string& name : names) {
    sources.push_back(numbers_of(column(name)));
    expect_fits(column(name), dtype);
  }
  // Bands of rows pass through the cache once, where whole columns would each sweep all of the result.
  constexpr std::int64_t kBand = 2048;
  const std::int64_t width = std::ssize(names);
  Tensor result = empty({rows(), width}, {.dtype = dtype});
  const Tensor band = empty({width, std::min(kBand, rows())}, {.dtype = dtype});
  for (std::int64_t first = 0; first < rows(); first += kBand) {
    const std::int64_t count = std::min(kBand, rows() - first);
    const Tensor part = band.narrow(1, 0, count);
    for (std::int64_t i = 0; i < width; ++i) part.select(0, i).copy_(sources[i].narrow(0, first, count));
    result.narrow(0, first, count).copy_(part.transpose());
  }
  return result;
}

Tensor Table::numbers(const std::string& name) const { return numbers_of(column(name)).clone(); }

std::vector<std::string> Table::text(const std::string& name) const {
  const Column& source = column(name);
  std::vector<std::string> cells(source.size());
  for (std::size_t row = 0; row < cells.size(); ++row) cells[row] = cell_text(source, row);
  return cells;
}

Tensor Table::missing(const std::string& name) const {
  const Column& source = column(name);
  if (holds_numbers(source)) return isnan(source.numbers.to(float64));
  std::vector<bool> flags(source.text.size());
  std::transform(source.text.begin(), source.text.end(), flags.begin(), std::mem_fn(&std::string::empty));
  return tensor(flags);
}

void Table::set(Column column) { state_->set(std::make_shared<const Column>(std::move(column))); }

void Table::set(const std::string& name, const Tensor& numbers) {
  expect_values(numbers, message("column ", excerpt(name)));
  if (numbers.ndim() != 1) fail<ShapeError>("column ", excerpt(name), " must be a vector, but is ", numbers.shape());
  DType dtype = numbers.dtype();
  if (dtype != bool_ && dtype != float64) dtype = is_floating(dtype) ? float32 : int64;
  set({.name = name, .numbers = empty(numbers.shape(), {.dtype = dtype}).copy_(numbers.detach().to(Device()))});
}

void Table::set(const std::string& name, std::vector<std::string> text) {
  set({.name = name, .text = std::move(text)});
}

void Table::fill_missing(const std::string& name, double value) {
  const Column& source = column(name);
  const Tensor& values = numbers_of(source);
  if (is_floating(values.dtype())) set({.name = source.name, .numbers = where(isnan(values), value, values)});
}

void Table::fill_missing(const std::string& name, const std::string& value) {
  if (is_numeric(name)) fail<ValueError>("fill_missing: column ", excerpt(name), " holds numbers, not text");
  Column filled = column(name);
  std::ranges::replace(filled.text, std::string(), value);
  set(std::move(filled));
}

Table Table::select(const std::vector<std::string>& names) const {
  Table result;
  for (const std::string& name : names) result.state_->set(state_->at(name));
  return result;
}

Table Table::drop(const std::vector<std::string>& names) const {
  std::unordered_set<std::string> dropped;
  for (const std::string& name : names) dropped.insert(column(name).name);
  std::vector<std::string> kept = columns();
  std::erase_if(kept, [&](const std::string& name) { return dropped.contains(name); });
  return select(kept);
}

Table Table::take(const Tensor& rows) const {
  const bool is_mask = rows.dtype() == bool_;
  if (rows.ndim() != 1 || (is_mask && rows.size(0) != this->rows())) {
    fail<ShapeError>("take: the rows must be a vector of positions, or of ", this->rows(), " bools, but are ",
                     rows.shape());
  }
  const Tensor given = rows.to(Device());
  const Tensor positions = index_select(arange(this->rows()), 0, is_mask ? nonzero(given).flatten() : given);
  const std::vector<std::int64_t> listed = positions.to_vector<std::int64_t>();
  Table result;
  for (const auto& source : state_->columns) {
    Column taken{.name = source->name,
                 .doubt = source->doubt,
                 .undecided = source->undecided,
                 .mark = source->mark,
                 .mark_is_assumed = source->mark_is_assumed};
    if (source->numbers.defined()) {
      taken.numbers = index_select(source->numbers, 0, positions).contiguous();
    } else {
      taken.text.reserve(listed.size());
      for (const std::int64_t row : listed) taken.text.push_back(source->text[row]);
    }
    result.set(std::move(taken));
  }
  return result;
}

Table Table::drop_missing(const std::vector<std::string>& names) const {
  Tensor incomplete = zeros({rows()}, {.dtype = bool_});
  for (const std::string& name : names.empty() ? columns() : names) incomplete = incomplete | missing(name);
  return take(~incomplete);
}

std::string to_string(const Table& table) {
  constexpr std::int64_t kMostRows = 10;
  constexpr std::size_t kWidest = 116;
  std::vector<std::string> lines(std::min(table.rows(), kMostRows) + 1);
  const std::vector<std::string> names = table.columns();
  for (const std::string& name : names) {
    std::vector<std::string> cells = {shown(name)};
    while (cells.size() < lines.size()) cells.push_back(shown(cell_text(table.column(name), std::ssize(cells) - 1)));
    const std::size_t width = characters_in(std::ranges::max(cells, {}, characters_in)) + 2;
    if (characters_in(lines[0]) + width > kWidest) {
      lines[0] += " ...";
      break;
    }
    for (std::size_t i = 0; i < lines.size(); ++i)
      lines[i] += std::string(width - characters_in(cells[i]), ' ') + cells[i];
  }
  std::string text = message("Table [", table.rows(), ", ", names.size(), "]");
  for (const std::string& line : lines) text += "\n" + line;
  return table.rows() > kMostRows ? text + "\n  ..." : text;
}

std::ostream& operator<<(std::ostream& out, const Table& table) { return out << to_string(table); }

}  // namespace reel::io
