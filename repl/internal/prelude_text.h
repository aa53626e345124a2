#pragma once

#include <string>
#include <string_view>

namespace reel::repl {

/// The text of prelude.h.
std::string_view prelude_text();

/// A name or a message without the namespaces that inputs are compiled in.
std::string without_cells(std::string text);

}  // namespace reel::repl
