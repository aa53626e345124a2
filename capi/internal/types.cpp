#include <reel/capi/internal/types.h>

#include <reel/capi/internal/handles.h>
#include <reel/core/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <type_traits>

namespace reel::capi::detail {
namespace {

constexpr unsigned kBool = 1U << REEL_ARG_BOOL;
constexpr unsigned kInt = 1U << REEL_ARG_INT;
constexpr unsigned kReal = 1U << REEL_ARG_REAL;
constexpr unsigned kString = 1U << REEL_ARG_STRING;
constexpr unsigned kInts = 1U << REEL_ARG_INTS;

template <class T>
std::span<const T> items_of(const reel_arg& arg, const char* parameter) {
  if (arg.kind == REEL_ARG_INT) {
    if constexpr (std::is_integral_v<T>) return {&arg.integer, 1};
  }
  return array_of(static_cast<const T*>(arg.pointer), static_cast<std::size_t>(arg.integer), parameter);
}

const char* text_of(const reel_arg& arg, const char* parameter) {
  return not_null(static_cast<const char*>(arg.pointer), parameter);
}

// Each gives a type's name, its kinds, how to read it and, if an option can have a default of it, how to show that.
template <class T>
struct Traits;

template <>
struct Traits<Tensor> {
  static constexpr const char* kName = "tensor";
  static constexpr unsigned kKinds = 1U << REEL_ARG_TENSOR;
  static Tensor read(const reel_arg& arg, const char* parameter) {
    return value_of(static_cast<const reel_tensor*>(arg.pointer), parameter);
  }
};

template <>
struct Traits<std::vector<Tensor>> {
  static constexpr const char* kName = "tensors";
  static constexpr unsigned kKinds = 1U << REEL_ARG_TENSORS;
  static std::vector<Tensor> read(const reel_arg& arg, const char* parameter) {
    return tensors_of(static_cast<reel_tensor* const*>(arg.pointer), static_cast<std::size_t>(arg.integer), parameter);
  }
};

template <>
struct Traits<bool> {
  static constexpr const char* kName = "bool";
  static constexpr unsigned kKinds = kBool;
  static bool read(const reel_arg& arg, const char* /*parameter*/) { return arg.integer != 0; }
  static std::string show(bool value) { return value ? "true" : "false"; }
};

template <class T>
  requires std::same_as<T, int> || std::same_as<T, std::int64_t> || std::same_as<T, Dim>
struct Traits<T> {
  static constexpr const char* kName = "int";
  static constexpr unsigned kKinds = kInt;
  static T read(const reel_arg& arg, const char* parameter) {
    if (std::same_as<T, int> && !std::in_range<int>(arg.integer))
      refuse({"'", parameter, "' is ", std::to_string(arg.integer), ", which is past 32 bits"}, REEL_ERROR_VALUE);
    return static_cast<T>(arg.integer);
  }
  static std::string show(std::int64_t value) { return std::to_string(value); }
};

template <>
struct Traits<double> {
  static constexpr const char* kName = "real";
  static constexpr unsigned kKinds = kInt | kReal;
  static double read(const reel_arg& arg, const char* /*parameter*/) {
    return arg.kind == REEL_ARG_REAL ? arg.real : static_cast<double>(arg.integer);
  }
  static std::string show(double value) {
    std::array<char, 32> text{};
    return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
  }
};

template <>
struct Traits<Scalar> {
  static constexpr const char* kName = "number";
  static constexpr unsigned kKinds = kBool | kInt | kReal;
  static Scalar read(const reel_arg& arg, const char* /*parameter*/) {
    if (arg.kind == REEL_ARG_BOOL) return arg.integer != 0;
    return arg.kind == REEL_ARG_REAL ? Scalar(arg.real) : Scalar(arg.integer);
  }
  static std::string show(Scalar value) { return Traits<double>::show(value.real()); }
};

template <>
struct Traits<Ints> {
  static constexpr const char* kName = "ints";
  static constexpr unsigned kKinds = kInt | kInts;
  static Ints read(const reel_arg& arg, const char* parameter) {
    const std::span items = items_of<std::int64_t>(arg, parameter);
    return ints_from(items.data(), items.size(), parameter);
  }
  static std::string show(const Ints& values) {
    if (values.empty()) return "none";
    return values.size() == 1 ? std::to_string(values[0]) : to_string(values);
  }
};

template <>
struct Traits<Shape> {
  static constexpr const char* kName = "ints";
  static constexpr unsigned kKinds = kInt | kInts;
  static Shape read(const reel_arg& arg, const char* parameter) {
    const std::span items = items_of<std::int64_t>(arg, parameter);
    return shape_from(items.data(), items.size(), parameter);
  }
};

template <>
struct Traits<std::vector<std::int64_t>> {
  static constexpr const char* kName = "ints";
  static constexpr unsigned kKinds = kInts;
  static std::vector<std::int64_t> read(const reel_arg& arg, const char* parameter) {
    const std::span items = items_of<std::int64_t>(arg, parameter);
    return {items.begin(), items.end()};
  }
};

template <>
struct Traits<ScaleFactors> {
  static constexpr const char* kName = "reals";
  static constexpr unsigned kKinds = kInt | kReal | 1U << REEL_ARG_REALS;
  static ScaleFactors read(const reel_arg& arg, const char* parameter) {
    if (arg.kind != REEL_ARG_REALS) return Traits<double>::read(arg, parameter);
    const std::span items = items_of<double>(arg, parameter);
    ScaleFactors factors;
    if (items.size() > std::size(factors.values)) refuse({"'", parameter, "' has more than 3 items"}, REEL_ERROR_VALUE);
    std::ranges::copy(items, factors.values);
    factors.count = static_cast<int>(items.size());
    return factors;
  }
};

template <>
struct Traits<DType> {
  static constexpr const char* kName = "dtype";
  static constexpr unsigned kKinds = 1U << REEL_ARG_DTYPE;
  static DType read(const reel_arg& arg, const char* /*parameter*/) { return dtype_from(arg.integer); }
  static std::string show(DType value) { return to_string(value); }
};

template <>
struct Traits<std::string> {
  static constexpr const char* kName = "string";
  static constexpr unsigned kKinds = kString;
  static std::string read(const reel_arg& arg, const char* parameter) { return text_of(arg, parameter); }
};

template <>
struct Traits<Device> : Traits<std::string> {
  static std::string show(Device value) { return to_string(value); }
};

template <>
struct Traits<Quantization> : Traits<std::string> {
  static Quantization read(const reel_arg& arg, const char* parameter) {
    return parse_quantization(text_of(arg, parameter));
  }
};

template <class T>
struct Traits<std::optional<T>> : Traits<T> {
  static std::string show(const std::optional<T>& value) { return value ? Traits<T>::show(*value) : "none"; }
};

// An enum is given by the name of one of its values.
template <class Enum>
using Choices = std::vector<std::pair<std::string_view, Enum>>;

template <class Enum>
Choices<Enum> choices();

template <>
Choices<Activation> choices() {
  return {{"none", Activation::none}, {"relu", Activation::relu}};
}

template <>
Choices<Reduction> choices() {
  using enum Reduction;
  return {{"mean", mean}, {"sum", sum}, {"none", none}, {"batchmean", batchmean}};
}

template <>
Choices<PadMode> choices() {
  using enum PadMode;
  return {{"constant", constant}, {"reflect", reflect}, {"replicate", replicate}, {"circular", circular}};
}

template <>
Choices<Interpolation> choices() {
  using enum Interpolation;
  return {{"nearest", nearest},   {"nearest_exact", nearest_exact}, {"linear", linear},  {"cubic", cubic},
          {"bilinear", bilinear}, {"trilinear", trilinear},         {"bicubic", bicubic}};
}

template <>
Choices<Layout> choices() {
  using enum Layout;
  return {{"any", any}, {"contiguous", contiguous}, {"channels_last", channels_last}, {"filters_last", filters_last}};
}

template <class Enum>
struct ChoiceTraits {
  static constexpr unsigned kKinds = kString;
  static std::string name() {
    std::string all;
    for (const auto& [text, value] : choices<Enum>()) all += joined({all.empty() ? "" : "|", text});
    return all;
  }
  static Enum read(const reel_arg& arg, const char* parameter) {
    for (const auto& [text, value] : choices<Enum>()) {
      if (text == text_of(arg, parameter)) return value;
    }
    refuse({"'", parameter, "' must be one of ", name(), ", but is '", text_of(arg, parameter), "'"}, REEL_ERROR_VALUE);
  }
  static std::string show(Enum wanted) {
    for (const auto& [text, value] : choices<Enum>()) {
      if (value == wanted) return std::string(text);
    }
    return {};
  }
};

template <class Enum>
  requires std::is_enum_v<Enum>
struct Traits<Enum> : ChoiceTraits<Enum> {};

template <class T>
std::string name_of() {
  if constexpr (requires { Traits<T>::kName; }) {
    return Traits<T>::kName;
  } else {
    return Traits<T>::name();
  }
}

template <class T>
void read_into(const reel_arg& arg, const char* parameter, void* value) {
  *static_cast<T*>(value) = T(Traits<T>::read(arg, parameter));
}

template <class T>
std::string show_default([[maybe_unused]] const void* value) {
  if constexpr (requires(const T& x) { Traits<T>::show(x); }) {
    return Traits<T>::show(*static_cast<const T*>(value));
  } else {
    return "none";
  }
}

}  // namespace

template <class T>
const Type& type_of() {
  static const Type* const type = new Type{name_of<T>(), Traits<T>::kKinds, read_into<T>, show_default<T>};
  return *type;  // never destroyed, since a program may call from its atexit handlers
}

template const Type& type_of<Tensor>();
template const Type& type_of<std::vector<Tensor>>();
template const Type& type_of<bool>();
template const Type& type_of<int>();
template const Type& type_of<std::int64_t>();
template const Type& type_of<Dim>();
template const Type& type_of<double>();
template const Type& type_of<Scalar>();
template const Type& type_of<Ints>();
template const Type& type_of<Shape>();
template const Type& type_of<std::vector<std::int64_t>>();
template const Type& type_of<ScaleFactors>();
template const Type& type_of<DType>();
template const Type& type_of<std::string>();
template const Type& type_of<Device>();
template const Type& type_of<Quantization>();
template const Type& type_of<std::optional<std::int64_t>>();
template const Type& type_of<std::optional<double>>();
template const Type& type_of<std::optional<Scalar>>();
template const Type& type_of<std::optional<DType>>();
template const Type& type_of<Activation>();
template const Type& type_of<Reduction>();
template const Type& type_of<PadMode>();
template const Type& type_of<Interpolation>();
template const Type& type_of<Layout>();

std::string kind_of(const reel_arg& arg) {
  static constexpr const char* kNames[] = {"none",     "a bool",   "an int", "a dtype", "a real",
                                           "a string", "a tensor", "ints",   "reals",   "tensors"};
  if (arg.kind >= 1 && arg.kind <= std::ssize(kNames)) return kNames[arg.kind - 1];
  return "the unknown kind " + std::to_string(arg.kind);
}

}  // namespace reel::capi::detail
