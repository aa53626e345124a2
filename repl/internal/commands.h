// The inputs that are not C++: `%vars`, `name?` and the rest.
#pragma once

#include <reel/repl/internal/session.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace reel::repl {

/// With their percent signs, in order.
std::vector<std::string> command_names();

/// Nothing if the input is no command. Throws an Error if it cannot be carried out.
std::optional<Outcome> run_command(Session& session, std::string_view input, const std::string& input_name);

/// Empty if there is no such name.
std::string help_on(Session& session, const Name& name);

}  // namespace reel::repl
