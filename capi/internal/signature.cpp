#include <reel/capi/internal/signature.h>

#include <reel/capi/internal/boundary.h>

#include <algorithm>
#include <charconv>
#include <memory>

namespace reel::capi::detail {
namespace {

// Removes the text up to the first separator, and gives it.
std::string_view take_until(std::string_view& text, char separator) {
  const std::string_view first = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(first.size() + 1, text.size()));
  return first;
}

reel_arg parse_default(std::string_view text) {
  if (text.empty() || text == "none") return reel_none_arg();
  if (text == "true" || text == "false") return reel_bool_arg(text == "true");
  const char* const first = std::to_address(text.begin());
  const char* const end = std::to_address(text.end());
  std::int64_t integer = 0;
  if (std::from_chars(first, end, integer).ptr == end) return reel_int_arg(integer);
  double real = 0;
  if (std::from_chars(first, end, real).ptr == end) return reel_real_arg(real);
  refuse({"the default '", text, "' cannot be read"}, REEL_ERROR_OTHER);
}

}  // namespace

void Binder::options(std::string_view names, std::initializer_list<Field> fields) {
  for (const Field& field : fields) {
    take_until(names, '.');
    bind(take_until(names, ','), *field.type, field.value);
  }
}

class Signature::Describer final : public Binder {
 public:
  Describer(std::string_view positional, std::vector<Parameter>& parameters)
      : rest_(positional), parameters_(parameters) {}

  bool is_calling() const override { return false; }
  bool has_names_left() const { return !rest_.empty(); }

 private:
  void bind(std::string_view option, const Type& type, void* value) override {
    if (!option.empty()) {
      parameters_.push_back({std::string(option), &type, type.show(value), true, reel_none_arg()});
      return;
    }
    std::string_view fallback = take_until(rest_, ' ');
    const std::string_view name = take_until(fallback, '=');
    parameters_.push_back({std::string(name), &type, std::string(fallback), false, parse_default(fallback)});
  }

  std::string_view rest_;
  std::vector<Parameter>& parameters_;
};

class Signature::Filler final : public Binder {
 public:
  Filler(const std::vector<Parameter>& parameters, const Matches& matches)
      : parameters_(parameters), matches_(matches) {}

  bool is_calling() const override { return true; }

 private:
  void bind(std::string_view /*option*/, const Type& type, void* value) override {
    const Parameter& parameter = parameters_[next_];
    const reel_arg* const given = matches_[next_++];
    const reel_arg& arg = given != nullptr && given->kind != REEL_ARG_NONE ? *given : parameter.parsed;
    if (arg.kind != REEL_ARG_NONE) type.read(arg, parameter.name.c_str(), value);
  }

  const std::vector<Parameter>& parameters_;
  const Matches& matches_;
  std::size_t next_ = 0;
};

Signature::Signature(std::string_view positional, const Exposure& expose) {
  Describer describer(positional, parameters_);
  expose(describer);
  const auto is_faulty = [](const Parameter& each) {
    return each.name.empty() || (each.parsed.kind != REEL_ARG_NONE && !each.type->accepts(each.parsed));
  };
  if (describer.has_names_left() || std::ranges::any_of(parameters_, is_faulty))
    refuse({"'", positional, "' does not describe the parameters ", text()}, REEL_ERROR_OTHER);
}

bool Signature::match(Arguments arguments, Matches& matches, std::string* problem) const {
  const auto mismatch = [&](Words words) {
    if (problem != nullptr) *problem = joined(words);
    return false;
  };
  if (parameters_.size() > matches.size()) return mismatch({"it has too many parameters to be called from C"});
  std::fill_n(matches.begin(), parameters_.size(), nullptr);
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    const reel_arg& arg = arguments[i];
    std::size_t at = i;
    if (arg.name != nullptr) {
      at = std::ranges::find(parameters_, std::string_view(arg.name), &Parameter::name) - parameters_.begin();
      if (at == parameters_.size()) return mismatch({"no parameter is named '", arg.name, "'"});
    } else if (i > 0 && arguments[i - 1].name != nullptr) {
      return mismatch({"an argument without a name follows '", arguments[i - 1].name, "'"});
    } else if (i >= parameters_.size() || parameters_[i].is_option) {
      return mismatch({"at most ", std::to_string(i), " arguments can be given without a name"});
    }
    const Parameter& parameter = parameters_[at];
    if (matches[at] != nullptr) return mismatch({"'", parameter.name, "' is given twice"});
    const bool fits = arg.kind == REEL_ARG_NONE ? !parameter.fallback.empty() : parameter.type->accepts(arg);
    if (!fits) return mismatch({"'", parameter.name, "' takes ", parameter.type->name, ", but got ", kind_of(arg)});
    matches[at] = &arg;
  }
  for (std::size_t i = 0; i < parameters_.size(); ++i) {
    if (matches[i] == nullptr && parameters_[i].fallback.empty())
      return mismatch({"'", parameters_[i].name, "' is missing"});
  }
  return true;
}

void Signature::call(const Matches& matches, const Exposure& expose) const {
  Filler filler(parameters_, matches);
  expose(filler);
}

std::string Signature::text() const {
  std::string list;
  bool in_options = false;
  for (const Parameter& each : parameters_) {
    list += joined({list.empty() ? "" : ", ", each.is_option && !in_options ? "*, " : "", each.name, ": ",
                    each.type->name, each.fallback.empty() ? "" : " = ", each.fallback});
    in_options = each.is_option;
  }
  return joined({"(", list, ")"});
}

void read_options(const char* who, Arguments arguments, const Exposure& expose) {
  if (arguments.empty()) return;
  const Signature signature("", expose);
  Signature::Matches matches;
  std::string problem;
  if (!signature.match(arguments, matches, &problem)) refuse({who, ": ", problem, "\n  ", who, signature.text()});
  signature.call(matches, expose);
}

}  // namespace reel::capi::detail
