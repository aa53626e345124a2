#include <reel/data/table_encoder.h>

#include <reel/core/internal/log.h>
#include <reel/core/ops/creation.h>
#include <reel/io/internal/column.h>
#include <reel/io/internal/csv_cell.h>
#include <reel/io/internal/input_file.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numeric>
#include <set>

namespace reel::data {
namespace {

using Json = nlohmann::json;
using io::excerpt;

constexpr int kVersion = 1;

struct Input {
  std::string name;
  Categories categories = {};  // none for numbers
  double fill = 0;
  double mean = 0;
  double scale = 1;
  bool is_text = false;

  std::int64_t width() const { return std::max<std::int64_t>(categories.size(), 1); }
};

std::vector<double> finite_or_missing(const io::Table& table, const std::string& name) {
  std::vector<double> values = table.numbers(name).to_vector<double>();
  const auto infinite = std::ranges::find_if(values, [](double value) { return std::isinf(value); });
  if (infinite == values.end()) return values;
  fail<ValueError>("TableEncoder: row ", infinite - values.begin(), " of column ", excerpt(name),
                   " is infinite; load_csv's option missing can make such cells missing");
}

std::optional<Input> learn_numbers(const io::Table& table, const std::string& name) {
  std::vector<double> values = finite_or_missing(table, name);
  const std::size_t rows = values.size();
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  const bool is_constant = values.front() == values.back();
  Input input{.name = name, .fill = std::midpoint(values[(values.size() - 1) / 2], values[values.size() / 2])};
  values.resize(rows, input.fill);

  // Sums are taken about the median, so that a large offset costs no digits.
  long double sum = 0;
  long double squares = 0;
  for (const double value : values) sum += value - input.fill;
  input.mean = input.fill + static_cast<double>(sum / rows);
  for (const long double value : values) squares += (value - input.mean) * (value - input.mean);
  if (!is_constant) input.scale = static_cast<double>(std::sqrt(squares / rows));
  if (!std::isnormal(input.scale))
    fail<ValueError>("TableEncoder: the spread of column ", excerpt(name), " is past float64");
  return input;
}

std::optional<Input> learn_categories(const io::Table& table, const std::string& name, std::int64_t most) {
  const std::vector<std::string> cells = table.text(name);
  Categories all = Categories::of(cells);
  if (all.size() > most) {
    std::vector<std::int64_t> counts(all.size());
    for (const std::string& cell : cells) {
      if (!cell.empty()) ++counts[all.find(cell)];
    }
    std::vector<std::pair<std::int64_t, std::int64_t>> ranking;
    for (std::int64_t code = 0; code < all.size(); ++code) {
      if (counts[code] > 1) ranking.emplace_back(-counts[code], code);
    }
    std::ranges::sort(ranking);
    std::vector<std::string> kept;
    for (std::int64_t i = 0; i < std::min(most, std::ssize(ranking)); ++i)
      kept.push_back(all.names()[ranking[i].second]);
    if (!kept.empty()) {
      logging::warn(message("TableEncoder: column ", excerpt(name), " keeps the ", kept.size(),
                            " most frequent of its ", all.size(), " categories (option max_categories)"));
    }
    all = Categories::of(kept);
  }
  return all.size() == 0
             ? std::nullopt
             : std::optional(Input{.name = name, .categories = all, .is_text = !table.column(name).numbers.defined()});
}

// Text that has been read as numbers has lost its spelling. That matters where "01" and "1" differ, or "-" is a name.
void expect_spelling(const io::Table& table, const std::string& name, const Categories& categories) {
  if (!table.column(name).numbers.defined()) return;
  const std::vector<std::string> cells = table.text(name);
  const bool has_missing = std::ranges::any_of(cells, &std::string::empty);
  std::set<double> values;
  for (const std::string& category : categories.names()) {
    const std::optional<bool> truth = io::read_bool(category);
    const std::optional<io::Number> number =
        truth ? io::Number{.real = *truth ? 1.0 : 0.0} : io::read_number(category, '.');
    const bool is_lost =
        io::is_missing_among_numbers(category) ? has_missing : number && !values.insert(number->real).second;
    if (!is_lost) continue;
    fail<ValueError>(
        "TableEncoder: column ", excerpt(name), " was read as numbers, which cannot tell the category ",
        excerpt(category),
        " from another; read it with load_csv(path, encoder.csv_options()), or with the option text_columns");
  }
}

void expect_mark(const io::Table& table, const std::string& name, char decimal) {
  const io::detail::Column& column = table.column(name);
  if (decimal != ',' || !column.mark_is_assumed || !column.numbers.defined() || column.numbers.dtype() != float64)
    return;
  fail<ValueError>("TableEncoder: it learned from decimal commas, so a number such as 1.234 in column ", excerpt(name),
                   " may have been misread; read it with load_csv(path, encoder.csv_options())");
}

// Each of these fills an input's features, which start at `out` in rows of `width`.

void encode_numbers(const Input& input, const io::Table& table, float* out, std::int64_t width) {
  const std::vector<double> values = finite_or_missing(table, input.name);
  for (std::size_t row = 0; row < values.size(); ++row) {
    out[row * width] =
        static_cast<float>(((std::isnan(values[row]) ? input.fill : values[row]) - input.mean) / input.scale);
  }
}

void encode_categories(const Input& input, const io::Table& table, float* out, std::int64_t width) {
  const std::vector<std::string> cells = table.text(input.name);
  std::int64_t unknown = 0;
  std::string example;
  for (std::size_t row = 0; row < cells.size(); ++row) {
    if (const std::int64_t code = input.categories.find(cells[row]); code >= 0) {
      out[(row * width) + code] = 1;
    } else if (!cells[row].empty() && ++unknown == 1) {
      example = cells[row];
    }
  }
  if (unknown == 0) return;
  logging::warn(message("TableEncoder: column ", excerpt(input.name), " has an unknown category, such as ",
                        excerpt(example), ", in ", unknown, " of ", cells.size(), " rows; it counts as missing"));
}

}  // namespace

struct TableEncoder::State {
  std::vector<Input> inputs;
  std::string target;
  Categories classes;
  bool target_is_text = false;
  char decimal = 0;  // of the file that it learned from
};

TableEncoder::TableEncoder(const io::Table& table, const TableEncoderOptions& options) {
  if (options.max_categories < 1)
    fail<ValueError>("TableEncoder: max_categories must be at least 1, but is ", options.max_categories);
  std::set<std::string> categorical;
  for (const std::string& name : options.categorical) categorical.insert(table.column(name).name);
  const auto has_categories = [&](const std::string& name) {
    return categorical.contains(name) || !table.is_numeric(name);
  };

  State state;
  const bool has_target = !options.target.empty();
  if (has_target) {
    state.target = table.column(options.target).name;
    state.target_is_text = !table.column(state.target).numbers.defined();
    if (has_categories(state.target) || table.column(state.target).numbers.dtype() == bool_) {
      state.classes = Categories::of(table.text(state.target));
    }
  }
  for (const std::string& name : (options.columns.empty() ? table : table.select(options.columns)).columns()) {
    if (has_target && name == state.target) continue;
    const std::optional<Input> input =
        has_categories(name) ? learn_categories(table, name, options.max_categories) : learn_numbers(table, name);
    if (input) {
      state.inputs.push_back(*input);
      if (state.decimal == 0) state.decimal = table.column(name).mark;
    } else {
      logging::warn(
          message("TableEncoder: column ", excerpt(name), " is left out, as it is empty or no text in it repeats"));
    }
  }
  if (state.inputs.empty())
    fail<ValueError>("TableEncoder: the table has no column to learn from, in ", table.rows(), " rows");
  state_ = std::make_shared<const State>(std::move(state));
}

TableEncoder::TableEncoder(State state) : state_(std::make_shared<const State>(std::move(state))) {}
TableEncoder::TableEncoder(const TableEncoder& other) = default;
TableEncoder& TableEncoder::operator=(const TableEncoder& other) = default;
TableEncoder::~TableEncoder() = default;

Tensor TableEncoder::inputs(const io::Table& table) const {
  std::int64_t width = 0;
  for (const Input& input : state_->inputs) width += input.width();
  Tensor result = zeros({table.rows(), width});
  std::int64_t first = 0;
  for (const Input& input : state_->inputs) {
    if (input.is_text) expect_spelling(table, input.name, input.categories);
    expect_mark(table, input.name, state_->decimal);
    float* const out = table.rows() == 0 ? nullptr : result.data<float>() + first;
    (input.categories.size() > 0 ? encode_categories : encode_numbers)(input, table, out, width);
    first += input.width();
  }
  return result;
}

Tensor TableEncoder::targets(const io::Table& table) const try {
  if (target().empty()) fail<ValueError>("TableEncoder: there is no target; name one in the options");
  if (state_->target_is_text) expect_spelling(table, target(), classes());
  expect_mark(table, target(), state_->decimal);
  if (classes().size() > 0) return classes().encode(table.text(target()));
  const std::vector<double> values = finite_or_missing(table, target());
  const auto missing = std::ranges::find_if(values, [](double value) { return std::isnan(value); });
  if (missing != values.end()) {
    fail<ValueError>("TableEncoder: row ", missing - values.begin(),
                     " is missing; Table::drop_missing drops such rows");
  }
  return table.to_tensor({target()});
} catch (Error& error) {
  error.add_context(message("in the target, ", excerpt(target())));
  throw;
}

io::CsvOptions TableEncoder::csv_options() const {
  io::CsvOptions options{.usual_decimal = state_->decimal};
  for (const Input& input : state_->inputs) {
    if (input.is_text) options.text_columns.push_back(input.name);
  }
  return options;
}

std::vector<std::string> TableEncoder::features() const {
  std::vector<std::string> names;
  for (const Input& input : state_->inputs) {
    if (input.categories.size() == 0) names.push_back(input.name);
    for (const std::string& category : input.categories.names()) names.push_back(message(input.name, "=", category));
  }
  return names;
}

const std::string& TableEncoder::target() const { return state_->target; }
const Categories& TableEncoder::classes() const { return state_->classes; }

std::string TableEncoder::to_json() const try {
  Json inputs = Json::array();
  for (const Input& input : state_->inputs) {
    inputs.push_back(
        input.categories.size() > 0
            ? Json{{"name", input.name}, {"categories", input.categories.names()}, {"text", input.is_text}}
            : Json{{"name", input.name}, {"fill", input.fill}, {"mean", input.mean}, {"scale", input.scale}});
  }
  return Json{{"version", kVersion},
              {"inputs", inputs},
              {"target", target()},
              {"classes", classes().names()},
              {"target_is_text", state_->target_is_text},
              {"decimal", std::string(state_->decimal == 0 ? 0 : 1, state_->decimal)}}
      .dump();
} catch (const Json::type_error&) {
  fail<ValueError>("TableEncoder: a name or a category is not valid UTF-8");
}

TableEncoder TableEncoder::from_json(const std::string& json) try {
  const Json stored = Json::parse(json, [](int depth, Json::parse_event_t /*event*/, const Json& /*value*/) {
    if (depth > 8) fail<ValueError>("TableEncoder: the stored text is nested too deeply");
    return true;
  });
  if (const int version = stored.at("version"); version != kVersion) {
    fail<ValueError>("TableEncoder: the stored text has version ", version, ", but this reel reads version ", kVersion);
  }
  const auto categories_in = [](const Json& names) { return Categories(names.get<std::vector<std::string>>()); };
  State state{{},
              stored.at("target"),
              categories_in(stored.at("classes")),
              stored.at("target_is_text"),
              stored.at("decimal").get<std::string>()[0]};
  for (const Json& entry : stored.at("inputs")) {
    Input& input = state.inputs.emplace_back(Input{.name = entry.at("name")});
    if (entry.contains("categories")) input.categories = categories_in(entry.at("categories"));
    input.is_text = entry.value("text", false);
    if (input.categories.size() > 0) continue;
    input.fill = entry.at("fill");
    input.mean = entry.at("mean");
    input.scale = entry.at("scale");
    if (input.scale <= 0)
      fail<ValueError>("TableEncoder: column ", excerpt(input.name), " has the scale ", input.scale);
  }
  return TableEncoder(std::move(state));
} catch (const Json::exception& error) {
  fail<ValueError>("TableEncoder: the stored text is damaged: ", excerpt(error.what()));
}

}  // namespace reel::data
