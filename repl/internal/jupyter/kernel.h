#pragma once

#include <string>

namespace reel::repl::jupyter {

/// Serves Jupyter on the addresses in a connection file, until it is told to shut down or its parent has gone.
void serve(const std::string& connection_file);

/// Tells Jupyter of the kernel, in `prefix`/share/jupyter or, with no prefix, in the user's own folder. An earlier
/// kernel.json keeps all but its command. Returns the folder.
std::string install(const std::string& prefix);

}  // namespace reel::repl::jupyter
