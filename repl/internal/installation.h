// Where reel's own files are. Paths start from the running program, so that an install can be moved.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace reel::repl {

struct Installation {
  std::filesystem::path command;     ///< The `reel` program.
  std::filesystem::path headers;     ///< The folder that holds reel/reel.h.
  std::filesystem::path libraries;   ///< The folder that holds libreel.
  std::filesystem::path companions;  ///< The folder of the programs that `reel` starts.
};

/// The install, or the build folder, that this program is part of.
Installation installation();

/// Empty if the variable is not set.
std::string environment_variable(const char* name);

/// A path that a user typed, with a leading `~/` as the shell would read it.
std::filesystem::path with_home_spelled_out(std::string_view path);

/// `reel` in the folder that an XDG variable names, or else in its default. It may not exist. Empty with no home.
std::filesystem::path user_folder(const char* variable, const char* under_home);
/// That for XDG_CACHE_HOME and ~/.cache.
std::filesystem::path cache_folder();

/// Why this `reel` has no REPL, or nothing if it has one.
std::string why_no_repl();

/// Turns this process into a companion, such as reel-repl. They are programs of their own so that `reel` does not load
/// their libraries. Throws an IOError if it cannot.
[[noreturn]] void become_companion(const std::string& name, const std::vector<std::string>& arguments);

}  // namespace reel::repl
