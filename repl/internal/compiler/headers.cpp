#include <reel/repl/internal/compiler/headers.h>

#include <reel/repl/internal/compiler/frontend.h>
#include <reel/repl/internal/installation.h>
#include <reel/repl/internal/prelude_text.h>

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <stdexcept>

namespace reel::repl {
namespace {

namespace fs = std::filesystem;

constexpr auto kKeptUnused = std::chrono::days(30);

std::vector<std::string> common_arguments() {
  const fs::path headers = installation().headers;
  const auto expect = [](const fs::path& file, const std::string& source) {
    if (!fs::exists(file)) throw std::runtime_error("'" + file.string() + "' is missing; it comes with " + source);
  };
  expect(headers / "reel/reel.h", "reel's headers");
  expect(REEL_CLANG_RESOURCE_DIR "/include/stddef.h", "Clang 19 (Debian's libclang-common-19-dev)");
  return {"-std=c++20", "-O2", "-fPIC", "-resource-dir", REEL_CLANG_RESOURCE_DIR, "-I", headers,
          // The passes run later, in object_code.cpp.
          "-Xclang", "-disable-llvm-passes",
          // An endless loop and a null pointer must do the obvious thing, from which there is a way back.
          "-fno-finite-loops", "-fno-delete-null-pointer-checks", "-fstack-clash-protection", "-Werror=uninitialized",
          "-Werror=return-type", "-Wno-unused-comparison", "-Wno-undefined-internal",
          "-Wno-pragma-once-outside-header"};
}

// Its size and time.
std::string stamp_of(const std::string& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0) return "gone";
  return std::to_string(status.st_size) + ':' + std::to_string(status.st_mtim.tv_sec) + '.' +
         std::to_string(status.st_mtim.tv_nsec);
}

// The list has a line for the precompiled file and for each header in it: a stamp, a space and a path.
bool is_fresh(const fs::path& list) {
  std::ifstream lines(list);
  int count = 0;
  for (std::string stamp, path; lines >> stamp && lines.ignore() && std::getline(lines, path); ++count) {
    if (stamp_of(path) != stamp) return false;
  }
  return count > 0;
}

bool write_list(const fs::path& list, const std::vector<std::string>& paths) {
  const fs::path draft = list.string() + ".draft";
  std::ofstream lines(draft);
  for (const std::string& path : paths) lines << stamp_of(path) << ' ' << path << '\n';
  lines.close();
  return lines && rename(draft.c_str(), list.c_str()) == 0;
}

// In a process of its own, so that this one stays small and quick to fork.
bool build(const fs::path& folder, const std::vector<std::string>& arguments) {
  if (isatty(STDERR_FILENO) != 0) std::cerr << "Precompiling reel's headers, which later starts will reuse...\n";
  const pid_t builder = fork();
  if (builder == 0) {
    std::ofstream(folder / "prelude.h") << prelude_text();
    std::vector<std::string> paths = precompile(arguments, folder / "prelude.h", folder / "prelude.pch");
    if (paths.empty() || fs::file_size(folder / "prelude.h") != prelude_text().size()) _exit(1);
    paths.push_back(folder / "prelude.pch");
    _exit(write_list(folder / "inputs", paths) ? 0 : 1);
  }
  int status = 1;
  return builder > 0 && waitpid(builder, &status, 0) == builder && status == 0;
}

void forget_unused(const fs::path& cache) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache, ignored)) {
    const auto used = entry.last_write_time(ignored);
    if (!ignored && used < fs::file_time_type::clock::now() - kKeptUnused) fs::remove_all(entry, ignored);
  }
}

// Returns false if the folder cannot be written. Programs that start together take turns.
bool provide(const fs::path& folder, const std::vector<std::string>& arguments, bool rebuilds) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  const int lock = open(folder.c_str(), O_RDONLY | O_DIRECTORY);
  if (lock < 0) return false;
  flock(lock, LOCK_EX);
  futimens(lock, nullptr);
  const bool is_reused = !rebuilds && is_fresh(folder / "inputs");
  const bool is_writable = access(folder.c_str(), W_OK) == 0;
  const bool has_failed = !is_reused && is_writable && !build(folder, arguments);
  close(lock);
  if (has_failed) {
    fs::remove_all(folder, ignored);
    throw std::runtime_error("reel's headers could not be precompiled into '" + folder.string() +
                             "'; that takes 20 MB, and the C++ library's headers (Debian's g++)");
  }
  return is_reused || is_writable;
}

}  // namespace

Headers::Headers(bool rebuilds) : arguments_(common_arguments()) {
  std::string recipe = clang_version() + std::string(prelude_text());
  for (const std::string& argument : arguments_) recipe += argument + '\n';
  const fs::path cache = cache_folder();
  fs::path folder = cache / "repl" / std::to_string(std::hash<std::string>()(recipe));
  if (!cache.empty() && provide(folder, arguments_, rebuilds)) {
    forget_unused(folder.parent_path());
  } else {
    std::string name = fs::temp_directory_path() / "reel-XXXXXX";
    if (mkdtemp(name.data()) == nullptr || !provide(name, arguments_, true))
      throw std::runtime_error("neither the cache nor '" + name + "' can be written");
    folder = temporary_folder_ = name;
  }
  arguments_.insert(arguments_.end(), {"-include-pch", folder / "prelude.pch"});
}

Headers::~Headers() {
  std::error_code ignored;
  if (!temporary_folder_.empty()) fs::remove_all(temporary_folder_, ignored);
}

}  // namespace reel::repl
