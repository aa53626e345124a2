// An input as a list of declarations, statements and directives, which are compiled and run one by one.
#pragma once

#include <reel/repl/internal/protocol.h>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reel::repl {

struct Piece {
  Role role = Role::statement;
  std::size_t begin = 0;  ///< At the comment above it, unless it is an expression.
  std::size_t end = 0;
  bool may_declare = false;  ///< It reads as `a * b`, which is a declaration if `a` is a type.
};

std::vector<Piece> split_into_pieces(std::string_view input);

/// An error for a bracket, quote or comment that lacks its other half, which Clang must not be shown.
std::optional<Diagnostic> find_imbalance(std::string_view input, const std::string& name);

/// Whether the lines after a whole input are more of it, as when they start with `else`.
bool continues_input(std::string_view input, std::string_view rest);

/// Whether the input is a name and a question mark.
bool asks_for_help(std::string_view input);

Place place_of(std::string_view input, std::size_t offset, const std::string& name);

/// A directive's name, such as "include", and what follows it.
std::pair<std::string_view, std::string_view> parts_of_directive(std::string_view directive);

}  // namespace reel::repl
