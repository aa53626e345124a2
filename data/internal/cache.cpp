#include <reel/data/internal/cache.h>

#include <fcntl.h>
#include <reel/core/internal/environment.h>
#include <reel/core/internal/fail.h>
#include <reel/core/internal/log.h>
#include <sys/file.h>

#include <filesystem>

namespace reel::data {

std::string default_data_folder() {
  if (std::string chosen = environment("REEL_DATA_DIR"); !chosen.empty()) return chosen;
  if (const std::string cache = environment("XDG_CACHE_HOME"); cache.starts_with('/')) return cache + "/reel/data";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/reel/data";
}

FolderLock::FolderLock(const std::string& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail<IOError>("cannot make the folder '", folder, "': ", error.message());
  descriptor_.reset(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(descriptor_.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) return;
  logging::warn(message("waiting for another download into '", folder, "'"));
  while (::flock(descriptor_.get(), LOCK_EX) != 0 && errno == EINTR) {
  }
}

}  // namespace reel::data
