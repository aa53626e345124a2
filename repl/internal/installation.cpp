#include <reel/repl/internal/installation.h>

#include <reel/core/error.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace reel::repl {

namespace fs = std::filesystem;

// A build folder has every program in bin/. An install has the companions elsewhere.
Installation installation() {
  const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path();
  const fs::path parent = folder.parent_path();
  if (fs::exists(parent / "CMakeCache.txt")) return {folder / "reel", parent / "include", parent, folder};
  const auto from = [](const fs::path& start, const char* way) { return fs::weakly_canonical(start / way); };
  const fs::path bin = fs::is_regular_file(folder / "reel-compiler") ? from(folder, REEL_COMPANIONS_TO_BIN) : folder;
  return {bin / "reel", from(bin, REEL_BIN_TO_HEADERS), from(bin, REEL_BIN_TO_LIBRARIES),
          from(bin, REEL_BIN_TO_COMPANIONS)};
}

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): reel never sets one
  return value != nullptr ? value : "";
}

fs::path with_home_spelled_out(std::string_view path) {
  return path.starts_with("~/") ? environment_variable("HOME") + std::string(path.substr(1)) : std::string(path);
}

fs::path user_folder(const char* variable, const char* under_home) {
  if (const fs::path chosen = environment_variable(variable); chosen.is_absolute()) return chosen / "reel";
  const fs::path home = environment_variable("HOME");
  return home.empty() ? fs::path() : home / under_home / "reel";
}

fs::path cache_folder() { return user_folder("XDG_CACHE_HOME", ".cache"); }

std::string why_no_repl() { return REEL_WHY_NO_REPL; }

void become_companion(const std::string& name, const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {installation().companions / name};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  execv(pointers[0], pointers.data());
  const std::string cause = std::generic_category().message(errno);
  throw IOError("cannot start '" + words[0] + "': " + cause);
}

}  // namespace reel::repl
