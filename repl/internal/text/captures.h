// The prompt's variables are global, and C++ lets no lambda capture a global. These changes make captures mean what
// they would if the variables were a function's.
#pragma once

#include <reel/repl/internal/protocol.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace reel::repl {

/// A piece's text in two forms, in which everything has the same offset.
struct Code {
  std::string local;   ///< For inside a function.
  std::string global;  ///< For outside: it has blanks for the `&` of `[&]`.
};

/// Applies the remedies that the errors have for captures. Returns false if there are none.
bool mend_captures(Code& code, const std::vector<Diagnostic>& errors);

/// Makes each `[=]` copy the variables that are mentioned at these offsets. Returns false if none has to.
bool copy_into_lambdas(Code& code, const std::vector<std::size_t>& variables);

/// Whether a local variable could not be used at this offset: in a class, or in a lambda that does not capture it.
bool needs_global(std::string_view text, std::size_t offset);

}  // namespace reel::repl
