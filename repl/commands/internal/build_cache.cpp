#include <reel/repl/commands/internal/build_cache.h>

#include <fcntl.h>
#include <reel/core/error.h>
#include <reel/repl/internal/installation.h>
#include <sys/file.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <utility>
#include <vector>

namespace reel::repl {
namespace {

namespace fs = std::filesystem;

constexpr const char* kDigests = "digests";  // a line for each file: its digest, a space and its path
constexpr const char* kStarted = "started";
constexpr std::chrono::days kUnusedFor{30};

std::string digest_of(const std::string& bytes) { return std::to_string(std::hash<std::string>()(bytes)); }

std::string contents_of(const fs::path& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return std::move(bytes).str();
}

// What follows the target in a rule for make. A name that make cannot spell comes out as files that do not exist.
std::vector<std::string> prerequisites_in(const std::string& rule) {
  std::vector<std::string> names(1);
  for (std::size_t i = rule.find(':') + 1; i < rule.size(); ++i) {
    const std::string_view pair = std::string_view(rule).substr(i, 2);
    if (pair == "\\ " || pair == "\\#" || pair == "$$") {
      names.back() += rule[++i];
    } else if (pair != "\\\n" && rule[i] != ' ' && rule[i] != '\n') {
      names.back() += rule[i];
    } else if (!names.back().empty()) {
      names.emplace_back();
    }
  }
  if (names.back().empty()) names.pop_back();
  return names;
}

void forget_unused(const fs::path& cache) {
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(cache, error)) {
    const fs::file_time_type used = entry.last_write_time(error);
    if (!error && fs::file_time_type::clock::now() - used > kUnusedFor) fs::remove_all(entry.path(), error);
  }
}

}  // namespace

CachedBuild::CachedBuild(const std::string& key) {
  std::error_code ignored;
  if (const fs::path cache = cache_folder(); !cache.empty()) {
    folder_ = cache / "run-1" / digest_of(key);
    fs::create_directories(folder_, ignored);
    fs::last_write_time(folder_, fs::file_time_type::clock::now(), ignored);
    if (access(folder_.c_str(), W_OK) == 0)
      lock_ = open((folder_ / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  }
  if (lock_ >= 0 && flock(lock_, LOCK_EX) == 0) return;
  if (lock_ >= 0) close(std::exchange(lock_, -1));
  std::string pattern = fs::temp_directory_path() / "reel-run-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw IOError("cannot write to the cache, nor to '" + pattern + "'");
  folder_ = pattern;
}

CachedBuild::~CachedBuild() {
  std::error_code ignored;
  if (is_temporary()) {
    fs::remove_all(folder_, ignored);
  } else {
    close(lock_);
  }
}

bool CachedBuild::is_current() const {
  std::ifstream digests(folder_ / kDigests);
  bool has_any = false;
  for (std::string digest, path; std::getline(digests, digest, ' ') && std::getline(digests, path); has_any = true) {
    if (!fs::is_regular_file(path) || digest_of(contents_of(path)) != digest) return false;
  }
  return has_any && fs::exists(program());
}

void CachedBuild::begin() const {
  if (!is_temporary()) forget_unused(folder_.parent_path());
  fs::remove(folder_ / kDigests);
  fs::remove(dependencies());
  std::ofstream(folder_ / kStarted) << '\n';  // for the time by the file system's own clock
}

void CachedBuild::commit() const {
  fs::rename(new_program(), program());  // an earlier one may still be running
  const fs::file_time_type started = fs::last_write_time(folder_ / kStarted);
  std::string digests;
  for (const std::string& path : prerequisites_in(contents_of(dependencies()))) {
    std::error_code error;
    if (path == "/dev/null") continue;
    if (!fs::is_regular_file(path, error)) return;
    digests += digest_of(contents_of(path)) + ' ' + path + '\n';
    // If it was saved while the compiler ran, the program may be of either version.
    if (fs::last_write_time(path, error) > started) return;
  }
  if (std::ofstream(folder_ / "digests.new") << digests << std::flush)
    fs::rename(folder_ / "digests.new", folder_ / kDigests);
}

}  // namespace reel::repl
