// Matching a C caller's arguments to the parameters of a C++ function, by position and by name.
//
// A function shows its parameters to a Binder, one variable after another. One pass over them makes its Signature, with
// the types of the variables and the defaults of option structs. In each call, another pass fills them in.
#pragma once

#include <reel/capi/internal/types.h>
#include <reel/core/std_handles.h>

#include <array>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace reel::capi::detail {

using Arguments = std::span<const reel_arg>;

class Binder {
 public:
  virtual ~Binder() = default;

  /// A parameter that may be given by position. The Signature's text has its name and its default.
  template <class T>
  void positional(T& value) {
    bind({}, type_of<T>(), &value);
  }
  /// One that can only be named. Its default is the value that it has.
  template <class T>
  void option(std::string_view name, T& value) {
    bind(name, type_of<T>(), &value);
  }

  struct Field {
    template <class T>
    Field(T& member) : type(&type_of<T>()), value(&member) {}

    const Type* type;
    void* value;
  };
  /// Several options. `names` is as "o.stride, o.padding".
  void options(std::string_view names, std::initializer_list<Field> fields);

  /// Whether the variables are being filled, and not only described.
  virtual bool is_calling() const = 0;

 private:
  virtual void bind(std::string_view option, const Type& type, void* value) = 0;
};

using Exposure = std::function<void(Binder&)>;

/// Makes the fields of a struct options under their own names: `REEL_OPTIONS(PoolOptions, o.stride, o.padding)`.
// NOLINTBEGIN(bugprone-macro-parentheses): `Struct` is a type
#define REEL_OPTIONS(Struct, ...) \
  static void expose(Binder& binder, Struct& o) { binder.options(#__VA_ARGS__, {__VA_ARGS__}); }
// NOLINTEND(bugprone-macro-parentheses)

class Signature {
 public:
  /// For each parameter, the caller's argument or null.
  using Matches = std::array<const reel_arg*, 32>;

  /// `positional` is as "x axes=none keepdim=false". A default of none leaves the variable as it is.
  Signature(std::string_view positional, const Exposure& expose);

  /// Looks only at names and kinds. `problem` is told what does not fit, unless it is null.
  bool match(Arguments arguments, Matches& matches, std::string* problem) const;
  /// Fills the variables.
  void call(const Matches& matches, const Exposure& expose) const;
  /// Such as "(x: tensor, *, stride: ints = 1)", where options follow the star.
  std::string text() const;

 private:
  class Describer;
  class Filler;

  struct Parameter {
    std::string name;
    const Type* type;
    std::string fallback;  // the default; empty if there is none
    bool is_option;
    reel_arg parsed = {};  // the default, if the variable does not start with it
  };

  std::vector<Parameter> parameters_;
};

/// Fills options from the arguments, or refuses them.
void read_options(const char* who, Arguments arguments, const Exposure& expose);

}  // namespace reel::capi::detail
