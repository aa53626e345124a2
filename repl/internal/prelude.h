// What the prompt has included before the first input. This text is built into the programs.
#pragma once

#include <reel/reel.h>

#include <algorithm>
#include <cassert>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

namespace reel::detail::prompt {

/// How a value was shown, which says how a saved program can show it.
enum class Shown { nothing, streamed, boolean, figure, described };

struct Display {
  std::ostream& out;
  Shown shown = Shown::nothing;
};

template <class T>
concept Streamable = requires(std::ostream& out, const T& value) { out << value; };

template <class T>
concept Text = std::is_convertible_v<const T&, std::string_view>;

template <class T>
concept Container = !Text<T> && (std::is_array_v<T> || requires { typename T::reverse_iterator; });

// Their `operator<<` would print an address, a raw byte, 1, or the sizes that a vector converts to.
template <class T>
concept Misprinted =
    Container<T> || std::is_same_v<T, signed char> || std::is_same_v<T, unsigned char> ||
    std::is_function_v<std::remove_pointer_t<T>> || (std::is_empty_v<T> && std::is_convertible_v<T, bool>);

template <class T>
void write_type(std::ostream& out) {
  std::string_view name = __PRETTY_FUNCTION__;
  name.remove_prefix(name.find("T = ") + 4);
  name.remove_suffix(1);
  out << '<' << (name.starts_with("(lambda") ? "lambda" : name) << '>';
}

/// With the fewest digits that read back as the same number.
template <class T>
void write_real(std::ostream& out, T value) {
  const T size = std::abs(value);
  const bool is_plain = size == 0 || (size >= T(1e-4) && size < T(sizeof(T) == sizeof(float) ? 1e7 : 1e16));
  const std::chars_format format = is_plain ? std::chars_format::fixed : std::chars_format::scientific;
  char text[64];
  out << std::string_view(text, std::to_chars(text, std::end(text), value, format).ptr);
}

template <class T>
void write_size(std::ostream& out, const T& layer) {
  std::int64_t count = 0;
  if (layer.built()) {
    for (const Tensor& parameter : layer.parameters()) count += parameter.numel();
    out << count << " parameters";
  } else {
    out << "not built";
  }
}

template <class T>
void write(std::ostream& out, const T& value, bool is_item = true) {
  constexpr int kMostItems = 20;
  if constexpr (std::is_same_v<T, bool>) {
    out << (value ? "true" : "false");
  } else if constexpr (std::is_pointer_v<T> && Text<T>) {
    value != nullptr ? write(out, std::string_view(value), is_item) : write(out, nullptr);
  } else if constexpr (Text<T> && !std::is_null_pointer_v<T>) {
    out << (is_item ? "\"" : "") << std::string_view(value) << (is_item ? "\"" : "");
  } else if constexpr (std::is_floating_point_v<T>) {
    write_real(out, value);
  } else if constexpr (Streamable<T> && !Misprinted<T>) {
    out << value;
  } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
    out << static_cast<long long>(value);
  } else if constexpr (std::is_same_v<T, nn::History>) {
    out << "<History of " << value.epochs() << (value.epochs() == 1 ? " epoch:" : " epochs:");
    for (const auto& entry : value) out << ' ' << entry.name;
    out << '>';
  } else if constexpr (std::is_base_of_v<nn::Layer, T>) {
    write_size(out << "<Layer: ", value);
    out << "; summary() shows its parts>";
  } else if constexpr (std::is_same_v<T, data::Categories>) {
    write(out, value.names());
  } else if constexpr (requires { std::begin(value) != std::end(value); }) {
    int count = 0;
    out << '{';
    for (const auto& item : value) {
      constexpr bool kIsTall = requires { item.shape(); } || requires { item.second.shape(); };
      if (count > 0) out << (kIsTall ? ",\n " : ", ");
      if (++count > kMostItems) break;
      write(out, item);
    }
    out << (count > kMostItems ? "...}" : "}");
  } else if constexpr (requires { std::tuple_size<T>::value; }) {
    int count = 0;
    out << '{';
    std::apply([&](const auto&... item) { ((out << (count++ > 0 ? ", " : ""), write(out, item)), ...); }, value);
    out << '}';
  } else if constexpr (requires { value.has_value() ? &*value : nullptr; }) {
    value.has_value() ? write(out, *value) : write(out, "nullopt", false);
  } else {
    write_type<T>(out);
  }
}

/// Shows the value of `display, (expression)`. The built-in comma takes an expression that has none.
template <class T>
void operator,(Display& display, const T& value) {
  if constexpr (requires { value.show(); }) {
    value.show();
    display.shown = Shown::figure;
  } else if constexpr (!std::is_base_of_v<std::ios_base, T>) {
    write(display.out, value, false);
    constexpr Shown kPlain = std::is_same_v<T, bool> ? Shown::boolean : Shown::streamed;
    display.shown = Streamable<T> && !Misprinted<T> ? kPlain : Shown::described;
  }
}

/// Ends the effect of a guard, a debugging tool or a file that is about to lose its name.
template <class T>
void retire(const T& value) {
  T& own = const_cast<T&>(value);
  if constexpr (requires { own.stop(); }) {
    own.stop();
  } else if constexpr (requires { own.close(); }) {
    own.close();
  } else {
    own.~T();  // it only restores a setting, and may do so again at the end
  }
}

/// A few words on a variable, for the list of them. Each is ended by a zero byte.
template <class T>
void summarise(Display& display, const T& value) {
  std::ostream& out = display.out;
  if constexpr (std::is_base_of_v<Tensor, T>) {
    if (!value.defined()) {
      out << "undefined";
    } else {
      out << value.shape() << ' ' << value.dtype();
      if (!value.device().is_cpu()) out << " on " << value.device();
      if (value.requires_grad()) out << ", requires grad";
    }
  } else if constexpr (std::is_base_of_v<nn::Layer, T>) {
    write_size(out, value);
  } else if constexpr (requires { out << value.x.shape() << value.y.shape(); }) {
    if (value.x.defined() && value.y.defined()) out << "x " << value.x.shape() << ", y " << value.y.shape();
  } else if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, std::string> ||
                       std::is_same_v<T, Shape>) {
    write(out, value);
  } else if constexpr (requires { out << std::size(value); }) {
    out << std::size(value) << (std::size(value) == 1 ? " item" : " items");
  }
  out << '\0';
}

}  // namespace reel::detail::prompt
