// The subcommands of `reel` that need no LLVM. Each returns an exit status, or throws.
#pragma once

#include <string>
#include <vector>

namespace reel::repl {

/// Compiles a source file unless the cache has it, and becomes the program. It returns only if the compiler fails.
int run_program(const std::string& file, const std::vector<std::string>& arguments);

int inspect_file(const std::string& file);

}  // namespace reel::repl
