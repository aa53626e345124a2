// What it takes to make a built-in layer anew from a file: its constructor keeps its arguments, and a row of the table
// in built_in_layers.cpp passes them back.
#pragma once

#include <reel/core/shape.h>

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <variant>
#include <vector>

namespace reel::nn {
class Layer;
}

namespace reel::nn::detail {

template <class T>
concept Whole = (std::integral<T> && !std::same_as<T, bool>) || std::is_enum_v<T>;

/// One argument of a layer's constructor. Its name, and an enum's numbers, are stored for good.
struct Argument {
  using Value = std::variant<std::monostate, bool, std::int64_t, double, std::string, Ints, const Layer*>;

  Argument(const char* key, Value given);
  /// A layer that has been added as a child.
  Argument(const char* key, const Layer& child);
  template <Whole T>
  Argument(const char* key, T given) : Argument(key, Value(static_cast<std::int64_t>(given))) {}
  template <class T>
  Argument(const char* key, const std::optional<T>& given)
      : Argument(given ? Argument(key, *given) : Argument(key, Value())) {}

  const char* name;
  Value value;
};

void keep_arguments(const Layer& layer, std::initializer_list<Argument> arguments);

/// The arguments that a file has for one layer. One that is missing or of the wrong kind is a ValueError.
class Arguments {
 public:
  /// Converts to the type that it is passed as.
  struct Item {
    template <class T>
      requires Whole<T> || std::is_arithmetic_v<T> || std::same_as<T, Ints> || std::same_as<T, std::string>
    operator T() const {
      if constexpr (Whole<T>) {
        const auto stored = std::get<std::int64_t>(owner.read(name, std::int64_t{}));
        if (static_cast<std::int64_t>(static_cast<T>(stored)) != stored) refuse_range(name, stored);
        return static_cast<T>(stored);
      } else {
        return std::get<T>(owner.read(name, Argument::Value(std::in_place_type<T>)));
      }
    }

    const Arguments& owner;
    const char* name;
  };

  virtual ~Arguments() = default;

  Item operator[](const char* name) const { return {*this, name}; }
  template <class T>
  std::optional<T> optional(const char* name) const {
    if (is_null(name)) return std::nullopt;
    return (*this)[name].operator T();
  }
  virtual std::unique_ptr<Layer> layer(const char* name) const = 0;
  /// For a layer that makes a tensor of this shape in its constructor: refuses one larger than the file.
  virtual void expect_stored(const Shape& shape) const = 0;

 private:
  /// The argument, which must be of the same kind as `like`.
  virtual Argument::Value read(const char* name, const Argument::Value& like) const = 0;
  virtual bool is_null(const char* name) const = 0;
  [[noreturn]] static void refuse_range(const char* name, std::int64_t value);
};

struct BuiltInLayer {
  const char* name;
  const std::type_info* type;
  std::unique_ptr<Layer> (*make)(const Arguments& arguments);
};

/// All but Sequential, whose layers are no arguments.
std::span<const BuiltInLayer> built_in_layers();

}  // namespace reel::nn::detail
