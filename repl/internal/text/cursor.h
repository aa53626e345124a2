// What the cursor is at, in code that may be half typed.
#pragma once

#include <reel/repl/internal/protocol.h>

#include <optional>
#include <string_view>

namespace reel::repl {

/// The name that the text ends with. Its word may be empty.
Name name_ending(std::string_view text);

/// The function or class whose arguments the text ends among.
std::optional<Name> callee_around_end(std::string_view text);

/// What there is so far of a string that the text ends within.
std::optional<std::string_view> string_ending(std::string_view text);

}  // namespace reel::repl
