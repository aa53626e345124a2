// `reel run`. No shell is involved, so names and arguments stay as they are.
#include <fcntl.h>
#include <reel/core/error.h>
#include <reel/repl/commands/internal/build_cache.h>
#include <reel/repl/commands/internal/commands.h>
#include <reel/repl/internal/installation.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <iomanip>
#include <optional>
#include <sstream>

namespace reel::repl {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

std::string reason(int error) { return std::generic_category().message(error); }

void append(Words& words, const Words& more) { words.insert(words.end(), more.begin(), more.end()); }

// Double quotes keep a word with spaces whole.
Words words_in(const char* variable) {
  Words words;
  std::istringstream text(environment_variable(variable));
  for (std::string word; text >> std::quoted(word);) words.push_back(word);
  return words;
}

std::vector<char*> pointers_to(Words& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// Empty if there is none.
fs::path find_program(const std::string& name) {
  const auto can_run = [](const fs::path& path) { return access(path.c_str(), X_OK) == 0 && !fs::is_directory(path); };
  if (name.find('/') != std::string::npos) return can_run(name) ? fs::absolute(name) : fs::path();
  std::istringstream folders(environment_variable("PATH"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (const fs::path path = fs::path(folder) / name; can_run(path)) return fs::absolute(path);
  }
  return {};
}

Words compiler() {
  Words words = words_in("CXX");
  for (const std::string& name : words.empty() ? Words{REEL_COMPILER, "c++", "g++", "clang++"} : Words{words[0]}) {
    const fs::path found = find_program(name);
    if (found.empty()) continue;
    words.resize(std::max<std::size_t>(words.size(), 1));
    words[0] = found;
    return words;
  }
  throw IOError(words.empty() ? "there is no C++ compiler; install g++, or name one in CXX"
                              : "the compiler '" + words[0] + "', which CXX names, was not found");
}

// The optional parts' libraries, such as libreel-onnx, and then libreel. A program maps only those that it uses.
Words libraries(const fs::path& folder) {
  const fs::path main = folder / "libreel.so";
  if (!fs::exists(main)) throw IOError("'" + main.string() + "' is missing; run needs reel as a shared library");
  Words parts;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path& path = entry.path();
    if (path.filename().string().starts_with("libreel-") && path.extension() == ".so" && fs::exists(path))
      parts.push_back(path);
  }
  std::ranges::sort(parts);
  Words words = {"-Wl,--push-state,--as-needed"};
  append(words, parts);
  append(words, {main, "-Wl,--pop-state", "-Xlinker", "-rpath", "-Xlinker", folder});
  return words;
}

Words command_for(const fs::path& source) {
  const Installation reel = installation();
  if (!fs::exists(reel.headers / "reel" / "reel.h"))
    throw IOError("reel's headers are missing from '" + reel.headers.string() + "'");
  Words command = compiler();
  append(command, {"-std=c++20", "-O2", "-pthread", "-I", reel.headers});
  append(command, words_in("CXXFLAGS"));
  // g++ hands the file's bare name to its own parts, for which a leading @ means a file of options.
  const bool is_misread = source.filename().string().starts_with('@');
  if (is_misread) append(command, {"-include", source});
  append(command, {"-x", "c++", is_misread ? "/dev/null" : source, "-x", "none"});
  append(command, words_in("LDFLAGS"));
  append(command, libraries(reel.libraries));
  return command;
}

// Whether they follow the flag at once or as the next word.
Words values_of(const std::string& flag, const Words& command) {
  Words values;
  for (std::size_t i = 0; i < command.size(); ++i) {
    if (command[i] == flag && i + 1 < command.size()) {
      values.push_back(command[++i]);
    } else if (command[i].starts_with(flag)) {
      values.push_back(command[i].substr(flag.size()));
    }
  }
  return values;
}

std::string key_of(const Words& command) {
  Words parts = command;
  parts.push_back(fs::current_path());  // flags may name relative paths
  for (const char* variable : {"CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"})
    parts.push_back(environment_variable(variable));
  std::string key;
  for (const std::string& part : parts) key += part + '\0';
  // The compiler lists neither itself nor the objects and archives that it links.
  const auto add_time_of = [&](const fs::path& file) {
    std::error_code ignored;
    key += std::to_string(std::int64_t{fs::last_write_time(file, ignored).time_since_epoch().count()}) + '\0';
  };
  for (const fs::path word : command) {
    if (word == command[0] || word.extension() == ".a" || word.extension() == ".o") add_time_of(word);
  }
  for (const std::string& folder : values_of("-L", command)) {
    for (const std::string& name : values_of("-l", command)) add_time_of(fs::path(folder) / ("lib" + name + ".a"));
  }
  return key;
}

// Standard input and output are the program's, so the compiler gets neither.
bool succeeds(Words command) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  pid_t child = 0;
  const int error = posix_spawn(&child, command[0].c_str(), &actions, nullptr, pointers_to(command).data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw IOError("cannot start '" + command[0] + "': " + reason(error));
  int status = 0;
  while (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw IOError("cannot wait for the compiler: " + reason(errno));
  }
  return WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

}  // namespace

int run_program(const std::string& file, const Words& arguments) {
  if (access(file.c_str(), R_OK) != 0) throw IOError("cannot read '" + file + "': " + reason(errno));
  if (!fs::is_regular_file(file)) throw IOError("cannot read '" + file + "': it is not a regular file");
  Words command = command_for(fs::absolute(file));  // which cannot be taken for an option

  std::optional<CachedBuild> build(std::in_place, key_of(command));
  if (!build->is_current()) {
    append(command, {"-MD", "-MT", "program", "-MF", build->dependencies(), "-o", build->new_program()});
    build->begin();
    if (!succeeds(command)) return 1;
    build->commit();
  }

  Words words = {file};
  append(words, arguments);
  if (build->is_temporary()) {
    const int program = open(build->program().c_str(), O_RDONLY | O_CLOEXEC);
    build.reset();  // removes the folder, which nothing could do afterwards
    fexecve(program, pointers_to(words).data(), environ);
  } else {
    execv(build->program().c_str(), pointers_to(words).data());
  }
  throw IOError("cannot start the program: " + reason(errno));
}

}  // namespace reel::repl
